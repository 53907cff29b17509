package task

import (
	"errors"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/workflows/internal/durable"
)

// longestOutage is how long a release waits for the archive, or for a store that holds unfinished uploads, to come back.
const longestOutage = 72 * time.Hour

// Release removes what is left of a task whose own workflow could not: one
// that was terminated, or whose object was created after it had closed.
func Release(ctx workflow.Context, orphan payload.OrphanedTask) (payload.Removal, error) {
	j, err := durable.NewJournal(ctx)
	if err != nil {
		return payload.Removal{}, err
	}
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	request := payload.ReleaseRequest{Owner: orphan.Owner, Found: orphan.Holdings, RetainUntil: orphan.RetainUntil, Outcome: orphan.Outcome, SaveLogs: true}
	// Nothing is known of the Jobs that the task had.
	r := release{journal: j, tally: newTally(0), request: request, limits: orphan.Limits}
	r.tally.unfinished = 1
	removal := r.run(ctx)
	durable.DropWakes(ctx)
	return removal, nil
}

// release takes a task's storage apart in order: Pods, logs that the archive lacks, an upload's unfinished
// files, the task's directory, claims, PVs, datasets. It never gives up. What stops it shows as a wait, and it goes
// on by itself once that is put right.
type release struct {
	journal *durable.Journal
	tally   *tally
	request payload.ReleaseRequest
	limits  payload.Limits
	// earlierWorkspaces are claims besides the last that may hold logs.
	earlierWorkspaces []string
	// nodeFailed is set if the task last lost a Pod with its node.
	nodeFailed bool
	// stopped is set once the task's Pods are gone.
	stopped bool
}

func (r *release) run(ctx workflow.Context) payload.Removal {
	var pending payload.PendingRelease
	began := workflow.Now(ctx)
	durable.RetryForever(ctx, r.journal, func() (err error) {
		// Each round clears a failed wipe away, and notices a claim that has gone.
		for {
			r.request.Roster, r.request.TryWipe = r.tally.roster(), r.request.TryWipe && !r.stopped
			pending, err = durable.Call(durable.InCluster(ctx, "stop the Pods and release the storage"), clusterPool.ReleaseTask, r.request)
			if r.stopped = r.stopped || err == nil; err != nil || pending.Logs == nil && pending.Tidy == nil && pending.Wipe == nil {
				return err
			}
			if err := r.runPendingJob(ctx, pending, began); err != nil {
				return err
			}
		}
	})
	if r.request.SaveLogs {
		setLogProgress(r.journal, api.LogsSaved) // There was no workspace to take any from.
	}
	var removal payload.Removal
	if pending.Removal != nil {
		removal = *pending.Removal
	} else {
		durable.RetryForever(ctx, r.journal, func() (err error) {
			removal, err = durable.Call(durable.InCluster(ctx, "delete the task's Jobs and storage"), clusterPool.DeleteObjects, pending)
			return err
		})
	}
	if until := removal.RetainedUntil; !until.IsZero() {
		r.journal.Note(ctx, "the task's storage is retained until %s; `stowage task release %s` ends that", until.UTC().Format(time.RFC3339), pending.Owner.TaskID)
		return removal
	}
	deleteRecords(ctx, r.journal, pending.Owner, pending.Holdings)
	for _, kept := range removal.Kept {
		r.journal.Note(ctx, "%s", kept)
	}
	r.journal.Note(ctx, "the task's storage is released")
	return removal
}

// runPendingJob runs the first of the Jobs that must precede the storage's removal.
func (r *release) runPendingJob(ctx workflow.Context, pending payload.PendingRelease, began time.Time) error {
	if pending.Logs != nil {
		return r.saveLogs(ctx, pending, began)
	}
	// These may include a claim that was made for the Jobs below.
	r.request.Found = r.request.Found.Union(pending.Holdings)
	if pending.Tidy != nil {
		// A store that refuses, or never comes back, must not keep the task's storage from going.
		err := r.runner(pending.Owner, r.limits.Retries).run(ctx, *pending.Tidy)
		if _, down := errors.AsType[*api.Wait](err); down && workflow.Now(ctx).Sub(began) < longestOutage {
			return err
		} else if err != nil {
			r.journal.Note(ctx, "unfinished files may remain at the outputs' URLs: %v", err)
		}
		r.request.Tidied = true
		return nil
	}
	// A wipe is tried again in any case.
	if err := r.runner(pending.Owner, 0).run(ctx, *pending.Wipe); err != nil {
		return err
	}
	r.request.Wiped = true
	return nil
}

func (r *release) runner(owner payload.Owner, retries int) *jobRunner {
	r.tally.retries = retries
	return &jobRunner{
		Waiter:  &durable.Waiter{Journal: r.journal, Deadlines: r.limits.Deadlines, Undoing: true},
		owner:   owner,
		tally:   r.tally,
		started: func(workflow.Context, payload.Step, api.Container) {},
		ended: func(_ workflow.Context, s payload.Step, result payload.StepResult) error {
			switch {
			case result.Error == "":
				return nil
			case result.Untidy:
				return api.Waitf(api.CauseOther, "%s failed: %s", describe(s), result.Error)
			}
			return api.Permanentf("%s failed: %s", describe(s), result.Error)
		},
	}
}
