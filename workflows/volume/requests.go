package volume

import (
	"cmp"

	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/workflows/internal/durable"
)

// CreateVolume asks for an empty volume, a clone, a restored snapshot or backup, or an adoption. If it
// fails or is canceled, it leaves nothing but the dataset that it was to adopt.
func CreateVolume(ctx workflow.Context, request api.VolumeRequest) (*v1alpha1.Volume, error) {
	if request.From != "" && (request.Spec.Claim == nil || request.Spec.Raw || request.Adopt != "" || request.Ref.UID != "") {
		return nil, api.Permanentf("only a new volume with a filesystem and a claim can be filled from a URL")
	}
	if request.Adopt != "" {
		return createVolume(ctx, request, payload.FindDataset, payload.RecordVolume, payload.AssignDataset, payload.ConfirmVolume, payload.AwaitVolume)
	}
	if request.Spec.Backup != "" {
		return createVolume(ctx, request, payload.FindBackup, payload.RecordVolume, payload.GrantRestore, payload.ConfirmVolume, payload.AwaitVolume)
	}
	return createVolume(ctx, request, payload.RecordVolume, payload.ConfirmVolume, payload.AwaitVolume)
}

// ImportVolume asks for an existing dataset to be given a record, an export, a PV
// and a claim. Neither it nor its undo changes the dataset.
func ImportVolume(ctx workflow.Context, request api.VolumeRequest) (*v1alpha1.Volume, error) {
	request.From = "" // An import is never changed.
	return createVolume(ctx, request, payload.LocateImport, payload.InspectImport, payload.RecordVolume, payload.PlaceImport, payload.AwaitVolume)
}

func createVolume(ctx workflow.Context, request api.VolumeRequest, steps ...payload.VolumeStep) (*v1alpha1.Volume, error) {
	request.Maker = makerOf(ctx, request.Maker)
	o := newOperation(request.Ref, payload.VolumeOperation{Query: payload.DatasetQuery{ID: request.Adopt, Required: true}})
	o.volumeRequest = request
	err := o.request(ctx, steps, undoCreation(request.Ref, request.Maker, payload.MarkVolume, payload.AwaitVolume))
	return o.volume, err
}

// CreateSnapshot is CreateVolume for a snapshot.
func CreateSnapshot(ctx workflow.Context, request api.SnapshotRequest) (*v1alpha1.Snapshot, error) {
	request.Maker = makerOf(ctx, request.Maker)
	o := newOperation(request.Ref, payload.VolumeOperation{Query: payload.DatasetQuery{ID: request.Adopt, Snapshot: true, Required: true}})
	o.snapshotRequest = request
	steps := []payload.VolumeStep{payload.RecordSnapshot, payload.ConfirmSnapshot, payload.AwaitSnapshot}
	if request.Adopt != "" {
		steps = []payload.VolumeStep{payload.FindDataset, payload.RecordSnapshot, payload.AssignDataset, payload.ConfirmSnapshot, payload.AwaitSnapshot}
	}
	err := o.request(ctx, steps, undoCreation(request.Ref, request.Maker, payload.MarkSnapshot, payload.AwaitSnapshot))
	return o.snapshot, err
}

// undoCreation deletes by name what was made for maker: a create that timed out may
// still have happened. A record that the request named by its UID is never deleted.
func undoCreation(ref v1alpha1.Ref, maker string, steps ...payload.VolumeStep) *operation {
	if ref.UID != "" {
		steps = nil
	}
	return newOperation(ref, payload.VolumeOperation{Maker: maker, Steps: steps})
}

// ExpandVolume asks for a volume to be larger. A size in a spec cannot be taken back,
// so it reserves the room first. Once the size is granted, the driver sees it through.
// Clearing the stall makes the driver try again, so that an earlier failure is not taken for the answer.
func ExpandVolume(ctx workflow.Context, growth api.Growth) (*v1alpha1.Volume, error) {
	o := newOperation(growth.Volume, payload.VolumeOperation{Kind: payload.SubjectVolume, Bytes: growth.Bytes, Patient: growth.Patient})
	err := o.request(ctx, []payload.VolumeStep{payload.GrantGrowth, payload.ClearStall, payload.AwaitVolume},
		newOperation(growth.Volume, payload.VolumeOperation{Bytes: growth.Bytes, Steps: []payload.VolumeStep{payload.RevokeGrowth}}))
	return o.volume, err
}

// ModifyVolume asks for another compression.
func ModifyVolume(ctx workflow.Context, change api.Modification) error {
	o := newOperation(change.Volume, payload.VolumeOperation{Kind: payload.SubjectVolume, AttributesClass: change.AttributesClass})
	o.compression = change.Compression
	return o.request(ctx, []payload.VolumeStep{payload.RecordAttributes, payload.ClearStall, payload.AwaitVolume}, nil)
}

// DeleteVolume asks for a volume to be deleted. An import's dataset stays.
// Only its first step can be refused or canceled.
func DeleteVolume(ctx workflow.Context, deletion api.Deletion) error {
	return deleteRecord(ctx, deletion, payload.MarkVolume, payload.AwaitVolume)
}

// DeleteSnapshot is DeleteVolume for a snapshot. Its clones keep their data, and its space returns with the last of them.
func DeleteSnapshot(ctx workflow.Context, deletion api.Deletion) error {
	return deleteRecord(ctx, deletion, payload.MarkSnapshot, payload.AwaitSnapshot)
}

func deleteRecord(ctx workflow.Context, deletion api.Deletion, mark, await payload.VolumeStep) error {
	j, err := durable.NewJournal(ctx)
	if err != nil {
		return err
	}
	o := newOperation(deletion.Ref, payload.VolumeOperation{Maker: deletion.Maker})
	o.strict = deletion.Strict
	if err = o.finish(ctx, &durable.Waiter{Journal: j}, nil, mark); err == nil {
		o.finishRegardless(ctx, j, await)
	}
	return err
}

// request takes a request's steps. If one fails or is canceled, it takes those of undo, which may be nil.
func (o *operation) request(ctx workflow.Context, steps []payload.VolumeStep, undo *operation) error {
	j, err := durable.NewJournal(ctx)
	if err != nil {
		return err
	}
	err = o.finish(ctx, &durable.Waiter{Journal: j, Pace: durable.Attended}, nil, steps...)
	if err == nil && o.volumeRequest.From != "" {
		err = o.fill(ctx, j)
	}
	if err != nil && undo != nil {
		undo.finishRegardless(ctx, j, undo.Steps...)
		if o.retained.ID != "" {
			o.finishRegardless(ctx, j, payload.UnassignDataset)
		}
	}
	durable.DropWakes(ctx)
	return err
}

// makerOf returns the proof that a record came from this workflow's request.
func makerOf(ctx workflow.Context, given string) string {
	info := workflow.GetInfo(ctx)
	return cmp.Or(given, info.FirstRunID, info.WorkflowExecution.RunID)
}

// ListVolumes returns a page of volumes, so that a client needs no access to Kubernetes.
func ListVolumes(ctx workflow.Context, query api.RecordQuery) (*v1alpha1.VolumeList, error) {
	return durable.Call(durable.InCluster(ctx, "read the volumes"), cluster.ListVolumes, query)
}

// ListSnapshots returns a page of snapshots.
func ListSnapshots(ctx workflow.Context, query api.RecordQuery) (*v1alpha1.SnapshotList, error) {
	return durable.Call(durable.InCluster(ctx, "read the snapshots"), cluster.ListSnapshots, query)
}
