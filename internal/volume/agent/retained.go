package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

// FindDatasets lists the datasets that have no record, and that a query selects. A record
// exists before its dataset is made, so the host is read first and the records after.
func (a *Agent) FindDatasets(ctx context.Context, query payload.DatasetQuery) (list api.RetainedList, err error) {
	err = a.act(ctx, query.ID, func(h host) error {
		for _, guid := range h.node.Spec.AuthoritativePoolGUIDs {
			_, datasets, err := h.list(ctx, guid)
			if err != nil {
				list.Unsearched = append(list.Unsearched, fmt.Sprintf("%s: %v", a.owner, err))
			}
			for _, dataset := range datasets {
				if needsRecord(dataset) && selects(query, dataset) {
					list.Items = append(list.Items, a.retained(guid, dataset, datasets))
				}
			}
		}
		if len(list.Items) == 0 {
			return nil
		}
		if query.ID != "" {
			return a.checkUnrecorded(ctx, query.ID)
		}
		recorded, err := a.recorded(ctx)
		list.Items = slices.DeleteFunc(list.Items, func(item api.RetainedDataset) bool { return recorded[item.ID] != nil })
		return err
	})
	slices.SortFunc(list.Items, func(a, b api.RetainedDataset) int { return cmp.Compare(a.ID, b.ID) })
	list.Items = list.Items[:min(len(list.Items), payload.RetainedPageSize+1)]
	return list, err
}

func selects(query payload.DatasetQuery, dataset zfs.Dataset) bool {
	id, sameKind := types.UID(dataset.Ownership.UID), query.Snapshot == (dataset.Kind == zfs.Snapshot)
	switch {
	case query.ID != "":
		return sameKind && id == query.ID
	case query.Record.Name != "":
		return sameKind && dataset.Ownership.Record == query.Record.String()
	}
	return id > query.After
}

// needsRecord reports whether a dataset is a volume or a snapshot of Stowage's that nobody has deleted.
// A snapshot that only carries a clone bears that clone's ownership properties, and goes with it.
func needsRecord(dataset zfs.Dataset) bool {
	ref, marked := dataset.Ref()
	return marked && !dataset.Deleted && (ref.Snapshot == "" || ref.Snapshot == ref.UID)
}

// lastRecord returns the name that a dataset's ownership properties hold, with its ID.
func lastRecord(dataset zfs.Dataset) v1alpha1.Ref {
	namespace, name, _ := strings.Cut(dataset.Ownership.Record, "/")
	return v1alpha1.Ref{Namespace: namespace, Name: name, UID: types.UID(dataset.Ownership.UID)}
}

// retained describes a dataset from its ZFS properties, and from those of its volume, which is in pool.
func (a *Agent) retained(guid string, dataset zfs.Dataset, pool []zfs.Dataset) api.RetainedDataset {
	volume := dataset
	if path, _, isSnapshot := strings.Cut(dataset.Path, "@"); isSnapshot {
		if i := slices.IndexFunc(pool, func(d zfs.Dataset) bool { return d.Path == path }); i >= 0 {
			volume = pool[i]
		}
	}
	content := v1alpha1.Content{
		Volume: lastRecord(volume).Name, VolumeUID: lastRecord(volume).UID, Protocol: v1alpha1.NFS,
		Size: *resource.NewQuantity(cmp.Or(dataset.Size, volume.Size), resource.BinarySI), Blank: dataset.Contents.Blank,
	}
	if volume.Kind == zfs.Zvol {
		content.Protocol = v1alpha1.NVMe
	}
	if content.Raw = volume.Contents.Format == zfs.FormatRaw; !content.Raw {
		content.FSType = volume.Contents.Format
	}
	record := lastRecord(dataset)
	return api.RetainedDataset{
		Dataset: dataset.Path, ID: record.UID, Owner: a.owner, PoolGUID: guid, Record: v1alpha1.Ref{Namespace: record.Namespace, Name: record.Name},
		Snapshot: dataset.Kind == zfs.Snapshot, Content: content, UsedBytes: dataset.Used, Encrypted: volume.HasOwnKey(),
	}
}

// recorded returns all volumes, snapshots, backups and moves by their dataset IDs. Those of other
// owners count too, so that nothing adopts what a volume that has moved still has here.
func (a *Agent) recorded(ctx context.Context) (map[types.UID]phase.Record, error) {
	volumes, err := a.records.PlacedVolumes(ctx, fields.Everything())
	if err != nil {
		return nil, err
	}
	snapshots, err := a.records.Snapshots("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	backups, err := a.records.Backups("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	moves, err := a.records.VolumeMoves("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	recorded := map[types.UID]phase.Record{}
	for i := range moves.Items {
		recorded[moves.Items[i].DatasetID()] = &moves.Items[i]
	}
	for i := range backups.Items {
		recorded[backups.Items[i].DatasetID()] = &backups.Items[i]
	}
	for i := range volumes {
		recorded[volumes[i].DatasetID()] = &volumes[i]
	}
	for i := range snapshots.Items {
		recorded[snapshots.Items[i].DatasetID()] = &snapshots.Items[i]
	}
	return recorded, nil
}

// checkUnrecorded refuses a dataset that has a record, and waits for one whose record is going.
func (a *Agent) checkUnrecorded(ctx context.Context, id types.UID) error {
	recorded, err := a.recorded(ctx)
	switch record := recorded[id]; {
	case record == nil:
		return err
	case records.Deleting(record):
		return api.Waitf(api.CauseOther, "the dataset %s belongs to %s, which is being deleted", id, v1alpha1.RefTo(record))
	default:
		return api.Permanentf("the dataset %s belongs to %s; if this is a copy of its manifest, remove the annotation %s",
			id, v1alpha1.RefTo(record), api.AnnotationDatasetID)
	}
}
