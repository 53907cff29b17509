package task

import (
	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/workflows/internal/durable"
)

// ReadOutput fetches a page of a running executor's output. It is a workflow of
// its own so that following a task adds nothing to the task's history, and so
// that a client needs no access to Kubernetes.
func ReadOutput(ctx workflow.Context, request api.OutputRequest) (api.OutputPage, error) {
	return durable.Call(durable.InCluster(ctx, "read the executor's output"), clusterPool.ReadExecutorOutput, request)
}
