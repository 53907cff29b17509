package apply

import (
	"cmp"
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/internal/volume/plan"
)

// A rollback begins with a compare-and-swap of the volume's status, as an attachment does, so
// only one of the two can win. From then on the driver sees it through. The agent ends it
// under the record's lock, so no late attempt can roll back what was written afterwards.

// CheckRollback refuses what BeginRollback would, and changes nothing.
func (c *Cluster) CheckRollback(ctx context.Context, rollback payload.Rollback) (payload.Located, error) {
	volume, err := c.liveVolume(ctx, rollback.Volume)
	if err != nil {
		return payload.Located{}, err
	}
	_, err = c.admitRollback(ctx, volume, rollback)
	return locate(volume, volume.Status.Placement), err
}

// BeginRollback hands a rollback to the volume's driver. One that the spec asks for is refused in the
// status, and for good: it must not lie in wait until the volume happens to be unused.
func (c *Cluster) BeginRollback(ctx context.Context, rollback payload.Rollback) error {
	_, err := c.grant(ctx, rollback.Volume, func(volume *v1alpha1.Volume) error {
		if wanted, err := c.rollbackWanted(ctx, volume, rollback); !wanted {
			return err
		}
		begun, err := c.admitRollback(ctx, volume, rollback)
		if refusal, refused := errors.AsType[*api.PermanentError](err); refused && rollback.Workflow == "" {
			begun = &v1alpha1.RollbackStatus{Snapshot: v1alpha1.SnapshotID{Name: rollback.Snapshot}, State: v1alpha1.RollbackRefused, Message: refusal.Message}
		} else if err != nil {
			return err
		}
		volume.Status.Rollback, volume.Status.RollbackSerial = begun, max(volume.Status.RollbackSerial, rollback.Serial)
		return nil
	})
	return err
}

// rollbackWanted is false for an attempt that is repeated, or that comes after its request has ended.
func (c *Cluster) rollbackWanted(ctx context.Context, volume *v1alpha1.Volume, rollback payload.Rollback) (bool, error) {
	if rollback.Workflow == "" {
		return volume.Spec.Rollback != nil && volume.Spec.Rollback.Serial == rollback.Serial && rollback.Serial > volume.Status.RollbackSerial, nil
	}
	if last := volume.Status.Rollback; last != nil && last.Request == rollback.Workflow {
		return false, nil
	}
	return c.anyOpen(ctx, rollback.Workflow)
}

// admitRollback returns the status with which a rollback would begin.
func (c *Cluster) admitRollback(ctx context.Context, volume *v1alpha1.Volume, rollback payload.Rollback) (*v1alpha1.RollbackStatus, error) {
	ref := v1alpha1.RefTo(volume)
	if plan.RollbackDue(volume) {
		return nil, api.Waitf(api.CauseOther, "%s is being rolled back", ref)
	}
	if move, err := c.lockHolder(ctx, volume); move != nil || err != nil {
		return nil, cmp.Or(err, api.Permanentf("%s is being moved; let the move %s finish, or cancel it", ref, volume.Status.Move.Name))
	}
	if err := cmp.Or(checkManaged(volume, "rolled back"), checkServed(volume), c.checkIdle(ctx, volume), c.checkNoBackup(ctx, volume)); err != nil {
		return nil, err
	}
	target, err := c.snapshotOf(ctx, volume, rollback.Snapshot)
	if target == nil {
		return nil, cmp.Or(err, api.Permanentf("%s has no snapshot named %q", ref, rollback.Snapshot))
	}
	if err := checkServed(target); err != nil {
		return nil, err
	}
	begun := &v1alpha1.RollbackStatus{
		Request: rollback.Workflow, Snapshot: v1alpha1.SnapshotID{Name: target.Name, DatasetID: target.DatasetID()}, State: v1alpha1.RollbackRunning,
	}
	for _, name := range rollback.DeleteSnapshots {
		later, err := c.snapshotOf(ctx, volume, name)
		if later != nil {
			begun.Delete = append(begun.Delete, v1alpha1.SnapshotID{Name: name, DatasetID: later.DatasetID()})
			err = c.checkNoVolumeSnapshot(ctx, later)
		}
		if err != nil {
			return nil, err
		}
	}
	return begun, nil
}

