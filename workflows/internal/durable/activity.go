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
	"github.com/stowage-dev/stowage/workflows/metric"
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
	return out, countRefusal(ctx, err)
}

// Do is Call for an activity with no result.
func Do[In any](ctx workflow.Context, activity func(context.Context, In) error, in In) error {
	return countRefusal(ctx, workflow.ExecuteActivity(ctx, activity, in).Get(ctx, nil))
}

func countRefusal(ctx workflow.Context, err error) error {
	if reason := api.ReasonOf(err); reason != "" {
		workflow.GetMetricsHandler(ctx).WithTags(map[string]string{"reason": string(reason)}).Counter(metric.Refusals).Inc(1)
	}
	return err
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
