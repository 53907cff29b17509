package workflows

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"
)

// step returns the context for one short activity, named by summary in the web
// UI. Its retries are few, so that a lasting fault comes back to the workflow
// and shows as a wait. Cancellation waits for it, so no undo races its step.
func step(ctx workflow.Context, queue, summary string) workflow.Context {
	return workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		TaskQueue:              queue,
		Summary:                summary,
		ScheduleToStartTimeout: time.Minute,
		StartToCloseTimeout:    25 * time.Second,
		WaitForCancellation:    true,
		RetryPolicy:            &temporal.RetryPolicy{InitialInterval: 500 * time.Millisecond, MaximumAttempts: 5},
	})
}

// call runs an activity that has a result, and checks its types at compile time.
func call[In, Out any](ctx workflow.Context, activity func(context.Context, In) (Out, error), in In) (Out, error) {
	var out Out
	err := workflow.ExecuteActivity(ctx, activity, in).Get(ctx, &out)
	return out, err
}

// do is call for an activity with no result.
func do[In any](ctx workflow.Context, activity func(context.Context, In) error, in In) error {
	return workflow.ExecuteActivity(ctx, activity, in).Get(ctx, nil)
}

// until is call, repeated through every wait.
func until[In, Out any](ctx workflow.Context, w *waiter, activity func(context.Context, In) (Out, error), in In) (out Out, err error) {
	err = w.insist(ctx, func() (err error) {
		out, err = call(ctx, activity, in)
		return err
	})
	return out, err
}

// untilDone is do, repeated through every wait.
func untilDone[In any](ctx workflow.Context, w *waiter, activity func(context.Context, In) error, in In) error {
	return w.insist(ctx, func() error { return do(ctx, activity, in) })
}

// unattended reports whether no worker took an activity.
func unattended(err error) bool {
	timeout, ok := errors.AsType[*temporal.TimeoutError](err)
	return ok && timeout.TimeoutType() == enums.TIMEOUT_TYPE_SCHEDULE_TO_START
}