// checkNoBackup refuses a volume with a backup under way, which may not have taken its snapshot yet.
func (c *Cluster) checkNoBackup(ctx context.Context, volume *v1alpha1.Volume) error {
	backups, err := c.Records.Backups(volume.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, backup := range backups.Items {
		content, current := backup.Status.Content, phase.Of(&backup)
		ofVolume := content == nil && backup.Spec.Volume == volume.Name || content != nil && content.VolumeUID == volume.DatasetID()
		if ofVolume && (current == "" || current == v1alpha1.ReasonCreating) {
			return api.Permanentf("the backup %s of %s is under way; let it finish, or delete it", backup.Name, v1alpha1.RefTo(volume))
		}
	}
	return nil
}

// snapshotOf returns nil unless the name is that of a snapshot of the volume.
func (c *Cluster) snapshotOf(ctx context.Context, volume *v1alpha1.Volume, name string) (*v1alpha1.Snapshot, error) {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, nil
	}
	snapshot, err := k8s.Optional(records.Get(ctx, c.Records.Snapshots(volume.Namespace), v1alpha1.Ref{Namespace: volume.Namespace, Name: name}))
	if snapshot == nil || snapshot.Status.Content == nil || snapshot.Status.Content.VolumeUID != volume.DatasetID() {
		return nil, err
	}
	return snapshot, nil
}

// FinishRollback deletes the records of the snapshots that a rollback has destroyed.
func (c *Cluster) FinishRollback(ctx context.Context, ref v1alpha1.Ref) error {
	volume, err := c.volume(ctx, ref)
	if err != nil || !plan.RollbackDue(volume) || volume.RollingBack() {
		return records.IgnoreNotFound(err)
	}
	destroyed := volume.Status.Rollback.Delete
	for _, id := range destroyed {
		snapshot, err := c.snapshotOf(ctx, volume, id.Name)
		if snapshot != nil && snapshot.DatasetID() == id.DatasetID {
			_, err = c.MarkSnapshotForDeletion(ctx, api.Deletion{Ref: v1alpha1.RefTo(snapshot)})
		}
		if err != nil {
			return err
		}
	}
	_, err = records.UpdateStatus(ctx, c.Records.Volumes(ref.Namespace), ref, func(volume *v1alpha1.Volume) error {
		if last := volume.Status.Rollback; !volume.RollingBack() && slices.Equal(last.Delete, destroyed) {
			last.Delete = nil
		}
		return nil
	})
	return records.IgnoreNotFound(err)
}

// AwaitRollback returns once a request's rollback has ended. Until then it returns what the driver says.
func (c *Cluster) AwaitRollback(ctx context.Context, rollback payload.Rollback) error {
	volume, err := await(ctx, c.Records.Volumes(rollback.Volume.Namespace), payload.Goal{Record: rollback.Volume}, func(volume *v1alpha1.Volume) bool {
		return !plan.RollbackDue(volume)
	})
	if ended(err) && !apierrors.IsNotFound(err) && !records.Deleting(volume) {
		// The driver tries a rollback for as long as it takes, so this failure is not its end.
		return api.Waitf(api.CauseOther, "%v", err)
	} else if err != nil {
		return err
	}
	switch last := volume.Status.Rollback; {
	case last == nil || last.Request != rollback.Workflow:
		return api.Permanentf("another rollback of %s has followed this one; its status says to which snapshot", rollback.Volume)
	case last.State == v1alpha1.RollbackRefused:
		return api.Permanentf("%s", last.Message)
	}
	return nil
}
