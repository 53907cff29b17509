package task

import (
	"fmt"
	"strings"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/clip"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/workflows/internal/durable"
	"github.com/stowage-dev/stowage/workflows/metric"
)

// maxReasonBytes keeps a status within one payload.
const maxReasonBytes = 16 << 10

// taskRecord turns what a task's steps do into its state and its log.
type taskRecord struct {
	*durable.Journal
	task tes.Task
	// archived and operation are those of the submission.
	archived  *api.ArchivedInputs
	operation *api.Operation
	// failed is set once an executor has failed without ignore_error.
	failed bool
	// grown counts the amounts of moreMemory that have been tried, and outgrown is set when the next is due.
	moreMemory []resource.Quantity
	grown      int
	outgrown   bool
	// replayed counts the executors whose results a rerun takes from the task before.
	replayed int
	// digests holds, by executor, that of the image which started last.
	digests map[int]string
	// reached is the latest state, which may not have been set yet.
	reached tes.State
	// uncopied is set once an executor's outputs could not all be copied out of its container.
	uncopied error
	// uploaded and recovered are the results of the upload and of the latest recovery.
	uploaded  *payload.StepResult
	recovered payload.StepResult
	// uploadDeferred is set when a Pod that runs every step has left out the upload.
	uploadDeferred bool
	cache          protocol.CacheUsage
	// running is the container of an executor that has begun, and has neither ended nor been lost.
	running *api.Container
	// restarts counts the times that steps had to start again. cutShort is set if an executor may have printed what Executors lacks.
	restarts      int
	cutShort      bool
	stagingFailed bool
	// nodeFailed is set from the loss of a node until a step next ends.
	nodeFailed bool
	// logsSaved is set when the latest step has left no log unarchived.
	logsSaved bool
	// lastStep is when the step before the current one ended.
	lastStep time.Time
}

func newTaskRecord(ctx workflow.Context, submission api.Submission) (*taskRecord, error) {
	j, err := durable.NewJournal(ctx)
	r := &taskRecord{Journal: j, task: submission.Task, archived: submission.Archived, operation: submission.Operation, digests: map[int]string{}, lastStep: workflow.Now(ctx)}
	// The client sets the search attribute, so this state costs no event.
	r.State, r.StartTime = tes.Queued, workflow.Now(ctx)
	r.countState(ctx)
	for _, warning := range submission.Warnings {
		r.Note(ctx, "%s", warning)
	}
	return r, err
}

func (r *taskRecord) setState(ctx workflow.Context, state tes.State) {
	if r.reached = state; r.State == state {
		return
	}
	r.State = state
	r.countState(ctx)
	if err := workflow.UpsertTypedSearchAttributes(ctx, temporal.NewSearchAttributeKeyKeyword(api.AttributeState).ValueSet(string(state))); err != nil {
		workflow.GetLogger(ctx).Warn("cannot index the task's state", "error", err)
	}
}

// advance sets a state once the workflow next has to wait, unless another has
// been set by then. A short task thus spends no events on states that no one could see.
func (r *taskRecord) advance(ctx workflow.Context, state tes.State) {
	r.reached = state
	workflow.Go(ctx, func(ctx workflow.Context) {
		if r.reached == state {
			r.setState(ctx, state)
		}
	})
}

func (r *taskRecord) countState(ctx workflow.Context) {
	workflow.GetMetricsHandler(ctx).WithTags(map[string]string{"state": string(r.State)}).Counter(metric.TaskStates).Inc(1)
	workflow.GetLogger(ctx).Info("task is " + string(r.State))
	r.Publish(ctx)
}

// staging is the state of a task that fetches its inputs. One that does so again stays RUNNING.
func (r *taskRecord) staging() tes.State {
	if r.reached == tes.Running {
		return tes.Running
	}
	return tes.Initializing
}

// halted reports whether the remaining executors are skipped.
func (r *taskRecord) halted() bool { return r.failed || r.outgrown || r.uncopied != nil }

func (r *taskRecord) stepStarted(ctx workflow.Context, s payload.Step, container api.Container) {
	r.beginPhase(ctx, s)
	switch s.Kind {
	case payload.StepStage:
		r.setState(ctx, r.staging())
	case payload.StepExecutor:
		r.Live, r.running, r.logsSaved = &container, &container, false
		r.setState(ctx, tes.Running)
	default:
	}
}

