package workflows

import (
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
)

// Task runs one task, and releases its storage whatever happens. The result is
// shown as soon as the outputs are safe; the workflow closes when all is gone.
func Task(ctx workflow.Context, submission api.Submission) (api.Status, error) {
	record, err := newTaskRecord(ctx, submission)
	if err != nil {
		return api.Status{}, err
	}
	t := &task{taskRecord: record, resume: submission.Resume, id: api.TaskID(workflow.GetInfo(ctx).WorkflowExecution.ID)}
	t.conclude(ctx, t.run(ctx))
	t.saga.Unwind(ctx)
	return t.close(ctx)
}

type task struct {
	*taskRecord
	id   api.TaskID
	plan api.Plan
	jobs jobRunner
	saga saga
	// resume is set for a rerun.
	resume *api.Checkpoint
	// snapshots names those of the task that may exist.
	snapshots []string
}

func (t *task) run(ctx workflow.Context) error {
	if err := t.makePlan(ctx); err != nil {
		return err
	}
	if err := t.checkPermissions(ctx); err != nil {
		return err
	}
	// Registered first: a create that timed out may still have happened.
	t.saga.Undo(t.release)
	worker, err := t.createWorker(ctx)
	if err != nil {
		return err
	}
	if err := t.makeDatasets(ctx); err != nil {
		return err
	}
	if err := t.provision(ctx); err != nil {
		return err
	}
	return t.runJobs(ctx, worker)
}

func (t *task) makePlan(ctx workflow.Context) error {
	ctx = workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{
		Summary: "plan the task", StartToCloseTimeout: 5 * time.Second, RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 1},
	})
	w := &waiter{journal: t.journal}
	err := w.insist(ctx, func() error {
		return workflow.ExecuteLocalActivity(ctx, planner.PlanTask, api.PlanRequest{ID: t.id, Task: t.task, Resume: t.resume}).Get(ctx, &t.plan)
	})
	w.deadlines = t.plan.Patience.Deadlines
	t.jobs = jobRunner{
		waiter:    w,
		tally:     &tally{},
		owner:     api.Owner{TaskID: t.id, Installation: t.plan.Storage.Installation, Namespace: t.plan.Storage.Namespace},
		tailBytes: t.plan.TailBytes,
		retries:   t.plan.Patience.Retries,
		started:   t.stepStarted,
		ended:     t.stepEnded,
	}
	return err
}

// checkPermissions refuses the task when the check cannot be made, too: a PV
// that might not be removable must not be created.
func (t *task) checkPermissions(ctx workflow.Context) error {
	storage := t.plan.Storage
	if !slices.ContainsFunc(storage.Volumes, func(v api.Volume) bool { return !v.Owned || v.PersistentVolume != "" }) {
		return nil
	}
	ctx = workflow.WithRetryPolicy(inCluster(ctx, "check permissions and existing claims"),
		temporal.RetryPolicy{InitialInterval: time.Second, MaximumInterval: 5 * time.Second, MaximumAttempts: 8})
	return t.jobs.insist(ctx, func() error {
		err := do(ctx, clusterPool.CheckPermissions, storage)
		if err == nil || permanent(err) || unattended(err) {
			return err
		}
		return api.Permanentf("the permission check is unavailable, so nothing was created: %v", plain(err))
	})
}

func (t *task) createWorker(ctx workflow.Context) (api.JobRef, error) {
	worker, err := t.jobs.create(ctx, api.JobRequest{Job: t.plan.Jobs[0]})
	t.jobs.owner.WorkerUID = worker.UID
	return worker, err
}

func (t *task) provision(ctx workflow.Context) error {
	return untilDone(inCluster(ctx, "provision storage and start the worker"), t.jobs.waiter, clusterPool.ProvisionStorage,
		api.ProvisionRequest{Owner: t.jobs.owner, PersistentVolumes: t.plan.PersistentVolumes, Claims: t.plan.Claims})
}

// runJobs skips the executors after one that fails, and still uploads.
func (t *task) runJobs(ctx workflow.Context, worker api.JobRef) error {
	if err := t.jobs.finish(ctx, api.JobRequest{Job: t.plan.Jobs[0]}, worker); err != nil {
		return err
	}
	for _, job := range t.plan.Jobs[1:] {
		if t.failed && job.Steps[0].Kind == api.StepExecutor {
			continue
		}
		if t.plan.Checkpoints && !t.failed {
			if err := t.checkpoint(ctx, job.Steps[0]); err != nil {
				return err
			}
		}
		if err := t.jobs.run(ctx, api.JobRequest{Job: job}); err != nil {
			return err
		}
	}
	return nil
}

func (t *task) release(ctx workflow.Context) {
	request := api.ReleaseRequest{Owner: t.jobs.owner, Known: &t.plan.Cleanup, Found: api.Holdings{Snapshots: t.snapshots}, Wiped: t.wiped}
	if retention := t.plan.Storage.Retention; retention.Keeps(t.State) {
		request.RetainUntil = workflow.Now(ctx).Add(retention.Expiry).Truncate(time.Second)
	}
	r := release{journal: t.journal, tally: t.jobs.tally, request: request, patience: t.plan.Patience}
	if t.RetainedUntil = r.run(ctx).RetainedUntil; t.RetainedUntil.IsZero() {
		t.Checkpoint = nil
	}
}

// close ends the workflow in the way that the web UI shows for the task's state.
func (t *task) close(ctx workflow.Context) (api.Status, error) {
	forgetWakes(ctx)
	t.Released = true
	switch t.State {
	case tes.Complete:
		return t.Status, nil
	case tes.Canceling:
		t.EndTime = workflow.Now(ctx)
		t.setState(ctx, tes.Canceled)
		return api.Status{}, temporal.NewCanceledError(t.Status)
	default:
		return api.Status{}, temporal.NewNonRetryableApplicationError(t.Reason, string(t.State), nil, t.Status)
	}
}
