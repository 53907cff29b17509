package volume

import (
	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/workflows/internal/durable"
)

// Move is Volume for a move. The volume's own driver stays free to attach it meanwhile.
func Move(ctx workflow.Context, ref v1alpha1.Ref) error {
	return drive(ctx, payload.SubjectMove, ref, cluster.PlanMove)
}

// MoveVolume asks for a move, and deletes its record however it ends. That cancels a move that has not switched its volume.
func MoveVolume(ctx workflow.Context, request api.MoveRequest) error {
	j, err := durable.NewJournal(ctx)
	if err != nil {
		return err
	}
	request.Maker = makerOf(ctx, request.Maker)
	o := newOperation(request.Ref, payload.VolumeOperation{})
	o.moveRequest = request
	err = o.finish(ctx, &durable.Waiter{Journal: j, Pace: durable.Attended}, nil, payload.RecordMove, payload.ConfirmMove, payload.AwaitMove)
	newOperation(request.Ref, payload.VolumeOperation{Maker: request.Maker}).finishRegardless(ctx, j, payload.MarkMove, payload.AwaitMove)
	durable.DropWakes(ctx)
	return err
}

// moveInCluster is inCluster for the steps of a move.
func (o *operation) moveInCluster(ctx workflow.Context, step payload.VolumeStep) (err error) {
	switch ref := o.record.Ref; step {
	case payload.RecordMove:
		o.moveRequest.Ref = ref
		o.record.Ref, err = durable.Call(ctx, cluster.RecordMove, o.moveRequest)
	case payload.ConfirmMove:
		err = durable.Do(ctx, cluster.ConfirmMove, ref)
	case payload.AwaitMove:
		err = durable.Do(workflow.WithWaitForCancellation(ctx, false), cluster.AwaitMove, payload.Goal{Record: ref, Gone: o.Deletes})
	case payload.MarkMove:
		o.record.Ref, err = durable.Call(ctx, cluster.DeleteMove, api.Deletion{Ref: ref, Maker: o.Maker})
	case payload.LockVolume:
		o.record, err = durable.Call(ctx, cluster.LockVolume, ref)
	case payload.PlaceMove:
		err = durable.Do(ctx, cluster.PlaceMove, payload.MovePlacing{Move: ref, SnapshotBytes: o.Bytes, Patient: o.Patient})
	case payload.CloseVolume:
		err = durable.Do(ctx, cluster.CloseVolume, ref)
	case payload.SwitchVolume:
		err = durable.Do(ctx, cluster.SwitchVolume, ref)
	case payload.FinishMove:
		err = durable.Do(ctx, cluster.FinishMove, ref)
	case payload.AbandonMove:
		err = durable.Do(ctx, cluster.AbandonMove, ref)
	case payload.ForgetMove:
		err = durable.Do(ctx, cluster.ForgetMove, ref)
	default:
		err = api.Permanentf("this release does not know the step %q", step)
	}
	return err
}

// targetSteps are the steps on a host that a move's target takes.
var targetSteps = []payload.VolumeStep{payload.CopyVolume, payload.ServeCopy, payload.DiscardCopy}

// moveOnHost is onHost for the steps of a move.
func (o *operation) moveOnHost(ctx workflow.Context, step payload.VolumeStep) (err error) {
	switch ref := o.record.Ref; step {
	case payload.MeasureVolume:
		o.Bytes, err = durable.Call(ctx, agent.MeasureVolume, ref)
	case payload.OfferVolume:
		err = durable.Do(ctx, agent.OfferVolume, ref)
	case payload.WithdrawOffer:
		err = durable.Do(ctx, agent.WithdrawOffer, ref)
	case payload.RetireSource:
		err = durable.Do(ctx, agent.RetireSource, ref)
	case payload.CopyVolume:
		err = durable.Do(workflow.WithStartToCloseTimeout(ctx, transferTimeout), agent.CopyVolume, ref)
	case payload.ServeCopy:
		err = durable.Do(ctx, agent.ServeCopy, ref)
	case payload.DiscardCopy:
		err = durable.Do(ctx, agent.DiscardCopy, ref)
	default:
		err = api.Permanentf("the step %q does not run on a storage host", step)
	}
	return err
}
