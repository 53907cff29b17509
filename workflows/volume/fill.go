package volume

import (
	"errors"
	"strings"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/workflows/internal/durable"
)

// fill runs the task that fetches a new volume's content. However that ends, its Pod is gone when fill returns.
func fill(ctx workflow.Context, j *durable.Journal, request api.VolumeRequest) error {
	run := strings.ReplaceAll(workflow.GetInfo(ctx).WorkflowExecution.RunID, "-", "")
	id := "fill-" + run[max(0, len(run)-16):]
	submission := api.Submission{
		Task:      tes.Task{Name: "fill the volume " + request.Ref.String(), Resources: tes.Resources{BackendParameters: map[string]string{string(tes.StorageProfile): request.Profile}}},
		Operation: &api.Operation{Kind: api.FillVolume, URLs: []string{request.From}, Namespace: request.Ref.Namespace, Claim: request.Spec.Claim.Name},
	}
	j.ShowWait(ctx, "the task "+id+" fills the volume")
	defer j.ShowWait(ctx, "")
	err := workflow.ExecuteChildWorkflow(workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID: id, WaitForCancellation: true, ParentClosePolicy: enums.PARENT_CLOSE_POLICY_REQUEST_CANCEL,
	}), api.WorkflowTask, submission).Get(ctx, nil)
	if failed, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		return api.Permanentf("the task %s could not fill the volume: %s", id, failed.Message())
	}
	if err != nil && ctx.Err() == nil {
		return api.Permanentf("the task %s was stopped before it had filled the volume", id)
	}
	return err
}
