package volume

import (
	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/workflows/internal/durable"
)

// DeleteVolume takes a volume apart in order: claim, PV, export, dataset,
// reservation, key, record. For an import it is de-adoption, and the dataset
// stays. Only its first step can be refused or canceled.
func DeleteVolume(ctx workflow.Context, deletion api.Deletion) error {
	o, err := startOperation(ctx)
	if err != nil {
		return err
	}
	return o.delete(ctx, deletion)
}

func (o *Operation) delete(ctx workflow.Context, deletion api.Deletion) error {
	volume, err := obtain(ctx, o, onCluster("mark the volume for deletion"), volumePool.CondemnVolume, deletion)
	if err != nil || volume.Ref.UID == "" {
		return err
	}
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	o.Undoing = true
	o.about(payload.SubjectVolume, volume.Ref)
	if err := effect(ctx, o, onCluster("wait until it is unused, and delete its PV"), volumePool.VacateVolume, volume.Ref); err != nil {
		return err
	}
	if volume.Owner != "" {
		if err := effect(ctx, o, onHost(volume.Owner, "unexport, and destroy unless imported"), agent.DestroyVolume, volume.Ref); err != nil {
			return err
		}
	}
	return effect(ctx, o, onCluster("release its room, key and record"), volumePool.ForgetVolume, volume.Ref)
}

// Remove deletes a volume as steps of the caller's workflow. It accepts
// absence and never gives up. ctx must be disconnected.
func Remove(ctx workflow.Context, j *durable.Journal, deletion api.Deletion) {
	// With no deadline, no cancellation and no permanent error, it cannot fail.
	_ = undoing(j).delete(ctx, deletion)
}
