// Package task holds a task's lifecycle, from its plan to the release of its storage.
package task

import (
	"errors"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	tasks "github.com/stowage-dev/stowage/activities/task"
	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/task/plan"
	"github.com/stowage-dev/stowage/workflows/internal/durable"
)

// These are nil. Their methods serve only to name activities, with types.
var (
	clusterPool *tasks.Activities
	planner     *tasks.Planner
)

// Task runs one task, and releases its storage whatever happens. The result is
// shown as soon as the outputs are safe; the workflow closes when all is gone.
func Task(ctx workflow.Context, submission api.Submission) (api.Status, error) {
	record, err := newTaskRecord(ctx, submission)
	if err != nil {
		return api.Status{}, err
	}
	t := &task{taskRecord: record, owner: submission.Owner, resume: submission.Resume, upload: submission.Upload, id: api.TaskID(workflow.GetInfo(ctx).WorkflowExecution.ID)}
	err = t.run(ctx)
	t.keepUnfinished(ctx)
	setLogProgress(t.Journal, t.logProgress())
	t.conclude(ctx, err)
	t.Save(ctx)
	t.saga.Unwind(ctx)
	return t.close(ctx)
}

type task struct {
	*taskRecord
	id   api.TaskID
	plan payload.Plan
	jobs jobRunner
	saga durable.Saga
	// owner is who submitted the task.
	owner string
	// resume or upload is set for a rerun.
	resume *api.Checkpoint
	upload *api.PendingUpload
	// unchecked is set when a Pod was lost, and nothing could tell how far it had come.
	unchecked bool
	// moves counts the times that it has started again for a tag that had moved.
	moves int
	// pending holds the Jobs that are still to run.
	pending []payload.Job
	// snapshots and replacements name what may exist of the task, beyond its plan.
	snapshots, replacements []string
	// earlierWorkspaces are the claims that replacements took the place of. They may hold logs.
	earlierWorkspaces []string
}

func (t *task) run(ctx workflow.Context) error {
	if err := t.makePlan(ctx); err != nil {
		return err
	}
	if t.upload != nil {
		if err := t.borrowWorkspace(ctx); err != nil {
			return err
		}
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
	if err := t.awaitQueue(ctx, worker); err != nil {
		return err
	}
	request := payload.ProvisionRequest{PersistentVolumes: t.plan.PersistentVolumes, Claims: t.plan.Claims}
	if worker.Queue == "" {
		request.Worker = new(t.jobs.running(t.plan.Jobs[0], worker))
	}
	first, err := t.provision(ctx, t.plan.Datasets, request)
	if err != nil {
		return err
	}
	return t.runJobs(ctx, worker, first)
}

func (t *task) makePlan(ctx workflow.Context) error {
	timeout := 5 * time.Second
	if t.archived != nil {
		timeout = time.Minute
	}
	request := payload.PlanRequest{ID: t.id, Task: t.task, Resume: t.resume, Upload: t.upload, Archived: t.archived, Operation: t.operation}
	ctx = workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{
		Summary: "plan the task", StartToCloseTimeout: timeout, RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 1},
	})
	w := &durable.Waiter{Journal: t.Journal}
	err := w.Retry(ctx, func() error {
		return workflow.ExecuteLocalActivity(ctx, planner.PlanTask, request).Get(ctx, &t.plan)
	})
	if t.plan.SavesStatus {
		t.StartSaving()
	}
	w.Deadlines, t.moreMemory = t.plan.Limits.Deadlines, t.plan.MoreMemory
	t.TailBytes, t.Logs = t.plan.TailBytes, t.plan.Logs
	t.jobs = jobRunner{
		Waiter:    w,
		tally:     newTally(t.plan.Limits.Retries),
		owner:     payload.Owner{TaskID: t.id, Installation: t.plan.Storage.Installation, Namespace: t.plan.Storage.Namespace},
		tailBytes: t.plan.TailBytes,
		submitted: workflow.GetInfo(ctx).WorkflowStartTime,
		progress:  payload.Progress{Images: map[string]string{}},
		started:   t.stepStarted,
		ended:     t.stepEnded,
		stopped:   t.jobStopped,
		digests:   t.digests,
		images:    t.noteImages,
		moved:     t.followTag,
		lost:      t.recover,
		abandoned: t.checkAbandoned,
	}
	switch {
	case t.upload != nil:
		t.jobs.progress.Attempt, t.Executors = t.upload.Attempt, t.upload.Executors
	case t.resume != nil:
		t.jobs.progress.Attempt, t.replayed = t.resume.Attempt, t.resume.Executor
	}
	return err
}

