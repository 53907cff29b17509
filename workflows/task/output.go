package task

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/workflows/internal/durable"
)

const (
	// followerPause is longer than a follower goes without asking, even between two executors.
	followerPause = 15 * time.Minute
	readTimeout   = 20 * time.Second
	// maxFollowBytes leaves room below Temporal's limit of 50 MiB for the pages that are under way.
	maxFollowBytes = 30 << 20
)

// FollowOutput reads the log of a task's container for whoever follows that task, one update for each page. It is
// a workflow of its own so that following adds nothing to the task's history, and so that a client needs no access to Kubernetes.
func FollowOutput(ctx workflow.Context) error {
	lastRead := workflow.Now(ctx)
	err := workflow.SetUpdateHandler(ctx, api.UpdateReadOutput, func(ctx workflow.Context, request api.OutputRequest) (api.OutputPage, error) {
		lastRead = workflow.Now(ctx)
		page, err := readOutput(ctx, request, readTimeout)
		return page, durable.Unwrap(err)
	})
	done := workflow.GetSignalChannel(ctx, api.SignalDone)
	full := func() bool {
		info := workflow.GetInfo(ctx)
		return info.GetCurrentHistorySize() > maxFollowBytes || info.GetCurrentHistoryLength() > 10_000
	}
	for err == nil && done.Len() == 0 && !full() && workflow.Now(ctx).Sub(lastRead) < followerPause {
		_, err = workflow.AwaitWithOptions(ctx, workflow.AwaitOptions{
			Timeout: lastRead.Add(followerPause).Sub(workflow.Now(ctx)), TimerOptions: workflow.TimerOptions{Summary: "wait for a follower to ask for more"},
		}, func() bool { return done.Len() > 0 || full() })
	}
	if err == nil {
		err = workflow.Await(ctx, func() bool { return workflow.AllHandlersFinished(ctx) })
	}
	if !done.ReceiveAsync(nil) && err == nil && full() {
		return workflow.NewContinueAsNewError(ctx, api.WorkflowFollowOutput)
	}
	return err
}

// readOutput tries once, since output is asked for again or done without.
func readOutput(ctx workflow.Context, request api.OutputRequest, timeout time.Duration) (api.OutputPage, error) {
	ctx = workflow.WithRetryPolicy(durable.InCluster(ctx, "read the executor's output"), temporal.RetryPolicy{MaximumAttempts: 1})
	return durable.Call(workflow.WithScheduleToCloseTimeout(ctx, timeout), clusterPool.ReadExecutorOutput, request)
}

// keepUnfinished records the tails of an executor that was running when its task ended, before the release deletes its Pod.
func (t *task) keepUnfinished(ctx workflow.Context) {
	if t.running == nil || !t.plan.KeepsUnfinished {
		return
	}
	t.Unfinished = &api.ExecutorResult{ExitCode: api.NoExitCode, StartTime: t.Phases[len(t.Phases)-1].Start, EndTime: workflow.Now(ctx), Container: *t.running}
	if t.TailBytes > 0 {
		ctx, _ = workflow.NewDisconnectedContext(ctx)
		page, _ := readOutput(ctx, api.OutputRequest{Container: *t.running, TailBytes: t.TailBytes}, 5*time.Second)
		t.Unfinished.Stdout, t.Unfinished.Stderr = page.Stdout, page.Stderr
	}
}
