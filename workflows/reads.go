package workflows

import (
	"encoding/json"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
)

// ReadOutput fetches a page of a running executor's output. It is a workflow of
// its own so that following a task adds nothing to the task's history, and so
// that a client needs no access to Kubernetes.
func ReadOutput(ctx workflow.Context, request api.OutputRequest) (api.OutputPage, error) {
	return call(inCluster(ctx, "read the executor's output"), clusterPool.ReadExecutorOutput, request)
}

// ShowConfig returns the configuration report of the worker that runs it.
func ShowConfig(ctx workflow.Context) (json.RawMessage, error) {
	ctx = workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{ScheduleToCloseTimeout: 5 * time.Second})
	var report json.RawMessage
	err := workflow.ExecuteLocalActivity(ctx, planner.ReportConfig).Get(ctx, &report)
	return report, err
}
