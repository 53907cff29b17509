package agent

import (
	"context"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/phase"
)

// TakeSnapshot takes a pinned snapshot, and returns its record.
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
		content := snapshot.Status.Content
		dataset, err := pool.CreateSnapshot(ctx, volumeRef(content.VolumeUID), string(ref.UID), ownershipOf(snapshot))
		if err != nil {
			return err
		}
		blank, err := a.stillBlank(ctx, v1alpha1.Ref{Namespace: ref.Namespace, Name: content.Volume, UID: content.VolumeUID})
		if err != nil {
			return err
		}
		snapshot, err = records.UpdateStatus(ctx, a.records.Snapshots(ref.Namespace), ref, func(snapshot *v1alpha1.Snapshot) error {
			status := &snapshot.Status
			status.Dataset, status.ReferencedBytes, status.Content.Blank = dataset.Path, dataset.Referenced, blank
			phase.Set(snapshot, v1alpha1.ReasonAvailable)
			return nil
		})
		return err
	})
	return snapshot, err
}

// DestroySnapshot destroys a snapshot that is marked for deletion. Its clones keep their data.
func (a *Agent) DestroySnapshot(ctx context.Context, ref v1alpha1.Ref) error {
	return a.act(ctx, ref.UID, func(h host) error {
		snapshot, err := a.snapshot(ctx, ref)
		if err != nil {
			return records.IgnoreNotFound(err)
		}
		if !records.Deleting(snapshot) {
			return api.Permanentf("%s is not being deleted", ref)
		}
		pool, err := h.open(ctx, snapshot.Status.Placement)
		if err != nil {
			return err
		}
		defer a.sampleSoon()
		return pool.DestroySnapshot(ctx, snapshotRef(snapshot.Status.Content.VolumeUID, ref.UID))
	})
}

func (a *Agent) snapshot(ctx context.Context, ref v1alpha1.Ref) (*v1alpha1.Snapshot, error) {
	return records.Get(ctx, a.records.Snapshots(ref.Namespace), ref)
}
