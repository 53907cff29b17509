package volume

import (
	"context"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
)

// RecordSnapshot creates a snapshot's record, or takes charge of the one that
// the request names by UID.
func (a *Activities) RecordSnapshot(ctx context.Context, request api.SnapshotRequest) (_ v1alpha1.Ref, err error) {
	defer classify(&err)
	if err := a.checkEnabled(); err != nil {
		return v1alpha1.Ref{}, err
	}
	return anchor(ctx, a.Records.Snapshots(request.Ref.Namespace), request.Ref, request.Maker, func() (*v1alpha1.Snapshot, error) {
		return &v1alpha1.Snapshot{ObjectMeta: recordMeta(request.Ref, request.Labels, request.Maker), Spec: request.Spec}, nil
	})
}

// PinSnapshot ties a snapshot to its volume's pool, and copies what a restore
// will need to know.
func (a *Activities) PinSnapshot(ctx context.Context, ref v1alpha1.Ref) (_ payload.Located, err error) {
	defer classify(&err)
	snapshots := a.Records.Snapshots(ref.Namespace)
	snapshot, err := records.UpdateStatus(ctx, snapshots, ref, func(snapshot *v1alpha1.Snapshot) error {
		if err := checkLive(snapshot); err != nil || snapshot.Status.Placement != nil {
			return err
		}
		return a.pin(ctx, snapshot)
	})
	if err != nil {
		return payload.Located{}, err
	}
	if status := snapshot.Status; status.Key != nil && status.Dataset == "" {
		err = a.createKey(ctx, ref, status.Key, a.keySecret(status.Content.VolumeUID), func() error {
			current, err := records.Get(ctx, snapshots, ref)
			if err != nil {
				return err
			}
			return checkLive(current)
		})
	}
	return locate(snapshot, snapshot.Status.Placement), err
}

func (a *Activities) pin(ctx context.Context, snapshot *v1alpha1.Snapshot) (err error) {
	volume := v1alpha1.Ref{Namespace: snapshot.Namespace, Name: snapshot.Spec.Volume}
	if claim := snapshot.Spec.Claim; claim != "" {
		if volume, err = a.volumeOfClaim(ctx, v1alpha1.Ref{Namespace: snapshot.Namespace, Name: claim}); err != nil {
			return err
		}
	}
	from, err := a.sourceVolume(ctx, volume, "snapshotted")
	if err != nil {
		return err
	}
	snapshot.Status.Placement, snapshot.Status.Content = from.placement, &from.Content
	if from.key != nil {
		snapshot.Status.Key = a.keySecret(snapshot.UID)
	}
	records.SetPhase(snapshot, v1alpha1.ReasonCreating)
	return nil
}

// CondemnSnapshot begins a snapshot's deletion. It returns no Ref if there is
// nothing to delete.
func (a *Activities) CondemnSnapshot(ctx context.Context, deletion api.Deletion) (_ payload.Located, err error) {
	defer classify(&err)
	if err := a.checkEnabled(); err != nil {
		return payload.Located{}, unlessUndo(deletion, err)
	}
	// Clones do not need the record, so a snapshot is never in use.
	snapshot, found, err := markForDeletion(ctx, a.Records.Snapshots(deletion.Ref.Namespace), deletion, func(*v1alpha1.Snapshot) (bool, error) { return false, nil })
	if !found {
		return payload.Located{}, err
	}
	return locate(snapshot, snapshot.Status.Placement), nil
}

// ForgetSnapshot removes a destroyed snapshot's key, and then its record.
func (a *Activities) ForgetSnapshot(ctx context.Context, ref v1alpha1.Ref) (err error) {
	defer classify(&err)
	snapshots := a.Records.Snapshots(ref.Namespace)
	snapshot, err := records.Get(ctx, snapshots, ref)
	if err != nil {
		return records.IgnoreNotFound(err)
	}
	if err := a.deleteKey(ctx, snapshot.Status.Key); err != nil {
		return err
	}
	return records.RemoveFinalizer(ctx, snapshots, ref)
}
