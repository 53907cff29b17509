package agent

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

// InspectRollback returns what a rollback would destroy, and refuses one that cannot be done as it is asked for.
func (a *Agent) InspectRollback(ctx context.Context, rollback payload.Rollback) (loss api.RollbackLoss, _ error) {
	err := a.onServed(ctx, rollback.Volume, func(_ host, pool *zfs.Pool, volume *v1alpha1.Volume, _ zfs.Dataset) error {
		target, err := a.snapshot(ctx, v1alpha1.Ref{Namespace: volume.Namespace, Name: rollback.Snapshot})
		if err != nil {
			return err
		}
		found, err := a.inspectRollback(ctx, pool, volume, v1alpha1.SnapshotID{Name: target.Name, DatasetID: target.DatasetID()}, func(later v1alpha1.SnapshotID) bool {
			loss.Snapshots = append(loss.Snapshots, later.Name)
			return rollback.DryRun || slices.Contains(rollback.DeleteSnapshots, later.Name)
		})
		loss.WrittenBytes = found.Written
		return err
	})
	return loss, err
}

// inspectRollback asks of each later snapshot whether it may be destroyed. Every refusal is an [api.PermanentError].
func (a *Agent) inspectRollback(ctx context.Context, pool *zfs.Pool, volume *v1alpha1.Volume, target v1alpha1.SnapshotID, agreed func(v1alpha1.SnapshotID) bool) (zfs.Rollback, error) {
	refuse := func(why string) error {
		return api.Permanentf("%s cannot be rolled back to %s: %s. `stowage snapshot restore` gives that data as a new volume", v1alpha1.RefTo(volume), target.Name, why)
	}
	found, err := pool.InspectRollback(ctx, snapshotRef(volume.DatasetID(), target.DatasetID))
	if zfs.Permanent(err) {
		return found, refuse(strings.TrimPrefix(err.Error(), zfs.ErrInvalid.Error()+": "))
	} else if err != nil {
		return found, err
	}
	var unnamed []string
	for _, later := range found.Later {
		_, name, _ := strings.Cut(later.Ownership.Record, "/")
		record, err := k8s.Optional(a.snapshot(ctx, v1alpha1.Ref{Namespace: volume.Namespace, Name: name}))
		switch {
		case err != nil:
			return found, err
		case record == nil || string(record.DatasetID()) != later.Ownership.UID:
			return found, refuse("the later snapshot " + later.Path + " is that of a backup under way, or has no record in this namespace")
		case !agreed(v1alpha1.SnapshotID{Name: name, DatasetID: record.DatasetID()}):
			unnamed = append(unnamed, name)
		}
	}
	if len(unnamed) > 0 {
		return found, refuse("that would destroy later snapshots that were not named for deletion: " + strings.Join(unnamed, ", "))
	}
	return found, nil
}

// RollBackDataset carries out the rollback that a volume's status says is running, and records how it ended.
func (a *Agent) RollBackDataset(ctx context.Context, ref v1alpha1.Ref) error {
	return a.onServed(ctx, ref, func(h host, pool *zfs.Pool, volume *v1alpha1.Volume, dataset zfs.Dataset) error {
		if !volume.RollingBack() {
			return nil
		}
		defer lock(a.sources, volume.DatasetID())()
		defer a.sampleSoon()
		outcome := volume.Status.Rollback.DeepCopy()
		found, err := a.inspectRollback(ctx, pool, volume, outcome.Snapshot, func(later v1alpha1.SnapshotID) bool { return slices.Contains(outcome.Delete, later) })
		if refusal, refused := errors.AsType[*api.PermanentError](err); refused {
			outcome.State, outcome.Message, err = v1alpha1.RollbackRefused, refusal.Message, nil
		} else if err == nil {
			outcome.State, volume.Status.Blank = v1alpha1.RollbackDone, found.Target.Contents.Blank
			dataset, err = pool.RollBack(ctx, volumeRef(volume.DatasetID()), found, volume.Status.Capacity.Value())
		}
		if err != nil {
			return err
		}
		// An earlier attempt may have destroyed some, and some may never have been in the way.
		remaining, err := pool.List(ctx)
		if err != nil {
			return err
		}
		outcome.Delete = slices.DeleteFunc(outcome.Delete, func(id v1alpha1.SnapshotID) bool {
			return slices.ContainsFunc(remaining, func(d zfs.Dataset) bool { return d.Ownership.UID == string(id.DatasetID) })
		})
		return a.serve(ctx, h, pool, volume, dataset, func(current *v1alpha1.Volume) {
			current.Status.Rollback, current.Status.Blank = outcome, volume.Status.Blank
		})
	})
}
