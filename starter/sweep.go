package starter

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/stowage-dev/stowage/api"
)

// sweepTimeout keeps a sweep that found no worker from running long after it was asked for.
const sweepTimeout = 30 * time.Minute

// Sweep finds what ended tasks have left behind and, unless dryRun is set,
// releases it. The same sweep also runs on a schedule.
func (c *Client) Sweep(ctx context.Context, dryRun bool) (api.SweepReport, error) {
	report, err := call[api.SweepReport](ctx, c, api.WorkflowSweep, "sweep/"+rand.Text(), sweepTimeout, api.SweepRequest{DryRun: dryRun})
	if err != nil {
		return api.SweepReport{}, fmt.Errorf("sweep: %w", err)
	}
	return report, nil
}

// call runs a workflow to its end, and returns its result. Its ID should hold a
// slash, as no task's can. A timeout of zero is no limit.
func call[T any](ctx context.Context, c *Client, workflow, id string, timeout time.Duration, argument any) (result T, err error) {
	options := client.StartWorkflowOptions{ID: id, TaskQueue: api.PoolControl.Queue(), WorkflowExecutionTimeout: timeout}
	execution, err := c.temporal.ExecuteWorkflow(ctx, options, workflow, argument)
	if err == nil {
		err = execution.Get(ctx, &result)
	}
	return result, classify(ctx, err)
}
