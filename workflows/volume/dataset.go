package volume

import (
	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/workflows/internal/durable"
)

// Dataset is a task's own volume or snapshot. The task's workflow drives it, and
// must have registered its removal before it is made.
type Dataset struct {
	o      *operation
	waiter *durable.Waiter
	shown  string
}

// NewDataset returns the volume that a request describes, not yet made.
func NewDataset(w *durable.Waiter, request api.VolumeRequest) *Dataset {
	o := newOperation(request.Ref, payload.VolumeOperation{Kind: payload.SubjectVolume, Patient: request.Patient})
	o.volumeRequest = request
	return &Dataset{o: o, waiter: w}
}

// Place records the volume, gives it a pool, and returns the domain of the nodes that may use it.
func (d *Dataset) Place(ctx workflow.Context) (v1alpha1.Domain, error) {
	err := d.finish(ctx, payload.RecordVolume, payload.PlaceVolume)
	return d.o.record.Domain, err
}

// Serve makes a placed volume's dataset and export. api.PersistentVolumeSpec gives the makings of its PV.
func (d *Dataset) Serve(ctx workflow.Context) (*v1alpha1.Volume, error) {
	err := d.finish(ctx, payload.ServeVolume, payload.PublishVolume)
	return d.o.volume, err
}

// Shown returns the wait that the record shows, or "".
func (d *Dataset) Shown() string { return d.shown }

// TakeSnapshot takes a task's snapshot.
func TakeSnapshot(ctx workflow.Context, w *durable.Waiter, request api.SnapshotRequest) error {
	d := &Dataset{o: newOperation(request.Ref, payload.VolumeOperation{Kind: payload.SubjectSnapshot}), waiter: w}
	d.o.snapshotRequest = request
	return d.finish(ctx, payload.RecordSnapshot, payload.PinSnapshot, payload.TakeSnapshot)
}

// Remove deletes a task's volume. It accepts absence and never gives up. ctx must be disconnected.
func Remove(ctx workflow.Context, j *durable.Journal, deletion api.Deletion) {
	remove(ctx, j, payload.SubjectVolume, deletion, payload.MarkVolume, payload.VacateVolume, payload.DestroyVolume, payload.ForgetVolume)
}

// RemoveSnapshot is Remove for a snapshot.
func RemoveSnapshot(ctx workflow.Context, j *durable.Journal, deletion api.Deletion) {
	remove(ctx, j, payload.SubjectSnapshot, deletion, payload.MarkSnapshot, payload.DestroySnapshot, payload.ForgetSnapshot)
}

func remove(ctx workflow.Context, j *durable.Journal, kind payload.SubjectKind, deletion api.Deletion, steps ...payload.VolumeStep) {
	o := newOperation(deletion.Ref, payload.VolumeOperation{Kind: kind, Maker: deletion.Maker, Deletes: true})
	// With no deadline, no cancellation and no permanent error, it cannot fail.
	_ = (&Dataset{o: o, waiter: &durable.Waiter{Journal: j, Undoing: true}}).finish(ctx, steps...)
}

// finish takes steps through every wait, and shows each on the record once its UID is known.
func (d *Dataset) finish(ctx workflow.Context, steps ...payload.VolumeStep) error {
	return d.o.finish(ctx, d.waiter, func(err error) {
		stall := stallOf(d.o.Kind, d.o.record.Ref, err)
		if stall.Ref.UID != "" && stall.Message != d.shown && show(ctx, stall) {
			d.shown = stall.Message
		}
	}, steps...)
}
