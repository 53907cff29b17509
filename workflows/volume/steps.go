package volume

import (
	"go.temporal.io/sdk/workflow"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/stowage-dev/stowage/activities/host"
	volumes "github.com/stowage-dev/stowage/activities/volume"
	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/workflows/internal/durable"
)

// These are nil. Their methods serve only to name activities, with types.
var (
	cluster *volumes.Activities
	agent   *host.Activities
)

// inCluster runs a step's activity in the cluster pool.
func (o *operation) inCluster(ctx workflow.Context, step payload.VolumeStep) (err error) {
	ref, subject := o.record.Ref, o.Subject.Name
	deletion := api.Deletion{Ref: ref, Maker: o.Maker, Strict: o.strict}
	growth := api.Growth{Volume: ref, Bytes: o.Bytes, Patient: o.Patient}
	change := api.Modification{Volume: ref, AttributesClass: o.AttributesClass, Compression: o.compression}
	goal := payload.Goal{Record: ref, Bytes: o.Bytes, Gone: o.Deletes}
	o.volumeRequest.Ref, o.snapshotRequest.Ref, o.found.Volume, o.Rollback.Volume = ref, ref, ref, ref
	switch step {
	case payload.RecordVolume:
		o.record.Ref, err = durable.Call(ctx, cluster.RecordVolume, o.volumeRequest)
	case payload.RecordClaim:
		err = durable.Do(ctx, cluster.RecordClaim, o.Subject)
	case payload.ConfirmVolume:
		err = durable.Do(ctx, cluster.ConfirmVolume, ref)
	case payload.LocateImport:
		o.found, err = durable.Call(ctx, cluster.LocateImport, o.volumeRequest.Spec)
		o.record.Owner = o.found.Placement.Owner
	case payload.PlaceImport:
		err = durable.Do(ctx, cluster.PlaceImport, o.found)
	case payload.PlaceVolume:
		o.record, err = durable.Call(ctx, cluster.PlaceVolume, payload.Placing{Volume: ref, Patient: o.Patient})
	case payload.PublishVolume:
		o.volume, err = durable.Call(ctx, cluster.PublishVolume, ref)
	case payload.AwaitVolume:
		o.volume, err = durable.Call(workflow.WithWaitForCancellation(ctx, false), cluster.AwaitVolume, goal)
	case payload.ReclaimVolume:
		err = durable.Do(ctx, cluster.ReclaimVolume, subject)
	case payload.MarkVolume:
		o.record, err = durable.Call(ctx, cluster.CondemnVolume, deletion)
	case payload.LeaveVolume:
		err = durable.Do(ctx, cluster.LeaveVolume, ref)
	case payload.VacateVolume:
		err = durable.Do(ctx, cluster.VacateVolume, ref)
	case payload.ForgetVolume:
		err = durable.Do(ctx, cluster.ForgetVolume, ref)

	case payload.GrantGrowth:
		o.record, err = durable.Call(ctx, cluster.GrantGrowth, growth)
	case payload.RaiseClaim:
		err = durable.Do(ctx, cluster.RaiseClaim, growth)
	case payload.RevokeGrowth:
		err = durable.Do(ctx, cluster.RevokeGrowth, growth)
	case payload.PublishCapacity:
		err = durable.Do(ctx, cluster.PublishCapacity, ref)
	case payload.RecordAttributes:
		o.record, err = durable.Call(ctx, cluster.RecordAttributes, change)
	case payload.PublishAttributes:
		err = durable.Do(ctx, cluster.PublishAttributes, change)
	case payload.GrantAttachment:
		o.record, err = durable.Call(ctx, cluster.GrantAttachment, subject)
	case payload.ConfirmAttachment:
		err = durable.Do(ctx, cluster.ConfirmAttachment, subject)
	case payload.RevokeAttachment:
		o.record, err = durable.Call(ctx, cluster.RevokeAttachment, subject)
	case payload.SyncGrants:
		err = durable.Do(ctx, cluster.SyncGrants, ref)
	case payload.ForgetAttachment:
		err = durable.Do(ctx, cluster.ForgetAttachment, subject)
	case payload.ClearStall:
		err = durable.Do(ctx, cluster.ShowStall, payload.Stall{Kind: o.Kind, Ref: ref})

	case payload.RecordContent:
		err = durable.Do(ctx, cluster.RecordContent, payload.ContentRequest{Content: o.Subject, Retained: o.snapshotRequest.Spec})
	case payload.PublishContent:
		err = durable.Do(ctx, cluster.PublishContent, o.Subject)
	case payload.ReleaseContent:
		err = durable.Do(ctx, cluster.ReleaseContent, o.Subject)

	case payload.CheckRollback:
		o.record, err = durable.Call(ctx, cluster.CheckRollback, o.Rollback)
	case payload.BeginRollback:
		err = durable.Do(ctx, cluster.BeginRollback, o.Rollback)
	case payload.FinishRollback:
		err = durable.Do(ctx, cluster.FinishRollback, ref)
	case payload.AwaitRollback:
		err = durable.Do(workflow.WithWaitForCancellation(ctx, false), cluster.AwaitRollback, o.Rollback)

	case payload.RecordSnapshot:
		o.record.Ref, err = durable.Call(ctx, cluster.RecordSnapshot, o.snapshotRequest)
	case payload.ConfirmSnapshot:
		err = durable.Do(ctx, cluster.ConfirmSnapshot, ref)
	case payload.PinSnapshot:
		o.record, err = durable.Call(ctx, cluster.PinSnapshot, ref)
	case payload.AwaitSnapshot:
		o.snapshot, err = durable.Call(workflow.WithWaitForCancellation(ctx, false), cluster.AwaitSnapshot, goal)
	case payload.MarkSnapshot:
		o.record, err = durable.Call(ctx, cluster.CondemnSnapshot, deletion)
	case payload.ForgetSnapshot:
		err = durable.Do(ctx, cluster.ForgetSnapshot, ref)
	default:
		err = o.backupInCluster(ctx, step)
	}
	return err
}

