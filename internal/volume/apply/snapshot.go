package apply

import (
	"context"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/internal/volume/plan"
)

// RecordSnapshot creates a snapshot's record, or takes charge of the one that
// the request names by UID.
func (c *Cluster) RecordSnapshot(ctx context.Context, request api.SnapshotRequest) (v1alpha1.Ref, error) {
	return ensureRecord(ctx, c.Records.Snapshots(request.Ref.Namespace), request.Ref, request.Maker, func() (*v1alpha1.Snapshot, error) {
		return &v1alpha1.Snapshot{ObjectMeta: recordMeta(request.Ref, request.Labels, request.Maker, request.Adopt), Spec: request.Spec}, nil
	})
}

// ConfirmSnapshot hands a record that a request has made, or one that has failed, to its driver.
func (c *Cluster) ConfirmSnapshot(ctx context.Context, ref v1alpha1.Ref) error {
	return confirm(ctx, c.Records.Snapshots(ref.Namespace), ref)
}

// PinSnapshot ties a snapshot to its volume's pool, and copies what a restore
// will need to know.
func (c *Cluster) PinSnapshot(ctx context.Context, ref v1alpha1.Ref) (payload.Located, error) {
	snapshots := c.Records.Snapshots(ref.Namespace)
	snapshot, err := records.UpdateStatus(ctx, snapshots, ref, func(snapshot *v1alpha1.Snapshot) error {
		if err := checkLive(snapshot); err != nil {
			return err
		}
		if snapshot.Status.Placement != nil {
			return fillID(snapshot, &snapshot.Status.DatasetID)
		}
		return c.pin(ctx, snapshot)
	})
	if err == nil {
		err = noteID(ctx, snapshots, snapshot, snapshot.DatasetID())
	}
	if err != nil {
		return payload.Located{}, err
	}
	if status := snapshot.Status; status.Key != nil && status.Dataset == "" && !plan.Adopted(snapshot) {
		err = c.createKey(ctx, ref, status.Key, c.Keys.Ref(status.Content.VolumeUID), func() error {
			current, err := records.Get(ctx, snapshots, ref)
			if err != nil {
				return err
			}
			return checkLive(current)
		})
	}
	return locate(snapshot, snapshot.Status.Placement), err
}

func (c *Cluster) pin(ctx context.Context, snapshot *v1alpha1.Snapshot) error {
	if err := checkNoted(snapshot, ""); err != nil {
		return err
	}
	from, err := c.sourceVolumeOrClaim(ctx, snapshot.Namespace, snapshot.Spec.Volume, snapshot.Spec.Claim, "snapshotted")
	if err != nil {
		return err
	}
	snapshot.Status.Placement, snapshot.Status.Content, snapshot.Status.DatasetID = from.placement, &from.Content, snapshot.UID
	if from.key != nil {
		snapshot.Status.Key = c.Keys.Ref(snapshot.UID)
	}
	phase.Set(snapshot, v1alpha1.ReasonCreating)
	return nil
}

// MarkSnapshotForDeletion begins a snapshot's deletion. It returns no Ref if there is
// nothing to delete.
func (c *Cluster) MarkSnapshotForDeletion(ctx context.Context, deletion api.Deletion) (payload.Located, error) {
	// Clones do not need the record, so only a VolumeSnapshot uses it.
	spare := func(snapshot *v1alpha1.Snapshot) (bool, error) {
		if !deletion.Strict || phase.Of(snapshot) == v1alpha1.ReasonDeleting {
			return false, nil
		}
		return false, c.checkNoVolumeSnapshot(ctx, snapshot)
	}
	snapshot, found, err := markForDeletion(ctx, c.Records.Snapshots(deletion.Ref.Namespace), deletion, spare, c.snapshotRetention)
	if !found {
		return payload.Located{}, err
	}
	return locate(snapshot, snapshot.Status.Placement), nil
}

// ForgetSnapshot removes a snapshot's key unless it is retained, and then its record.
func (c *Cluster) ForgetSnapshot(ctx context.Context, ref v1alpha1.Ref) error {
	snapshots := c.Records.Snapshots(ref.Namespace)
	snapshot, err := records.Get(ctx, snapshots, ref)
	if err != nil {
		return records.IgnoreNotFound(err)
	}
	if phase.Retained(snapshot) == "" {
		if err := c.Keys.Delete(ctx, snapshot.Status.Key); err != nil {
			return err
		}
	}
	return records.RemoveFinalizer(ctx, snapshots, ref)
}
