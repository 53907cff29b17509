package apply

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
)

// RecordAttributes writes the wanted compression into a volume's spec.
func (c *Cluster) RecordAttributes(ctx context.Context, change api.Modification) (payload.Located, error) {
	volume, err := c.volume(ctx, change.Volume)
	if err != nil {
		return payload.Located{}, err
	}
	if err := cmp.Or(checkManaged(volume, "given other attributes"), checkServed(volume)); err != nil {
		return payload.Located{}, err
	}
	located := locate(volume, volume.Status.Placement)
	compression := change.Compression
	switch {
	case change.AttributesClass != "":
		if compression, err = c.attributes(ctx, change.AttributesClass); err != nil {
			return payload.Located{}, err
		}
	case compression == "":
		return located, nil
	}
	_, err = records.Patch(ctx, c.Records.Volumes(volume.Namespace), located.Ref, func(*v1alpha1.Volume) k8s.Fields {
		return k8s.Fields{"spec": k8s.Fields{"compression": compression}}
	})
	return located, err
}

// PublishAttributes shows on a volume's claim and PV which class it now has.
func (c *Cluster) PublishAttributes(ctx context.Context, change api.Modification) error {
	volume, err := c.liveVolume(ctx, change.Volume)
	if err != nil {
		return err
	}
	return c.amend(ctx, volume,
		func(claim *corev1.PersistentVolumeClaim) {
			claim.Status.CurrentVolumeAttributesClassName, claim.Status.ModifyVolumeStatus = &change.AttributesClass, nil
		},
		func(*corev1.PersistentVolume) k8s.Fields {
			return k8s.Fields{"volumeAttributesClassName": change.AttributesClass}
		})
}