// hostSteps are the steps that onHost runs.
var hostSteps = []payload.VolumeStep{
	payload.InspectImport, payload.ServeVolume, payload.AdmitNodes, payload.SyncVolume, payload.DestroyVolume, payload.TakeSnapshot, payload.DestroySnapshot,
	payload.UnexportVolume, payload.FollowVolume, payload.AssignDataset, payload.UnassignDataset, payload.AdoptVolume, payload.AdoptSnapshot,
	payload.SendBackup, payload.ReleaseBackup, payload.ReceiveVolume, payload.DiscardReceived,
	payload.InspectRollback, payload.RollBackDataset,
	payload.MeasureVolume, payload.OfferVolume, payload.WithdrawOffer, payload.RetireSource, payload.CopyVolume, payload.ServeCopy, payload.DiscardCopy,
}

// onHost runs a step's activity in the storage owner's agent.
func (o *operation) onHost(ctx workflow.Context, step payload.VolumeStep) (err error) {
	adoption := payload.Adoption{Record: o.record.Ref, ID: o.retained.ID, PoolGUID: o.retained.PoolGUID, Previous: o.retained.Record}
	switch ref := o.record.Ref; step {
	case payload.InspectImport:
		var bytes int64
		bytes, err = durable.Call(ctx, agent.InspectImport, o.found)
		o.volumeRequest.Spec.Size = *resource.NewQuantity(bytes, resource.BinarySI)
	case payload.ServeVolume:
		err = durable.Do(ctx, agent.ServeVolume, ref)
	case payload.AdmitNodes:
		err = durable.Do(ctx, agent.AdmitNodes, ref)
	case payload.SyncVolume:
		err = durable.Do(ctx, agent.SyncVolume, ref)
	case payload.InspectRollback:
		o.Rollback.Volume = ref
		o.loss, err = durable.Call(ctx, agent.InspectRollback, o.Rollback)
	case payload.RollBackDataset:
		err = durable.Do(ctx, agent.RollBackDataset, ref)
	case payload.DestroyVolume:
		err = durable.Do(ctx, agent.DestroyVolume, ref)
	case payload.TakeSnapshot:
		o.snapshot, err = durable.Call(ctx, agent.TakeSnapshot, ref)
	case payload.DestroySnapshot, payload.FollowVolume:
		err = durable.Do(ctx, agent.DestroySnapshot, ref)
	case payload.UnexportVolume:
		err = durable.Do(ctx, agent.UnexportVolume, ref)
	case payload.AssignDataset:
		err = durable.Do(ctx, agent.AssignDataset, adoption)
	case payload.UnassignDataset:
		err = durable.Do(ctx, agent.UnassignDataset, adoption)
	case payload.AdoptVolume:
		err = durable.Do(ctx, agent.AdoptVolume, adoption)
	case payload.AdoptSnapshot:
		err = durable.Do(ctx, agent.AdoptSnapshot, adoption)
	default:
		err = o.backupOnHost(ctx, step)
	}
	return err
}