func (r *taskRecord) stepEnded(ctx workflow.Context, s payload.Step, result payload.StepResult) error {
	if r.nodeFailed = false; s.Kind != payload.StepRecover {
		r.running, r.logsSaved = nil, result.LogsSaved || r.logsSaved && s.Kind == payload.StepUpload
	}
	if s.Kind == payload.StepExecutor && r.halted() {
		r.dropPhase()
		return nil // It was skipped, whether or not its report says so.
	}
	if result.Deferred {
		r.dropPhase()
		r.uploadDeferred = true
		return nil
	}
	if result.Skipped {
		result.Error = "it was skipped, though no executor before it failed"
	}
	r.endPhase(ctx, s, result)
	name, now := describe(s), workflow.Now(ctx)
	workflow.GetMetricsHandler(ctx).WithTags(map[string]string{"step": string(s.Kind)}).Timer(metric.StepTime).Record(now.Sub(r.lastStep))
	r.lastStep = now
	for _, note := range result.Notes {
		r.Note(ctx, "%s: %s", name, note)
	}
	r.Outputs = append(r.Outputs, result.Outputs...)
	for _, entry := range result.Entries {
		r.CacheEntries = append(r.CacheEntries, api.CacheEntry(entry))
	}
	if s.Kind == payload.StepUpload {
		r.uploaded = &result
	}
	if result.Error != "" {
		r.stagingFailed = s.Kind == payload.StepStage
		if s.Kind == payload.StepExecutor && !result.Skipped {
			result.ExitCode = api.NoExitCode
			r.Unfinished, r.cutShort = &result.ExecutorResult, true
		}
		return api.Permanentf("%s failed: %s", name, result.Error)
	}
	switch s.Kind {
	case payload.StepStage:
		if r.operation == nil {
			r.Note(ctx, "the workspace is ready, with %s", count(ptr.Deref(r.archived, api.ArchivedInputs{Count: len(r.task.Inputs)}).Count, "input"))
		}
		r.noteCache(ctx, result.Cache)
		r.advance(ctx, r.staging())
	case payload.StepExecutor:
		r.executorEnded(ctx, s.Executor, result)
	case payload.StepRecover:
		r.noteRecovery(ctx, result)
	default:
		if len(r.task.Outputs) > 0 {
			r.Note(ctx, "the upload is done")
		}
	}
	return nil
}

// noteCache counts a staging once, though a Pod that starts again repeats its report.
func (r *taskRecord) noteCache(ctx workflow.Context, usage *protocol.CacheUsage) {
	if usage == nil || *usage == r.cache && r.CachedBytes != nil {
		return
	}
	r.cache, r.CachedBytes = *usage, &usage.HitBytes
	count := func(result string, files, bytes int64) {
		metrics := workflow.GetMetricsHandler(ctx).WithTags(map[string]string{"result": result})
		metrics.Counter(metric.CacheFiles).Inc(files)
		metrics.Counter(metric.CacheBytes).Inc(bytes)
	}
	count("hit", usage.Hits, usage.HitBytes)
	count("miss", usage.Misses, usage.MissBytes)
}

func (r *taskRecord) executorEnded(ctx workflow.Context, index int, result payload.StepResult) {
	if result.OutOfMemory && r.grown < len(r.moreMemory) && index >= r.replayed {
		r.outgrown, r.cutShort = true, true
		r.Note(ctx, "executor %d ran out of memory (OOMKilled)", index)
		r.advance(ctx, tes.Running)
		return
	}
	if index >= r.replayed {
		result.ImageDigest = r.digests[index]
	}
	r.Executors = append(r.Executors, result.ExecutorResult)
	message := fmt.Sprintf("executor %d exited with code %d", index, result.ExitCode)
	switch {
	case result.OutOfMemory && r.grown > 0:
		message += ": it ran out of memory (OOMKilled); raise backend_parameters.max_ram_gb"
	case result.OutOfMemory:
		message += ": it ran out of memory (OOMKilled); raise resources.ram_gb"
	case result.TimedOut > 0:
		message += fmt.Sprintf(": it was stopped at its timeout of %s", result.TimedOut)
	}
	switch {
	case result.ExitCode == 0:
	case r.task.Executors[index].IgnoreError:
		message += ", which ignore_error allows"
	default:
		r.failed, r.Reason = true, message
	}
	r.Note(ctx, "%s", message)
	if result.Uncopied != "" {
		r.uncopied = api.Permanentf("executor %d: %s", index, result.Uncopied)
	}
	r.advance(ctx, tes.Running)
	r.Publish(ctx)
}

// conclude sets the state that the error of the task's run calls for. An
// executor's failure stands even if the upload after it fails too.
func (r *taskRecord) conclude(ctx workflow.Context, err error) {
	r.Live = nil
	r.ShowWait(ctx, "")
	if temporal.IsCanceledError(err) {
		r.Note(ctx, "the task was canceled")
		r.Reason = ""
		r.setState(ctx, tes.Canceling)
		return
	}
	if err != nil {
		for line := range strings.Lines(err.Error()) {
			r.Note(ctx, "%s", strings.TrimSpace(line))
		}
	}
	r.EndTime = workflow.Now(ctx)
	switch {
	case r.failed:
		r.setState(ctx, tes.ExecutorError)
	case err != nil:
		r.Reason = clip.To(err.Error(), maxReasonBytes)
		r.setState(ctx, tes.SystemError)
	default:
		r.setState(ctx, tes.Complete)
	}
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
