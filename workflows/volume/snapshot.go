package volume

import (
	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/workflows/internal/durable"
)

// CreateSnapshot takes a snapshot. If it fails or is canceled, it leaves nothing.
func CreateSnapshot(ctx workflow.Context, request api.SnapshotRequest) (*v1alpha1.Snapshot, error) {
	j, err := durable.NewJournal(ctx)
	if err != nil {
		return nil, err
	}
	var s durable.Saga
	s.Undo(func(ctx workflow.Context) { undoSnapshot(ctx, j, request) })
	snapshot, err := TakeSnapshot(ctx, &durable.Waiter{Journal: j}, request)
	if err != nil {
		s.Unwind(ctx)
	}
	return snapshot, err
}

// TakeSnapshot takes a snapshot as steps of the caller's saga, which must have
// registered undoSnapshot.
func TakeSnapshot(ctx workflow.Context, w *durable.Waiter, request api.SnapshotRequest) (*v1alpha1.Snapshot, error) {
	o := &Operation{Waiter: w}
	request.Maker = makerOf(ctx, request.Maker)
	ref, err := obtain(ctx, o, onCluster("record the snapshot"), volumePool.RecordSnapshot, request)
	if err != nil {
		return nil, err
	}
	o.about(payload.SubjectSnapshot, ref)
	pinned, err := obtain(ctx, o, onCluster("find the volume's pool"), volumePool.PinSnapshot, ref)
	if err != nil {
		return nil, err
	}
	return obtain(ctx, o, onHost(pinned.Owner, "take the snapshot"), agent.TakeSnapshot, ref)
}

// undoSnapshot deletes what this request made, if anything. It never gives up,
// and ctx must be disconnected.
func undoSnapshot(ctx workflow.Context, j *durable.Journal, request api.SnapshotRequest) {
	if request.Ref.UID == "" {
		RemoveSnapshot(ctx, j, api.Deletion{Ref: request.Ref, Maker: makerOf(ctx, request.Maker)})
	}
}

// DeleteSnapshot deletes a snapshot. Its clones keep their data, and its space
// returns with the last of them. Only its first step can be refused or canceled.
func DeleteSnapshot(ctx workflow.Context, deletion api.Deletion) error {
	o, err := startOperation(ctx)
	if err != nil {
		return err
	}
	return o.deleteSnapshot(ctx, deletion)
}

func (o *Operation) deleteSnapshot(ctx workflow.Context, deletion api.Deletion) error {
	snapshot, err := obtain(ctx, o, onCluster("mark the snapshot for deletion"), volumePool.CondemnSnapshot, deletion)
	if err != nil || snapshot.Ref.UID == "" {
		return err
	}
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	o.Undoing = true
	o.about(payload.SubjectSnapshot, snapshot.Ref)
	if snapshot.Owner != "" {
		if err := effect(ctx, o, onHost(snapshot.Owner, "destroy the snapshot"), agent.DestroySnapshot, snapshot.Ref); err != nil {
			return err
		}
	}
	return effect(ctx, o, onCluster("release its key and record"), volumePool.ForgetSnapshot, snapshot.Ref)
}

// RemoveSnapshot deletes a snapshot as steps of the caller's workflow. It accepts
// absence and never gives up. ctx must be disconnected.
func RemoveSnapshot(ctx workflow.Context, j *durable.Journal, deletion api.Deletion) {
	// With no deadline, no cancellation and no permanent error, it cannot fail.
	_ = undoing(j).deleteSnapshot(ctx, deletion)
}
