package agent

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

// maxLeaks keeps a sweep's history small. The next sweep takes the rest.
const maxLeaks = 200

// FindLeaks lists the datasets and exports that have no record. A record exists
// before either is made, so the host is read first and the records after.
func (a *Agent) FindLeaks(ctx context.Context) (leaks []payload.Leak, err error) {
	err = a.act(ctx, "", func(h host) error {
		exported, err := h.exports.list()
		if err != nil {
			return err
		}
		for _, guid := range h.node.Spec.AuthoritativePoolGUIDs {
			// The inventory reports a pool that cannot be read.
			_, datasets, _ := h.list(ctx, guid)
			leaks = append(leaks, suspects(guid, datasets, exported)...)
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
		leaks = slices.DeleteFunc(leaks, func(leak payload.Leak) bool { return recorded[leak.Record.UID] })
		leaks, err = h.stillThere(ctx, leaks)
		return err
	})
	return leaks, err
}

// suspects describes a pool's marked datasets, and takes their exports out of
// exported. Tasks' come first, so that what is only reported crowds out nothing,
// and newest first, so that dependants go before what they depend on.
func suspects(guid string, datasets []zfs.Dataset, exported map[types.UID]string) []payload.Leak {
	var ofTasks, others []payload.Leak
	for _, dataset := range slices.Backward(datasets) {
		ref, marked := dataset.Ref()
		// A snapshot that only carries a clone bears that clone's ownership properties, and goes with it.
		if !marked || dataset.Deleted || ref.Snapshot != "" && ref.Snapshot != ref.UID {
			continue
		}
		namespace, name, _ := strings.Cut(dataset.Ownership.Record, "/")
		leak := payload.Leak{
			Objects: []string{"Dataset/" + dataset.Path}, PoolGUID: guid, Dataset: dataset.Path,
			Record: v1alpha1.Ref{Namespace: namespace, Name: name, UID: types.UID(ref.UID)},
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

func (a *Agent) recorded(ctx context.Context) (map[types.UID]bool, error) {
	volumes, err := a.ownVolumes(ctx)
	if err != nil {
		return nil, err
	}
	snapshots, err := a.records.Snapshots("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	recorded := map[types.UID]bool{}
	for _, volume := range volumes {
		recorded[volume.UID] = true
	}
	for _, snapshot := range snapshots.Items {
		recorded[snapshot.UID] = true
	}
	return recorded, nil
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
		if err := a.checkUnrecorded(ctx, leak.Record, dataset.Kind); err != nil {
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

func (a *Agent) checkUnrecorded(ctx context.Context, ref v1alpha1.Ref, kind zfs.Kind) (err error) {
	if kind == zfs.Snapshot {
		_, err = a.snapshot(ctx, ref)
	} else {
		_, err = a.volume(ctx, ref)
	}
	if err == nil {
		return api.Permanentf("its record %s exists", ref)
	}
	return records.IgnoreNotFound(err)
}
