package agent

import (
	"context"
	"errors"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/keys"
	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

// maxLeaks keeps a sweep's history small. The next sweep takes the rest.
const maxLeaks = 200

// FindLeaks lists the datasets and exports that have no record. A record exists
// before either is made, so the host is read first and the records after. It
// also lists each of the deleted volumes' keys whose dataset has gone.
func (a *Agent) FindLeaks(ctx context.Context, deleted payload.DeletedKeys) (leaks []payload.Leak, err error) {
	err = a.act(ctx, "", func(h host) error {
		exported, err := h.exports.list()
		if err != nil {
			return err
		}
		var unneeded []payload.Leak
		for _, guid := range h.node.Spec.AuthoritativePoolGUIDs {
			// The inventory reports a pool that cannot be read.
			if _, datasets, err := h.list(ctx, guid); err == nil {
				leaks = append(leaks, suspects(guid, datasets, exported)...)
				unneeded = append(unneeded, unneededKeys(deleted[guid], datasets)...)
			}
		}
		for _, uid := range slices.Sorted(maps.Keys(exported)) {
			leaks = append(leaks, payload.Leak{
				Objects: []string{"Export/" + exported[uid]}, Record: v1alpha1.Ref{UID: uid},
				Kept: "it has no record, and no dataset of Stowage's shows whose it was",
			})
		}
		recorded, err := a.recorded(ctx)
		if err != nil {
			return err
		}
		leaks = slices.DeleteFunc(leaks, func(leak payload.Leak) bool { return recorded[leak.Record.UID] != nil })
		leaks, err = h.stillThere(ctx, leaks)
		leaks = append(leaks, unneeded...)
		return err
	})
	return leaks, err
}

func unneededKeys(ids []types.UID, datasets []zfs.Dataset) (leaks []payload.Leak) {
	for _, id := range ids {
		if len(leaks) < maxLeaks && !slices.ContainsFunc(datasets, func(d zfs.Dataset) bool { return api.DatasetID(d.Path) == id }) {
			leaks = append(leaks, payload.Leak{Objects: []string{"Secret/" + keys.Name(id)}, Record: v1alpha1.Ref{UID: id}, Key: true})
		}
	}
	return leaks
}

// suspects describes a pool's marked datasets, and takes their exports out of
// exported. Tasks' come first, so that what is only reported crowds out nothing,
// and newest first, so that dependants go before what they depend on.
func suspects(guid string, datasets []zfs.Dataset, exported map[types.UID]string) []payload.Leak {
	var ofTasks, others []payload.Leak
	for _, dataset := range slices.Backward(datasets) {
		if uid := dataset.TemporaryFor(); uid != "" {
			others = append(others, payload.Leak{
				Objects: []string{"Dataset/" + dataset.Path}, PoolGUID: guid, Dataset: dataset.Path, Record: v1alpha1.Ref{UID: types.UID(uid)},
				Kept: "a restore or a move left it unfinished, and its record has gone",
			})
		}
		if !needsRecord(dataset) {
			continue
		}
		leak := payload.Leak{
			Objects: []string{"Dataset/" + dataset.Path}, PoolGUID: guid, Dataset: dataset.Path,
			Record: lastRecord(dataset),
			Task:   api.TaskID(dataset.Ownership.Task), Installation: dataset.Ownership.Installation,
		}
		if served, found := exported[leak.Record.UID]; found {
			leak.Objects = append(leak.Objects, "Export/"+served)
			delete(exported, leak.Record.UID)
		}
		if leak.Task != "" {
			ofTasks = append(ofTasks, leak)
		} else {
			others = append(others, leak)
		}
	}
	return append(ofTasks, others...)
}

// stillThere drops what was deleted in the ordinary way between the two reads.
func (h host) stillThere(ctx context.Context, leaks []payload.Leak) ([]payload.Leak, error) {
	if len(leaks) == 0 {
		return nil, nil
	}
	exported, err := h.exports.list()
	present := map[string]bool{}
	for _, guid := range h.node.Spec.AuthoritativePoolGUIDs {
		_, datasets, _ := h.list(ctx, guid)
		for _, dataset := range datasets {
			present[dataset.Path] = !dataset.Deleted
		}
	}
	leaks = slices.DeleteFunc(leaks, func(leak payload.Leak) bool { return !present[leak.Dataset] && exported[leak.Record.UID] == "" })
	return leaks[:min(len(leaks), maxLeaks)], err
}

// DestroyLeak destroys a finished task's dataset, once it has read for itself
// that the ownership properties are as reported and that the record is gone.
func (a *Agent) DestroyLeak(ctx context.Context, leak payload.Leak) error {
	return a.act(ctx, leak.Record.UID, func(h host) error {
		pool, err := h.pools.Open(ctx, leak.PoolGUID)
		if err != nil {
			return err
		}
		dataset, err := pool.Inspect(ctx, leak.Dataset)
		if errors.Is(err, zfs.ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		ref, marked := dataset.Ref()
		if !marked || ref.UID != string(leak.Record.UID) || leak.Task == "" || dataset.Ownership.Task != string(leak.Task) {
			return api.Permanentf("%s does not have the ownership properties of task %s", leak.Dataset, leak.Task)
		}
		if err := a.checkUnrecorded(ctx, leak.Record.UID); err != nil {
			return err
		}
		defer a.sampleSoon()
		if dataset.Kind == zfs.Snapshot {
			return pool.DestroySnapshot(ctx, ref)
		}
		a.served.Delete(leak.Record.UID)
		if err := h.exports.withdraw(ctx, leak.Record.UID, string(leak.Record.UID)); err != nil {
			return err
		}
		_, err = pool.DestroyVolume(ctx, ref)
		return err
	})
}
