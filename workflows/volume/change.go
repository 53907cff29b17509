package volume

import (
	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/workflows/internal/durable"
)

// ExpandVolume makes a volume larger. Only the reservation can be undone, since
// nothing may shrink: once the size is granted, the informers see it through.
func ExpandVolume(ctx workflow.Context, growth api.Growth) (*v1alpha1.Volume, error) {
	o, err := startOperation(ctx)
	if err != nil {
		return nil, err
	}
	// A caller that names no UID is waiting for the answer, and needs no notice.
	if growth.Volume.UID != "" {
		o.about(payload.SubjectVolume, growth.Volume)
	}
	var s durable.Saga
	s.Undo(func(ctx workflow.Context) {
		durable.RetryForever(ctx, o.Journal, func() error {
			return durable.Do(durable.InCluster(ctx, "release the room"), volumePool.RevokeGrowth, growth)
		})
	})
	volume, err := obtain(ctx, o, onCluster("reserve room and grant the size"), volumePool.GrantGrowth, growth)
	if err != nil {
		s.Unwind(ctx)
		return nil, err
	}
	o.about(payload.SubjectVolume, volume.Ref)
	if err := effect(ctx, o, onHost(volume.Owner, "grow the dataset"), agent.SyncVolume, volume.Ref); err != nil {
		return nil, err
	}
	return obtain(ctx, o, onCluster("show the size on the claim and the PV"), volumePool.PublishCapacity, volume.Ref)
}

// ModifyVolume changes a volume's compression.
func ModifyVolume(ctx workflow.Context, change api.Modification) error {
	o, err := startOperation(ctx)
	if err != nil {
		return err
	}
	if change.Volume.UID != "" {
		o.about(payload.SubjectVolume, change.Volume)
	}
	volume, err := obtain(ctx, o, onCluster("record the attributes"), volumePool.RecordAttributes, change)
	if err != nil {
		return err
	}
	if err := effect(ctx, o, onHost(volume.Owner, "set the dataset's properties"), agent.SyncVolume, volume.Ref); err != nil {
		return err
	}
	if change.AttributesClass == "" {
		return nil
	}
	return effect(ctx, o, onCluster("show the class on the claim and the PV"), volumePool.PublishAttributes, change)
}
