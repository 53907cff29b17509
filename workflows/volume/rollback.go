package volume

import (
	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/payload"
)

// RollBackVolume asks for a volume to be returned to a snapshot. It can be canceled until
// BeginRollback, after which the driver sees it through.
func RollBackVolume(ctx workflow.Context, request api.RollbackRequest) (api.RollbackLoss, error) {
	o := newOperation(request.Volume, payload.VolumeOperation{
		Rollback: payload.Rollback{RollbackRequest: request, Workflow: workflow.GetInfo(ctx).WorkflowExecution.ID},
	})
	steps := []payload.VolumeStep{payload.CheckRollback, payload.InspectRollback}
	if !request.DryRun {
		steps = append(steps, payload.BeginRollback, payload.AwaitRollback)
	}
	err := o.request(ctx, steps, nil)
	return o.loss, err
}
