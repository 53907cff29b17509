package agent

import (
	"context"
	"errors"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/internal/volume/plan"
	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

// TakeSnapshot takes a pinned snapshot, or finds an adopted one, and returns its record.
func (a *Agent) TakeSnapshot(ctx context.Context, ref v1alpha1.Ref) (snapshot *v1alpha1.Snapshot, err error) {
	err = a.act(ctx, ref.UID, func(h host) (err error) {
		switch snapshot, err = a.snapshot(ctx, ref); {
		case err != nil:
			return err
		case records.Deleting(snapshot):
			return api.Permanentf("%s is being deleted", ref)
		case snapshot.Status.Dataset != "":
			return nil
		}
		pool, err := h.open(ctx, snapshot.Status.Placement)
		if err != nil {
			return err
		}
		dataset, err := a.takeSnapshot(ctx, pool, snapshot)
		if err != nil {
			return err
		}
		snapshot, err = records.UpdateStatus(ctx, a.records.Snapshots(ref.Namespace), ref, func(snapshot *v1alpha1.Snapshot) error {
			status := &snapshot.Status
			status.Dataset, status.ReferencedBytes, status.Content.Blank = dataset.Path, dataset.Referenced, dataset.Contents.Blank
			phase.Set(snapshot, v1alpha1.ReasonAvailable)
			return nil
		})
		return err
	})
	return snapshot, err
}

func (a *Agent) takeSnapshot(ctx context.Context, pool *zfs.Pool, snapshot *v1alpha1.Snapshot) (dataset zfs.Dataset, err error) {
	content, ownership := snapshot.Status.Content, ownershipOf(snapshot)
	if plan.Adopted(snapshot) {
		if dataset, err = pool.Get(ctx, snapshotRef(content.VolumeUID, snapshot.DatasetID())); err != nil {
			return dataset, err
		}
		return dataset, pool.Describe(ctx, dataset, ownership, dataset.Contents)
	}
	defer lock(a.sources, content.VolumeUID)()
	if dataset, err = pool.CreateSnapshot(ctx, volumeRef(content.VolumeUID), string(snapshot.UID), ownership); err != nil {
		return dataset, err
	}
	source, err := a.source(ctx, snapshot.Namespace, content.Volume, content.VolumeUID)
	if err == nil {
		err = a.commit(ctx, pool, source, dataset, func() error { return pool.DestroySnapshot(ctx, snapshotRef(content.VolumeUID, snapshot.UID)) })
	}
	contents := zfs.Contents{Blank: source != nil && source.Status.Blank}
	if err == nil {
		err = pool.Describe(ctx, dataset, ownership, contents)
	}
	dataset.Contents = contents
	return dataset, err
}

// DestroySnapshot destroys a snapshot that is marked for deletion. Its clones keep their data.
// One that goes only with its namespace is destroyed only if its volume has been deleted.
func (a *Agent) DestroySnapshot(ctx context.Context, ref v1alpha1.Ref) error {
	return a.act(ctx, ref.UID, func(h host) error {
		snapshot, err := a.snapshot(ctx, ref)
		if err != nil {
			return records.IgnoreNotFound(err)
		}
		if !records.Deleting(snapshot) {
			return api.Permanentf("%s is not being deleted", ref)
		}
		if reason := phase.Retained(snapshot); reason != "" && reason != v1alpha1.RetainNamespace {
			return nil
		}
		pool, err := h.open(ctx, snapshot.Status.Placement)
		if err != nil {
			return err
		}
		volume := snapshot.Status.Content.VolumeUID
		defer lock(a.sources, volume)()
		if err := a.checkStays(ctx, snapshot); err != nil {
			return records.IgnoreNotFound(err)
		}
		if phase.Retained(snapshot) != "" {
			if _, err := pool.Get(ctx, volumeRef(volume)); !errors.Is(err, zfs.ErrNotFound) {
				return err
			}
			if _, err := records.UpdateStatus(ctx, a.records.Snapshots(ref.Namespace), ref, func(snapshot *v1alpha1.Snapshot) error {
				phase.Retain(snapshot, "")
				return nil
			}); err != nil {
				return records.IgnoreNotFound(err)
			}
		}
		defer a.sampleSoon()
		return pool.DestroySnapshot(ctx, snapshotRef(volume, snapshot.DatasetID()))
	})
}

// checkStays returns a wait if a move's last pass may have copied a snapshot, since only that copy must then be destroyed.
func (a *Agent) checkStays(ctx context.Context, snapshot *v1alpha1.Snapshot) error {
	source, err := a.source(ctx, snapshot.Namespace, snapshot.Status.Content.Volume, snapshot.Status.Content.VolumeUID)
	if err != nil {
		return err
	}
	// A volume is opened after its snapshots' records have followed it, so they are read in the other order.
	current, err := a.snapshot(ctx, v1alpha1.RefTo(snapshot))
	if err == nil && (source != nil && source.Closed() || current.Status.MovedBy != snapshot.Status.MovedBy) {
		return errMoved
	}
	return err
}

func (a *Agent) snapshot(ctx context.Context, ref v1alpha1.Ref) (*v1alpha1.Snapshot, error) {
	return records.Get(ctx, a.records.Snapshots(ref.Namespace), ref)
}
