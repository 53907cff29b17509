package volume

import (
	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
)

// ProvisionClaim gives a claim of a ZFS StorageClass its volume and its PV.
func ProvisionClaim(ctx workflow.Context, claim v1alpha1.Ref) error {
	o, err := startOperation(ctx)
	if err != nil {
		return err
	}
	o.about(payload.SubjectClaim, claim)
	request, err := obtain(ctx, o, onCluster("read the claim and its class"), volumePool.ResolveClaim, claim)
	if err != nil || request == nil {
		return err
	}
	_, err = o.createOrUndo(ctx, *request)
	return err
}

// ReclaimVolume applies the reclaim policy of a PV whose claim is gone.
func ReclaimVolume(ctx workflow.Context, persistentVolume string) error {
	o, err := startOperation(ctx)
	if err != nil {
		return err
	}
	ref, err := obtain(ctx, o, onCluster("read the reclaim policy"), volumePool.JudgePersistentVolume, persistentVolume)
	if err != nil || ref.UID == "" {
		return err
	}
	return o.delete(ctx, api.Deletion{Ref: ref})
}
