package standin

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	saving "github.com/stowage-dev/stowage/internal/task/status"
)

const (
	// Unsaved is the name of a task that keeps no status in its history, as in version 1.
	Unsaved = "unsaved"

	signalStatus = "set-status"
)

// written holds an api.OutputPage of all that each api.Container has written.
var written sync.Map

// Eventually waits until check passes.
func Eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, time.Minute, 20*time.Millisecond)
}

// RunWorker serves a namespace until stop is called or the test ends.
func RunWorker(t *testing.T, namespace string) (stop func()) {
	t.Helper()
	w := newWorker(Connect(t, namespace).Client)
	require.NoError(t, w.Start())
	stop = sync.OnceFunc(w.Stop)
	t.Cleanup(stop)
	return stop
}

// SetStatus gives a task a status, and waits until the workflow has recorded
// it. A released status closes the workflow.
func (c *Connection) SetStatus(t *testing.T, id api.TaskID, status api.Status) {
	t.Helper()
	require.NoError(t, c.SignalWorkflow(t.Context(), string(id), "", signalStatus, status))
	Eventually(t, func(collect *assert.CollectT) {
		response, err := c.DescribeWorkflow(t.Context(), string(id), "")
		require.NoError(collect, err)
		require.Nil(collect, response.RawResponse.GetPendingWorkflowTask())
	})
}

// SetOutput sets all that a container has written so far.
func SetOutput(container api.Container, stdout, stderr string) {
	written.Store(container, api.OutputPage{
		Stdout: tes.Excerpt{Data: tes.Bytes(stdout)},
		Stderr: tes.Excerpt{Data: tes.Bytes(stderr)},
	})
}

func newWorker(temporal client.Client) worker.Worker {
	w := worker.New(temporal, api.PoolControl.Queue(), worker.Options{})
	w.RegisterWorkflowWithOptions(task, workflow.RegisterOptions{Name: api.WorkflowTask})
	w.RegisterWorkflowWithOptions(followOutput, workflow.RegisterOptions{Name: api.WorkflowFollowOutput})
	w.RegisterWorkflowWithOptions(sweep, workflow.RegisterOptions{Name: api.WorkflowSweep})
	return w
}

func task(ctx workflow.Context, submission api.Submission) (api.Status, error) {
	status := api.Status{State: tes.Queued}
	if err := workflow.SetQueryHandler(ctx, api.QueryStatus, func() (api.Status, error) { return status, nil }); err != nil {
		return status, err
	}
	changes := workflow.NewSelector(ctx)
	changes.AddReceive(workflow.GetSignalChannel(ctx, signalStatus), func(c workflow.ReceiveChannel, _ bool) {
		status = api.Status{}
		c.Receive(ctx, &status)
	})
	canceled, settle := workflow.NewFuture(ctx)
	workflow.Go(ctx, func(ctx workflow.Context) {
		ctx.Done().Receive(ctx, nil)
		settle.SetValue(nil)
	})
	changes.AddFuture(canceled, func(workflow.Future) {
		if !status.State.Final() {
			status.State, status.Live = tes.Canceling, nil
		}
	})
	var saved api.Status
	for !status.Released {
		if submission.Task.Name != Unsaved {
			change := saving.Diff(saved, saving.Snapshot(status))
			workflow.MutableSideEffect(ctx, saving.SideEffectID, func(workflow.Context) any { return change }, func(_, _ any) bool { return false })
			saved = saving.Snapshot(status)
		}
		changes.Select(ctx)
		state := temporal.NewSearchAttributeKeyKeyword(api.AttributeState).ValueSet(string(status.State))
		if err := workflow.UpsertTypedSearchAttributes(ctx, state); err != nil {
			return status, err
		}
	}
	switch status.State {
	case tes.Complete:
		return status, nil
	case tes.Canceled:
		return status, temporal.NewCanceledError(status)
	default:
		return status, temporal.NewNonRetryableApplicationError(status.Reason, string(status.State), nil, status)
	}
}

func followOutput(ctx workflow.Context) error {
	err := workflow.SetUpdateHandler(ctx, api.UpdateReadOutput, readOutput)
	workflow.GetSignalChannel(ctx, api.SignalDone).Receive(ctx, nil)
	return err
}

func readOutput(ctx workflow.Context, request api.OutputRequest) (page api.OutputPage, err error) {
	ctx = workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{StartToCloseTimeout: time.Minute})
	err = workflow.ExecuteLocalActivity(ctx, readPage, request).Get(ctx, &page)
	return page, err
}

func readPage(_ context.Context, request api.OutputRequest) (api.OutputPage, error) {
	stored, _ := written.Load(request.Container)
	all, _ := stored.(api.OutputPage)
	past := func(whole tes.Excerpt, offset int64) tes.Excerpt {
		return tes.Excerpt{Offset: offset, Data: whole.Data[min(offset, whole.End()):]}
	}
	return api.OutputPage{Stdout: past(all.Stdout, request.From.Stdout), Stderr: past(all.Stderr, request.From.Stderr)}, nil
}

func sweep(_ workflow.Context, request api.SweepRequest) (api.SweepReport, error) {
	orphan := api.Orphan{TaskID: "orphan", Outcome: api.SweepReleased}
	if request.DryRun {
		orphan.Outcome = api.SweepFound
	}
	return api.SweepReport{Orphans: []api.Orphan{orphan}}, nil
}
