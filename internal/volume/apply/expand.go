package apply

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/placement"
	"github.com/stowage-dev/stowage/internal/volume/plan"
)

// GrantGrowth reserves room for a volume to grow, and records its new size.
func (c *Cluster) GrantGrowth(ctx context.Context, growth api.Growth) (payload.Located, error) {
	volume, err := c.volume(ctx, growth.Volume)
	if err != nil {
		return payload.Located{}, err
	}
	if err := cmp.Or(checkManaged(volume, "expanded"), checkServed(volume)); err != nil {
		return payload.Located{}, err
	}
	ref, size := v1alpha1.RefTo(volume), resource.NewQuantity(growth.Bytes, resource.BinarySI)
	// A request that names the UID is the driver's. It may have been overtaken by a larger one, which serves it too.
	if growth.Volume.UID == "" && growth.Bytes < volume.Status.GrantedBytes {
		return payload.Located{}, api.Permanentf("a volume cannot shrink: %s has %s, and %s was asked for", ref, volume.Status.Capacity, size)
	}
	if growth.Bytes > volume.Status.GrantedBytes {
		if err := c.reserveGrowth(ctx, volume, growth.Bytes); err != nil {
			return payload.Located{}, explain(err, growth.Patient)
		}
	}
	if _, err := c.grant(ctx, ref, func(volume *v1alpha1.Volume) error {
		volume.Status.GrantedBytes = max(volume.Status.GrantedBytes, growth.Bytes)
		return nil
	}); err != nil {
		return payload.Located{}, err
	}
	_, err = records.Patch(ctx, c.Records.Volumes(ref.Namespace), ref, func(volume *v1alpha1.Volume) k8s.Fields {
		if volume.Spec.Size.Cmp(*size) >= 0 {
			return nil
		}
		return k8s.Fields{"spec": k8s.Fields{"size": size}}
	})
	return locate(volume, volume.Status.Placement), err
}

func (c *Cluster) reserveGrowth(ctx context.Context, volume *v1alpha1.Volume, size int64) error {
	c.ledgers.Lock()
	defer c.ledgers.Unlock()
	at := volume.Status.Placement
	_, err := records.UpdateStatus(ctx, c.Records.StorageNodes(), v1alpha1.Ref{Name: at.Owner}, func(node *v1alpha1.StorageNode) error {
		pool := node.Status.Pool(at.PoolGUID)
		if placement.Holds(pool, volume.DatasetID(), size) {
			return nil
		}
		more, err := placement.Growth(node, at.PoolGUID, volume.Spec.Protocol, volume.Status.GrantedBytes, size)
		if err != nil {
			return err
		}
		pool.Reservations = append(pool.Reservations, v1alpha1.Reservation{Volume: volume.Handle(), SizeBytes: size, Bytes: more})
		return nil
	})
	return err
}

// RevokeGrowth releases the room for a growth that was never granted.
func (c *Cluster) RevokeGrowth(ctx context.Context, growth api.Growth) error {
	volume, err := c.volume(ctx, growth.Volume)
	if err != nil || volume.Status.Placement == nil || volume.Status.GrantedBytes >= growth.Bytes {
		return records.IgnoreNotFound(err)
	}
	return c.unreserve(ctx, volume.Status.Placement.Owner, func(_ string, r v1alpha1.Reservation) bool {
		return r.Volume.UID == volume.DatasetID() && r.SizeBytes == growth.Bytes
	})
}

// RaiseClaim has the claim of a volume ask for a larger size, as its user might.
func (c *Cluster) RaiseClaim(ctx context.Context, growth api.Growth) error {
	volume, err := c.liveVolume(ctx, growth.Volume)
	if err != nil {
		return err
	}
	pv, err := c.persistentVolumeOf(ctx, volume)
	if err != nil {
		return err
	}
	claim, err := c.boundClaim(ctx, pv)
	if claim == nil {
		return err
	}
	_, err = records.Patch(ctx, c.claims(claim.Namespace), v1alpha1.RefTo(claim), func(claim *corev1.PersistentVolumeClaim) k8s.Fields {
		if claim.Spec.Resources.Requests.Storage().CmpInt64(growth.Bytes) >= 0 {
			return nil
		}
		return k8s.Fields{"spec": k8s.Fields{"resources": k8s.Fields{"requests": k8s.Fields{"storage": resource.NewQuantity(growth.Bytes, resource.BinarySI)}}}}
	})
	return records.IgnoreNotFound(err)
}

// PublishCapacity shows a volume's size on its claim and its PV.
func (c *Cluster) PublishCapacity(ctx context.Context, ref v1alpha1.Ref) error {
	volume, err := c.liveVolume(ctx, ref)
	if err != nil {
		return err
	}
	size := *volume.Status.Capacity
	// The claim comes first: kubelet acts when the PV grows, and reads the claim to know how.
	return c.amend(ctx, volume,
		func(claim *corev1.PersistentVolumeClaim) { resize(claim, size, volume.Spec.Protocol) },
		func(pv *corev1.PersistentVolume) k8s.Fields {
			if pv.Spec.Capacity.Storage().Cmp(size) >= 0 {
				return nil
			}
			return k8s.Fields{"capacity": k8s.Fields{"storage": size}}
		})
}

// amend edits the status of a volume's claim and then the spec of its PV, if it has them.
func (c *Cluster) amend(ctx context.Context, volume *v1alpha1.Volume,
	editClaim func(*corev1.PersistentVolumeClaim), editSpec func(*corev1.PersistentVolume) k8s.Fields,
) error {
	pv, err := c.persistentVolumeOf(ctx, volume)
	if pv == nil {
		return err
	}
	claim, err := c.boundClaim(ctx, pv)
	if claim != nil && claim.Status.Phase == corev1.ClaimBound {
		_, err = records.UpdateStatus(ctx, c.claims(claim.Namespace), v1alpha1.RefTo(claim), func(claim *corev1.PersistentVolumeClaim) error {
			editClaim(claim)
			return nil
		})
	}
	if records.IgnoreNotFound(err) != nil {
		return err
	}
	_, err = records.Patch(ctx, c.persistentVolumes(), v1alpha1.RefTo(pv), func(pv *corev1.PersistentVolume) k8s.Fields {
		if spec := editSpec(pv); spec != nil {
			return k8s.Fields{"spec": spec}
		}
		return nil
	})
	return records.IgnoreNotFound(err)
}

// resize completes the growth of a filesystem, and leaves a zvol's to its node.
func resize(claim *corev1.PersistentVolumeClaim, size resource.Quantity, protocol v1alpha1.Protocol) {
	status := &claim.Status
	if plan.Offered(claim).Cmp(size) >= 0 {
		return
	}
	if protocol == v1alpha1.NFS {
		status.Capacity = corev1.ResourceList{corev1.ResourceStorage: size}
		return
	}
	status.AllocatedResources = corev1.ResourceList{corev1.ResourceStorage: size}
	status.AllocatedResourceStatuses = map[corev1.ResourceName]corev1.ClaimResourceStatus{corev1.ResourceStorage: corev1.PersistentVolumeClaimNodeResizePending}
	if !slices.ContainsFunc(status.Conditions, func(c corev1.PersistentVolumeClaimCondition) bool {
		return c.Type == corev1.PersistentVolumeClaimFileSystemResizePending
	}) {
		status.Conditions = append(status.Conditions, corev1.PersistentVolumeClaimCondition{
			Type: corev1.PersistentVolumeClaimFileSystemResizePending, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now(),
			Message: "The volume has grown. Its node takes that up while a Pod uses it.",
		})
	}
}
