package task

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/payload"
)

// release removes the task's storage, or keeps it where its policy says so.
func (t *task) release(ctx workflow.Context) {
	outcome := t.outcome()
	request := payload.ReleaseRequest{
		Owner: t.jobs.owner, Known: &t.plan.Cleanup, Outcome: &outcome, TryWipe: true, SaveLogs: t.Logs != nil && !outcome.LogsSaved,
		Found: payload.Holdings{Snapshots: t.snapshots, Datasets: t.replacements, PersistentVolumes: t.replacements, Claims: t.replacements},
	}
	if retention := t.plan.Storage.Retention; retention.Keeps(t.State, outcome.Unsaved) {
		request.RetainUntil = workflow.Now(ctx).Add(retention.Expiry).Truncate(time.Second)
	}
	r := &release{journal: t.Journal, tally: t.jobs.tally, request: request, limits: t.plan.Limits, earlierWorkspaces: t.earlierWorkspaces, nodeFailed: t.nodeFailed}
	if t.State == tes.Canceling && t.plan.Limits.Cancel > 0 {
		workflow.Go(ctx, func(ctx workflow.Context) { t.boundCancellation(ctx, r) })
	}
	switch t.RetainedUntil = r.run(ctx).RetainedUntil; {
	case t.RetainedUntil.IsZero():
		t.Checkpoint = nil
	case outcome.Upload != nil:
		t.Note(ctx, "`stowage task rerun %s` uploads the outputs again, and runs no executor", t.id)
	}
}

// boundCancellation ends the task as CANCELED when its Pods are gone and its
// storage will not go, as on a dead node or while the archive is down. The release goes on.
func (t *task) boundCancellation(ctx workflow.Context, r *release) {
	if workflow.Await(ctx, func() bool { return r.stopped }) != nil {
		return
	}
	limit := workflow.AwaitOptions{Timeout: t.plan.Limits.Cancel, TimerOptions: workflow.TimerOptions{Summary: "wait for the release"}}
	if _, err := workflow.AwaitWithOptions(ctx, limit, func() bool { return t.Logs.Delayed() }); err != nil {
		return
	}
	t.Note(ctx, "the task has stopped; the release of its storage goes on")
	t.EndTime = workflow.Now(ctx)
	t.setState(ctx, tes.Canceled)
	t.Save(ctx)
}

// outcome says what the task's workspace holds, now that the task has ended.
func (t *task) outcome() api.Outcome {
	storage := t.plan.Storage
	workspace, _ := storage.WorkspaceVolume()
	outcome := api.Outcome{State: t.State, Owner: t.owner, Claim: t.jobs.progress.Claim(workspace.Claim), Checkpoint: t.Checkpoint}
	outcome.LogsSaved = t.Logs != nil && t.Logs.Progress != ""
	// A rerun of an upload has no workspace of its own, and a task that does not recover has no step that tidies.
	if len(t.task.Outputs) == 0 || t.upload != nil || !t.plan.Recovers {
		return outcome
	}
	ended := t.halted() || t.succeeded()
	// A Pod that runs every step may have begun its upload unseen.
	outcome.Untidy = t.uploaded == nil && (ended || len(t.plan.Jobs) == 1) || t.uploaded != nil && t.uploaded.Untidy
	if !ended {
		outcome.Unsaved = t.unchecked
		return outcome
	}
	outcome.Unsaved = t.State == tes.SystemError || t.failed && (t.uploaded == nil || t.uploaded.HeldBack || t.uploaded.Error != "")
	if outcome.Unsaved && t.succeeded() && t.uncopied == nil {
		outcome.Checkpoint = nil
		outcome.Upload = &api.PendingUpload{TaskID: t.id, Namespace: storage.Namespace, Claim: outcome.Claim, Dir: storage.Dir, Attempt: t.jobs.progress.Attempt}
		for _, result := range t.Executors {
			result.Stdout, result.Stderr = tes.Excerpt{}, tes.Excerpt{}
			outcome.Upload.Executors = append(outcome.Upload.Executors, result)
		}
		outcome.Untidy = true // A rerun may leave files too, and cannot say so here.
	}
	return outcome
}
