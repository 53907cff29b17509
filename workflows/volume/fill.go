package volume

import (
	"errors"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/workflows/internal/durable"
)

// A node gives a volume up within moments of its last Pod's end.
const detachTries, detachPause = 30, 2 * time.Second

// fill fetches a new volume's content, and deletes the volume if that fails. The undo
// of a creation would not: it leaves a volume that a Pod has used, as the one that filled it has.
func (o *operation) fill(ctx workflow.Context, j *durable.Journal) error {
	err := runFill(ctx, j, o.volumeRequest)
	if err == nil {
		return nil
	}
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	discard := newOperation(o.record.Ref, payload.VolumeOperation{})
	discard.strict = true
	for try := 1; ; try++ {
		refusal := discard.finish(ctx, &durable.Waiter{Journal: j, Undoing: true}, nil, payload.MarkVolume)
		switch {
		case refusal == nil:
			discard.finishRegardless(ctx, j, payload.AwaitVolume)
			return err
		case try == detachTries:
			return api.Permanentf("%v; the volume may be half filled, and is not deleted: %v", err, refusal)
		}
		_ = durable.Sleep(ctx, detachPause, "wait for the volume to be detached") // Nothing cancels this context.
	}
}

// runFill returns once the task's Pod is gone, however that ends.
func runFill(ctx workflow.Context, j *durable.Journal, request api.VolumeRequest) error {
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
