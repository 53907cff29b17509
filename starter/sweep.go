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
	var report api.SweepReport
	err := c.call(ctx, api.WorkflowSweep, api.SweepRequest{DryRun: dryRun}, &report, client.StartWorkflowOptions{
		ID:                       "sweep/" + rand.Text(),
		WorkflowExecutionTimeout: sweepTimeout,
	})
	if err != nil {
		return api.SweepReport{}, fmt.Errorf("sweep: %w", err)
	}
	return report, nil
}

// call runs a workflow to its end. Its ID should hold a slash, as no task's can.
func (c *Client) call(ctx context.Context, workflow string, argument, result any, options client.StartWorkflowOptions) error {
	options.TaskQueue = api.PoolControl.Queue()
	execution, err := c.temporal.ExecuteWorkflow(ctx, options, workflow, argument)
	if err == nil {
		err = execution.Get(ctx, result)
	}
	if err != nil {
		return classify(ctx, err)
	}
	return nil
}
