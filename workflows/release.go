package workflows

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
)

// Release removes what is left of a task whose own workflow could not: one
// that was terminated, or whose object was created after it had closed.
func Release(ctx workflow.Context, stray api.Stray) (api.Removal, error) {
	j, err := newJournal(ctx)
	if err != nil {
		return api.Removal{}, err
	}
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	r := release{journal: j, owner: stray.Owner, found: stray.Holdings, patience: stray.Patience}
	return r.run(ctx), nil
}

// release takes a task's storage apart in order: Pods, the task's directory,
// claims, PVs. It never gives up. What stops it shows as a wait, and it goes
// on by itself once that is put right.
type release struct {
	journal  *journal
	owner    api.Owner
	patience api.Patience
	// known is the plan in the task's history, if there is one.
	known *api.Cleanup
	// found is what a sweep saw of the task.
	found api.Holdings
}

func (r *release) run(ctx workflow.Context) api.Removal {
	var remains api.Remains
	attempt := 0
	r.persist(ctx, func() (err error) {
		// Stopping again clears a failed wipe away, and notices a claim that has gone.
		remains, err = call(inCluster(ctx, "stop the task's Pods"), clusterPool.StopPods, api.StopRequest{Owner: r.owner, Known: r.known})
		if err != nil || remains.Wipe == nil {
			return err
		}
		attempt++
		return r.wipe(ctx, remains.Owner, api.JobRequest{Job: *remains.Wipe, Attempt: attempt - 1})
	})

	remains.Wipe = nil
	remains.Holdings.Claims = union(remains.Holdings.Claims, r.found.Claims)
	remains.Holdings.PersistentVolumes = union(remains.Holdings.PersistentVolumes, r.found.PersistentVolumes)
	var removal api.Removal
	r.persist(ctx, func() (err error) {
		removal, err = call(inCluster(ctx, "delete the task's Jobs and storage"), clusterPool.DeleteObjects, remains)
		return err
	})
	for _, kept := range removal.Kept {
		r.journal.note(ctx, "%s", kept)
	}
	r.journal.note(ctx, "the task's storage is released")
	return removal
}

func (r *release) wipe(ctx workflow.Context, owner api.Owner, request api.JobRequest) error {
	runner := jobRunner{
		waiter:  &waiter{journal: r.journal, deadlines: r.patience.Deadlines},
		owner:   owner,
		started: func(workflow.Context, api.Step, api.Container) {},
		ended: func(_ workflow.Context, s api.Step, result api.StepResult) error {
			if result.Error != "" {
				return api.Permanentf("%s failed: %s", describe(s), result.Error)
			}
			return nil
		},
	}
	return runner.run(ctx, request)
}

func (r *release) persist(ctx workflow.Context, try func() error) { persist(ctx, r.journal, try) }

// persist repeats an undo until it succeeds. For an undo, even a permanent
// error is only something to wait for. ctx must be disconnected.
func persist(ctx workflow.Context, j *journal, try func() error) {
	w := waiter{journal: j, failures: MetricUndoFailures}
	// With no deadline, no cancellation and no permanent error, insist cannot fail.
	_ = w.insist(ctx, func() error {
		err := try()
		if permanent(err) {
			return api.Waitf(api.CauseOther, "%v", plain(err))
		}
		return err
	})
}

func union(a, b []string) []string {
	all := slices.Concat(a, b)
	slices.Sort(all)
	return slices.Compact(all)
}
