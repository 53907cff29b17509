package workflows

import (
	"time"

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
	request := api.ReleaseRequest{Owner: stray.Owner, Found: stray.Holdings, RetainUntil: stray.RetainUntil}
	// Nothing is known of the Jobs that the task had.
	r := release{journal: j, tally: &tally{unfinished: 1}, request: request, patience: stray.Patience}
	removal := r.run(ctx)
	forgetWakes(ctx)
	return removal, nil
}

// release takes a task's storage apart in order: Pods, the task's directory,
// claims, PVs, datasets. It never gives up. What stops it shows as a wait, and it goes
// on by itself once that is put right.
type release struct {
	journal  *journal
	tally    *tally
	request  api.ReleaseRequest
	patience api.Patience
}

func (r *release) run(ctx workflow.Context) api.Removal {
	var remains api.Remains
	wipes := 0
	persist(ctx, r.journal, func() (err error) {
		// Each round clears a failed wipe away, and notices a claim that has gone.
		for {
			r.request.Roster = r.tally.roster()
			remains, err = call(inCluster(ctx, "stop the Pods and release the storage"), clusterPool.ReleaseTask, r.request)
			if err != nil || remains.Wipe == nil {
				return err
			}
			wipes++
			if err := r.wipe(ctx, remains.Owner, api.JobRequest{Job: *remains.Wipe, Attempt: wipes - 1}); err != nil {
				return err
			}
			r.request.Wiped = true
		}
	})
	var removal api.Removal
	if remains.Removal != nil {
		removal = *remains.Removal
	} else {
		persist(ctx, r.journal, func() (err error) {
			removal, err = call(inCluster(ctx, "delete the task's Jobs and storage"), clusterPool.DeleteObjects, remains)
			return err
		})
	}
	if until := removal.RetainedUntil; !until.IsZero() {
		r.journal.note(ctx, "the task's storage is retained until %s; deleting the Job %s ends that", until.UTC().Format(time.RFC3339), remains.Owner.TaskID)
		return removal
	}
	deleteRecords(ctx, r.journal, remains.Owner, remains.Holdings)
	for _, kept := range removal.Kept {
		r.journal.note(ctx, "%s", kept)
	}
	r.journal.note(ctx, "the task's storage is released")
	return removal
}

func (r *release) wipe(ctx workflow.Context, owner api.Owner, request api.JobRequest) error {
	runner := jobRunner{
		waiter:  &waiter{journal: r.journal, deadlines: r.patience.Deadlines, undo: true},
		owner:   owner,
		tally:   r.tally,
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

// persist repeats an undo until it succeeds. For an undo, even a permanent
// error is only something to wait for. ctx must be disconnected.
func persist(ctx workflow.Context, j *journal, try func() error) {
	w := waiter{journal: j, undo: true}
	// With no deadline, no cancellation and no permanent error, insist cannot fail.
	_ = w.insist(ctx, func() error {
		err := try()
		if permanent(err) {
			return api.Waitf(api.CauseOther, "%v", plain(err))
		}
		return err
	})
}