// checkPermissions serves a stored plan of version 1. A later one leaves that to the activity that creates its worker Job.
func (t *task) checkPermissions(ctx workflow.Context) error {
	storage := t.plan.Storage
	if t.plan.ChecksWithWorker || !slices.ContainsFunc(storage.Volumes, func(v payload.Volume) bool { return !v.Owned || v.PersistentVolume != "" }) {
		return nil
	}
	ctx = workflow.WithRetryPolicy(durable.InCluster(ctx, "check permissions and existing claims"),
		temporal.RetryPolicy{InitialInterval: time.Second, MaximumInterval: 5 * time.Second, MaximumAttempts: 8})
	return t.jobs.Retry(ctx, func() error {
		err := durable.Do(ctx, clusterPool.CheckPermissions, storage)
		if err == nil || durable.IsPermanent(err) || durable.NotTaken(err) {
			return err
		}
		return api.Permanentf("the permission check is unavailable, so nothing was created: %v", durable.Unwrap(err))
	})
}

func (t *task) createWorker(ctx workflow.Context) (payload.JobRef, error) {
	activity := func(ctx workflow.Context, request payload.JobRequest) (payload.JobRef, error) {
		if t.plan.ChecksWithWorker {
			return durable.Call(ctx, clusterPool.CreateWorker, payload.WorkerRequest{JobRequest: request, Storage: t.plan.Storage})
		}
		return createJob(ctx, request)
	}
	worker, err := t.jobs.create(ctx, t.plan.Jobs[0], activity)
	t.jobs.owner.WorkerUID = worker.UID
	return worker, err
}

// provision makes the datasets, and then their PVs and claims along with those of the request. It may return a first look at the worker.
func (t *task) provision(ctx workflow.Context, datasets []payload.Dataset, request payload.ProvisionRequest) (first *payload.Observation, _ error) {
	request.Owner, request.Submitted, request.Queued = t.jobs.owner, t.jobs.submitted, t.jobs.queued != nil
	if err := t.makeDatasets(ctx, datasets, &request); err != nil {
		return nil, err
	}
	err := t.jobs.Retry(ctx, func() (err error) {
		first, err = durable.Call(durable.InCluster(ctx, "provision storage and start the worker"), clusterPool.ProvisionStorage, request)
		return err
	})
	return first, err
}

func (t *task) runJobs(ctx workflow.Context, worker payload.JobRef, first *payload.Observation) error {
	if t.upload != nil {
		t.setState(ctx, tes.Running)
	}
	t.pending = t.plan.Jobs[1:]
	var err error
	if worker.Queue == "" {
		err = t.jobs.finish(ctx, t.plan.Jobs[0], worker, first)
	} else {
		err = t.jobs.run(ctx, t.plan.Jobs[0])
	}
	for err == nil || errors.Is(err, errRescheduled) {
		if t.outgrown {
			if err := t.growMemory(ctx); err != nil {
				return err
			}
		}
		if t.uploadDeferred && len(t.task.Outputs) > 0 {
			t.pending, t.uploadDeferred = []payload.Job{t.uploadJob()}, false
		}
		if len(t.pending) == 0 {
			return t.uncopied
		}
		next := t.pending[0]
		t.pending = t.pending[1:]
		err = t.runJob(ctx, next)
	}
	// No Pod will report the executors that ended unseen, so their records speak for them.
	for i := len(t.Executors); i < len(t.recovered.Executors) && !t.halted() && ctx.Err() == nil; i++ {
		t.endPhase(ctx, payload.Step{Kind: payload.StepExecutor, Executor: i}, t.recovered.Executors[i])
		t.executorEnded(ctx, i, t.recovered.Executors[i])
	}
	return err
}

// runJob skips the executors after one that fails, and still uploads.
func (t *task) runJob(ctx workflow.Context, job payload.Job) error {
	first := job.Steps[0]
	if first.Kind == payload.StepExecutor && t.halted() {
		return nil
	}
	if t.plan.Checkpoints && first.Kind != payload.StepStage && !t.halted() {
		if err := t.checkpoint(ctx, first); err != nil {
			return err
		}
	}
	t.jobs.progress.Failed = first.Kind == payload.StepUpload && !t.succeeded()
	return t.jobs.run(ctx, job)
}

// succeeded reports whether every executor has run, and none has failed.
func (t *task) succeeded() bool {
	return t.upload != nil || !t.failed && len(t.Executors) == len(t.task.Executors)
}

// uploadJob is for a task whose plan has one Pod, when that has not uploaded.
func (t *task) uploadJob() payload.Job {
	return plan.UploadJob(&t.plan.Jobs[0].Object) //workflowcheck:ignore It copies maps, in any order.
}

// close ends the workflow in the way that the web UI shows for the task's state.
func (t *task) close(ctx workflow.Context) (api.Status, error) {
	durable.DropWakes(ctx)
	t.Released = true
	switch t.State {
	case tes.Complete:
		return t.Status, nil
	case tes.Canceling, tes.Canceled:
		t.EndTime = workflow.Now(ctx)
		t.setState(ctx, tes.Canceled)
		return api.Status{}, temporal.NewCanceledError(t.Status)
	default:
		return api.Status{}, temporal.NewNonRetryableApplicationError(t.Reason, string(t.State), nil, t.Status)
	}
}
