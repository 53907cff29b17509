package volume

import (
	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
)

// AttachVolume lets a node use a volume. Its undo is DetachVolume, which the
// finalizer that it adds first makes certain.
func AttachVolume(ctx workflow.Context, attachment string) error {
	o, err := startOperation(ctx)
	if err != nil {
		return err
	}
	o.about(payload.SubjectAttachment, v1alpha1.Ref{Name: attachment})
	volume, err := obtain(ctx, o, onCluster("grant the volume to the node"), volumePool.GrantAttachment, attachment)
	if err != nil || volume.Ref.UID == "" {
		return err
	}
	if volume.Owner != "" {
		if err := effect(ctx, o, onHost(volume.Owner, "admit the node to the target"), agent.SyncVolume, volume.Ref); err != nil {
			return err
		}
	}
	return effect(ctx, o, onCluster("confirm the attachment"), volumePool.ConfirmAttachment, attachment)
}

// DetachVolume takes a volume away from a node, and cuts its NVMe connection.
func DetachVolume(ctx workflow.Context, attachment string) error {
	o, err := startOperation(ctx)
	if err != nil {
		return err
	}
	o.about(payload.SubjectAttachment, v1alpha1.Ref{Name: attachment})
	volume, err := obtain(ctx, o, onCluster("revoke the node's grant"), volumePool.RevokeAttachment, attachment)
	if err != nil || volume.Ref.UID == "" {
		return err
	}
	if volume.Owner != "" {
		if err := effect(ctx, o, onHost(volume.Owner, "cut the node off from the target"), agent.SyncVolume, volume.Ref); err != nil {
			return err
		}
	}
	return effect(ctx, o, onCluster("let the attachment go"), volumePool.ForgetAttachment, attachment)
}
