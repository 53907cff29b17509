// Package durable is how a workflow calls an activity, waits, says what it waits for, and undoes its steps.
package durable

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
)

// OnQueue returns the context for one short activity, named by summary in the web
// UI. Its retries are few, so that a lasting fault comes back to the workflow
// and shows as a wait. Cancellation waits for it, so no undo races its step.
func OnQueue(ctx workflow.Context, queue, summary string) workflow.Context {
	return workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		TaskQueue:              queue,
		Summary:                summary,
		ScheduleToStartTimeout: time.Minute,
		StartToCloseTimeout:    25 * time.Second,
		WaitForCancellation:    true,
		RetryPolicy:            &temporal.RetryPolicy{InitialInterval: 500 * time.Millisecond, MaximumAttempts: 5},
	})
}

// Call runs an activity that has a result, and checks its types at compile time.
func Call[In, Out any](ctx workflow.Context, activity func(context.Context, In) (Out, error), in In) (Out, error) {
	var out Out
	err := workflow.ExecuteActivity(ctx, activity, in).Get(ctx, &out)
	return out, err
}

// Do is Call for an activity with no result.
func Do[In any](ctx workflow.Context, activity func(context.Context, In) error, in In) error {
	return workflow.ExecuteActivity(ctx, activity, in).Get(ctx, nil)
}

// CallUntilDone is Call, repeated through every wait.
func CallUntilDone[In, Out any](ctx workflow.Context, w *Waiter, activity func(context.Context, In) (Out, error), in In) (out Out, err error) {
	err = w.Retry(ctx, func() (err error) {
		out, err = Call(ctx, activity, in)
		return err
	})
	return out, err
}

// DoUntilDone is Do, repeated through every wait.
func DoUntilDone[In any](ctx workflow.Context, w *Waiter, activity func(context.Context, In) error, in In) error {
	return w.Retry(ctx, func() error { return Do(ctx, activity, in) })
}

// NotTaken reports whether no worker took an activity.
func NotTaken(err error) bool {
	timeout, ok := errors.AsType[*temporal.TimeoutError](err)
	return ok && timeout.TimeoutType() == enums.TIMEOUT_TYPE_SCHEDULE_TO_START
}

// InCluster is OnQueue for the cluster pool, with a formatted summary.
func InCluster(ctx workflow.Context, format string, args ...any) workflow.Context {
	return OnQueue(ctx, api.PoolCluster.Queue(), fmt.Sprintf(format, args...))
}
