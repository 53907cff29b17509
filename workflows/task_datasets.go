package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/plan"
)

// makeDatasets creates and exports the task's ZFS volumes, and adds their PVs
// and claims to the plan. Their undo is the task's release, which knows their
// names. One Pod mounts them all, so the first decides the network domain.
func (t *task) makeDatasets(ctx workflow.Context) error {
	var domains []v1alpha1.Domain
	for _, dataset := range t.plan.Datasets {
		if domains != nil {
			dataset.Request.Spec.NetworkDomains = domains
		}
		volume, err := createVolume(ctx, t.jobs.waiter, dataset.Request)
		if err != nil {
			return prefix("the dataset "+dataset.Request.Ref.Name, err)
		}
		if volume.Spec.Raw {
			return api.Permanentf("the dataset %s is a raw block device, and a task needs a filesystem", volume.Name)
		}
		domains = []v1alpha1.Domain{volume.Status.Placement.NetworkDomain}
		pv, claim := plan.Bind(dataset, volume)
		t.plan.PersistentVolumes, t.plan.Claims = append(t.plan.PersistentVolumes, pv), append(t.plan.Claims, claim)
		t.note(ctx, "the dataset %s is ready on %s", volume.Status.Dataset, volume.Status.Placement.Owner)
	}
	return nil
}

// checkpoint snapshots the task's datasets before a step, so that a rerun can
// start there, and then lets go of the checkpoint before.
func (t *task) checkpoint(ctx workflow.Context, next api.Step) error {
	taken := api.Checkpoint{Executor: next.Executor, Dir: t.plan.Storage.Dir, Snapshots: map[string]string{}}
	if next.Kind != api.StepExecutor {
		taken.Executor = len(t.task.Executors)
	}
	if t.resume != nil && taken.Executor < t.resume.Executor {
		return nil // The step only repeats its recorded result.
	}
	owner, earlier := t.jobs.owner, t.snapshots
	for _, volume := range t.plan.Storage.Volumes {
		if volume.Dataset == "" {
			continue
		}
		name := fmt.Sprintf("%s-%d", volume.Dataset, taken.Executor)
		// Noted first, for the release: a snapshot that timed out may still have been taken.
		t.snapshots, taken.Snapshots[volume.Name] = append(t.snapshots, name), name
		_, err := takeSnapshot(ctx, t.jobs.waiter, api.SnapshotRequest{
			Ref:    v1alpha1.Ref{Namespace: owner.Namespace, Name: name},
			Spec:   v1alpha1.SnapshotSpec{Volume: volume.Dataset},
			Labels: t.plan.Datasets[0].Request.Labels,
			Maker:  owner.Maker(),
		})
		if err != nil {
			return prefix("the snapshot before "+describe(next), err)
		}
	}
	t.Checkpoint, t.snapshots = &taken, t.snapshots[len(earlier):]
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	deleteRecords(ctx, t.journal, owner, api.Holdings{Snapshots: earlier})
	return nil
}

// deleteRecords deletes a task's snapshots and datasets, and no record that was
// made for anyone else. ctx must be disconnected.
func deleteRecords(ctx workflow.Context, j *journal, owner api.Owner, held api.Holdings) {
	deletion := func(name string) api.Deletion {
		return api.Deletion{Ref: v1alpha1.Ref{Namespace: owner.Namespace, Name: name}, Maker: owner.Maker()}
	}
	for _, name := range held.Snapshots {
		deleteSnapshot(ctx, j, deletion(name))
	}
	for _, name := range held.Datasets {
		deleteVolume(ctx, j, deletion(name))
	}
}
