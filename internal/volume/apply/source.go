package apply

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/plan"
)

// source is a volume or a snapshot, as its clones and snapshots see it.
type source struct {
	v1alpha1.Content
	origin    v1alpha1.Origin
	placement *v1alpha1.Placement
	key       *corev1.SecretReference
}

func (c *Cluster) source(ctx context.Context, namespace string, name v1alpha1.VolumeSource) (source, error) {
	if name.Snapshot == "" {
		return c.sourceVolume(ctx, v1alpha1.Ref{Namespace: namespace, Name: name.Volume}, "cloned")
	}
	snapshot, err := records.Get(ctx, c.Records.Snapshots(namespace), v1alpha1.Ref{Namespace: namespace, Name: name.Snapshot})
	if err != nil {
		return source{}, err
	}
	if err := checkServed(snapshot); err != nil {
		return source{}, err
	}
	status := snapshot.Status
	return source{
		Content: *status.Content, placement: status.Placement, key: status.Key,
		origin: v1alpha1.Origin{Volume: status.Content.VolumeUID, Snapshot: snapshot.DatasetID()},
	}, nil
}

// sourceVolumeOrClaim reads the volume that is bound to claim, or without a claim the one named volume.
func (c *Cluster) sourceVolumeOrClaim(ctx context.Context, namespace, volume, claim, action string) (_ source, err error) {
	ref := v1alpha1.Ref{Namespace: namespace, Name: volume}
	if claim != "" {
		if ref, err = c.volumeOfClaim(ctx, v1alpha1.Ref{Namespace: namespace, Name: claim}); err != nil {
			return source{}, err
		}
	}
	return c.sourceVolume(ctx, ref, action)
}

func (c *Cluster) sourceVolume(ctx context.Context, ref v1alpha1.Ref, action string) (source, error) {
	volume, err := c.volume(ctx, ref)
	if err != nil {
		return source{}, err
	}
	if err := cmp.Or(checkManaged(volume, action), checkServed(volume)); err != nil {
		return source{}, err
	}
	return source{
		Content: v1alpha1.Content{
			Volume: volume.Name, VolumeUID: volume.DatasetID(), Size: *volume.Status.Capacity,
			Protocol: volume.Spec.Protocol, FSType: volume.Spec.FSType, Raw: volume.Spec.Raw,
		},
		origin: v1alpha1.Origin{Volume: volume.DatasetID()}, placement: volume.Status.Placement, key: volume.Status.Key,
	}, nil
}

// admits checks that spec can be a clone of s. Whether a filesystem's data fits
// its clone's quota is known only to the host.
func (s source) admits(spec v1alpha1.VolumeSpec) error {
	switch fsType := cmp.Or(s.FSType, v1alpha1.DefaultFSType); {
	case spec.Protocol != s.Protocol:
		return api.Permanentf("the source is an %s volume, so its clone cannot be %s", s.Protocol, spec.Protocol)
	case spec.Raw != s.Raw:
		return api.Permanentf("a clone must have the volume mode of its source, which is a raw block device: %t", s.Raw)
	case cmp.Or(spec.FSType, v1alpha1.DefaultFSType) != fsType:
		return api.Permanentf("the source holds %s, so its clone cannot hold %s", fsType, cmp.Or(spec.FSType, v1alpha1.DefaultFSType))
	case spec.Encrypted && s.key == nil:
		return api.Permanentf("the source is not encrypted, so its clone cannot be")
	case spec.Protocol == v1alpha1.NVMe && spec.Size.Cmp(s.Size) < 0:
		return api.Permanentf("a clone cannot be smaller than its source, which has %s", &s.Size)
	}
	return nil
}

// volumeOfClaim finds the Volume that a claim is bound to.
func (c *Cluster) volumeOfClaim(ctx context.Context, ref v1alpha1.Ref) (v1alpha1.Ref, error) {
	claim, err := records.Get(ctx, c.claims(ref.Namespace), ref)
	if err != nil {
		return v1alpha1.Ref{}, err
	}
	if claim.Status.Phase != corev1.ClaimBound {
		return v1alpha1.Ref{}, api.Waitf(api.CauseClaim, "the claim %s is not bound yet", ref)
	}
	pv, err := records.Get(ctx, c.persistentVolumes(), v1alpha1.Ref{Name: claim.Spec.VolumeName})
	if err != nil {
		return v1alpha1.Ref{}, err
	}
	if handle, ours := plan.BehindPV(pv); ours {
		volume, err := c.Records.VolumeByHandle(ctx, handle)
		if err != nil {
			return v1alpha1.Ref{}, err
		}
		if volume.Namespace == ref.Namespace {
			return v1alpha1.RefTo(volume), nil
		}
	}
	return v1alpha1.Ref{}, api.Permanentf("the claim %s is not bound to a ZFS volume of its namespace", ref)
}
