package volume

import (
	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/workflows/internal/durable"
)

// CreateVolume makes an empty volume, a clone or a restored snapshot. If it
// fails or is canceled, it leaves nothing.
func CreateVolume(ctx workflow.Context, request api.VolumeRequest) (*v1alpha1.Volume, error) {
	o, err := startOperation(ctx)
	if err != nil {
		return nil, err
	}
	return o.createOrUndo(ctx, request)
}

func (o *Operation) createOrUndo(ctx workflow.Context, request api.VolumeRequest) (*v1alpha1.Volume, error) {
	var s durable.Saga
	// Registered first: a create that timed out may still have happened.
	s.Undo(func(ctx workflow.Context) { undoVolume(ctx, o.Journal, request) })
	volume, err := o.create(ctx, request)
	if err != nil {
		s.Unwind(ctx)
	}
	return volume, err
}

func (o *Operation) create(ctx workflow.Context, request api.VolumeRequest) (*v1alpha1.Volume, error) {
	placed, err := o.Place(ctx, request)
	if err != nil {
		return nil, err
	}
	return o.Serve(ctx, placed)
}

// Place records a volume and gives it a pool. The caller must have registered its undo.
func (o *Operation) Place(ctx workflow.Context, request api.VolumeRequest) (payload.Located, error) {
	request.Maker = makerOf(ctx, request.Maker)
	ref, err := obtain(ctx, o, onCluster("record the volume"), volumePool.RecordVolume, request)
	if err != nil {
		return payload.Located{}, err
	}
	o.about(payload.SubjectVolume, ref)
	return obtain(ctx, o, onCluster("choose a pool and reserve room"), volumePool.PlaceVolume, payload.Placing{Volume: ref, Patient: request.Patient})
}

// Serve makes a placed volume's dataset and export. Without Spec.Claim there is
// no PV, and api.PersistentVolumeSpec gives the makings of one.
func (o *Operation) Serve(ctx workflow.Context, placed payload.Located) (*v1alpha1.Volume, error) {
	if err := effect(ctx, o, onHost(placed.Owner, "create and export the dataset"), agent.ServeVolume, placed.Ref); err != nil {
		return nil, err
	}
	return obtain(ctx, o, onCluster("publish the volume"), volumePool.PublishVolume, placed.Ref)
}

// undoVolume deletes what this request made, if anything. It never gives up,
// and ctx must be disconnected.
func undoVolume(ctx workflow.Context, j *durable.Journal, request api.VolumeRequest) {
	if request.Ref.UID == "" {
		Remove(ctx, j, api.Deletion{Ref: request.Ref, Maker: makerOf(ctx, request.Maker)})
	}
}
