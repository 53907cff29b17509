package apply

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/plan"
)

// annotationProvisionedBy makes Kubernetes leave a released PV to its provisioner.
const annotationProvisionedBy = "pv.kubernetes.io/provisioned-by"

// PublishVolume makes the PV, and the claim, that an exported volume asks for.
func (c *Cluster) PublishVolume(ctx context.Context, ref v1alpha1.Ref) (*v1alpha1.Volume, error) {
	volume, err := c.liveVolume(ctx, ref)
	if err != nil {
		return nil, err
	}
	pv, err := c.persistentVolumeOf(ctx, volume)
	switch {
	case err != nil:
	case volume.Spec.Claim == nil, volume.Status.PersistentVolume != "":
		claim, err := c.boundClaim(ctx, pv)
		return volume, cmp.Or(err, c.noteOnClaim(ctx, volume, claim))
	case pv == nil:
		pv, err = c.createPersistentVolume(ctx, volume)
	case volume.Adopted():
		err = c.rebind(ctx, volume, pv)
	}
	if err != nil {
		return nil, err
	}
	published, err := c.grant(ctx, ref, func(current *v1alpha1.Volume) error {
		current.Status.PersistentVolume = pv.Name
		return nil
	})
	if ended(err) {
		return nil, cmp.Or(c.unpublish(ctx, volume), err)
	}
	return published, err
}

func (c *Cluster) createPersistentVolume(ctx context.Context, volume *v1alpha1.Volume) (*corev1.PersistentVolume, error) {
	wanted := volume.Spec.Claim
	pv := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{
			Name:        plan.PersistentVolumeName(volume),
			Annotations: map[string]string{annotationProvisionedBy: api.Driver},
			Finalizers:  []string{api.VolumeFinalizer},
		},
		Spec: api.PersistentVolumeSpec(volume),
	}
	pv.Spec.StorageClassName = wanted.StorageClass
	if wanted.StorageClass != "" {
		class, err := c.Kubernetes.StorageV1().StorageClasses().Get(ctx, wanted.StorageClass, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		pv.Spec.MountOptions = class.MountOptions
		// A volume that came first does not end with its claim.
		if wanted.UID != "" && !volume.Adopted() && class.ReclaimPolicy != nil {
			pv.Spec.PersistentVolumeReclaimPolicy = *class.ReclaimPolicy
		}
	}
	claim, err := c.ensureClaim(ctx, volume, pv)
	if err == nil {
		err = c.noteOnClaim(ctx, volume, claim)
	}
	if err != nil {
		return nil, err
	}
	pv.Spec.AccessModes, pv.Spec.VolumeAttributesClassName = claim.Spec.AccessModes, claim.Spec.VolumeAttributesClassName
	pv.Spec.ClaimRef = referenceTo(claim)
	// Its name holds a UID, so one that exists is another attempt's.
	_, err = c.persistentVolumes().Create(ctx, pv, metav1.CreateOptions{})
	return pv, client.IgnoreAlreadyExists(err)
}

// referenceTo includes the claim's UID, with which the binder acts on a PV at once and not at its next resync.
func referenceTo(claim *corev1.PersistentVolumeClaim) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
}

// ensureClaim returns the claim that asked for a volume, or else creates one.
func (c *Cluster) ensureClaim(ctx context.Context, volume *v1alpha1.Volume, pv *corev1.PersistentVolume) (*corev1.PersistentVolumeClaim, error) {
	claims, ref := c.claims(volume.Namespace), plan.ClaimOf(volume)
	claim, err := records.Get(ctx, claims, ref)
	switch {
	case ref.UID != "":
		return claim, err
	case volume.Spec.Claim.UID != "":
		claim, err = k8s.Optional(claim, err)
		return claim, cmp.Or(err, checkRestoredClaim(volume, claim))
	case err == nil && !madeWith(claim, volume):
		return nil, api.Permanentf("the claim %s already exists; choose another name", ref)
	case !apierrors.IsNotFound(err):
		return claim, err
	}
	return claims.Create(ctx, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Name: ref.Name, Annotations: map[string]string{api.AnnotationVolume: api.VolumeHandle(volume.Handle()), api.AnnotationDatasetID: string(volume.DatasetID())},
			// Kubernetes collects a claim whose creation lands after the volume has gone.
			OwnerReferences: []metav1.OwnerReference{{APIVersion: v1alpha1.GroupVersion.String(), Kind: "Volume", Name: volume.Name, UID: volume.UID}},
		},
		Spec: corev1.PersistentVolumeClaimSpec{
			VolumeName: pv.Name, StorageClassName: &pv.Spec.StorageClassName, AccessModes: pv.Spec.AccessModes, VolumeMode: pv.Spec.VolumeMode,
			Resources: corev1.VolumeResourceRequirements{Requests: pv.Spec.Capacity}, VolumeAttributesClassName: pv.Spec.VolumeAttributesClassName,
		},
	}, metav1.CreateOptions{})
}

// unpublish deletes the claim that was made with a volume, and then its PV. It
// waits for any other claim that is bound to that PV.
func (c *Cluster) unpublish(ctx context.Context, volume *v1alpha1.Volume) error {
	if volume.Spec.Claim != nil {
		claims := c.claims(volume.Namespace)
		claim, err := records.Get(ctx, claims, plan.ClaimOf(volume))
		if err == nil && madeWith(claim, volume) {
			err = claims.Delete(ctx, claim.Name, exactly(claim))
		}
		if records.IgnoreNotFound(err) != nil {
			return err
		}
	}
	pv, err := c.persistentVolumeOf(ctx, volume)
	if pv == nil {
		return err
	}
	if err := c.checkUnbound(ctx, pv); err != nil {
		return err
	}
	if err := c.persistentVolumes().Delete(ctx, pv.Name, exactly(pv)); err != nil {
		return records.IgnoreNotFound(err)
	}
	return records.RemoveFinalizer(ctx, c.persistentVolumes(), v1alpha1.RefTo(pv))
}

// checkUnbound returns a wait while a claim holds a PV.
func (c *Cluster) checkUnbound(ctx context.Context, pv *corev1.PersistentVolume) error {
	switch claim, err := c.boundClaim(ctx, pv); {
	case claim == nil:
		return err
	case records.Deleting(claim):
		return api.Waitf(api.CauseOther, "the claim %s goes once no Pod uses it", v1alpha1.RefTo(claim))
	case claim.Labels[api.LabelTaskID] != "":
		return api.Waitf(api.CauseOther, "the volume is in use by the claim %s of task %s; cancel the task, or delete its Job if it has ended",
			v1alpha1.RefTo(claim), claim.Labels[api.LabelTaskID])
	default:
		return api.Waitf(api.CauseOther, "the volume is in use by the claim %s; delete that first", v1alpha1.RefTo(claim))
	}
}

// persistentVolumeOf returns the PV that was made for a volume, or nil.
func (c *Cluster) persistentVolumeOf(ctx context.Context, volume *v1alpha1.Volume) (*corev1.PersistentVolume, error) {
	if !plan.MayHavePV(volume) {
		return nil, nil
	}
	return c.persistentVolumeNamed(ctx, plan.PersistentVolumeName(volume), volume)
}

// persistentVolumeNamed returns nil unless a PV of this name refers to the volume.
func (c *Cluster) persistentVolumeNamed(ctx context.Context, name string, volume *v1alpha1.Volume) (*corev1.PersistentVolume, error) {
	pv, err := k8s.Optional(c.persistentVolumes().Get(ctx, name, metav1.GetOptions{}))
	if pv == nil {
		return nil, err
	}
	if ref, _ := plan.BehindPV(pv); ref.UID != volume.DatasetID() {
		return nil, nil
	}
	return pv, nil
}

// boundClaim returns the claim that holds a PV now, or nil. That need not be the
// one that it was made for: an administrator may rebind a retained PV.
func (c *Cluster) boundClaim(ctx context.Context, pv *corev1.PersistentVolume) (*corev1.PersistentVolumeClaim, error) {
	if pv == nil || pv.Spec.ClaimRef == nil {
		return nil, nil
	}
	ref := v1alpha1.Ref{Namespace: pv.Spec.ClaimRef.Namespace, Name: pv.Spec.ClaimRef.Name, UID: pv.Spec.ClaimRef.UID}
	claim, err := records.Get(ctx, c.claims(ref.Namespace), ref)
	if err != nil || claim.Spec.VolumeName != "" && claim.Spec.VolumeName != pv.Name {
		return nil, records.IgnoreNotFound(err)
	}
	return claim, nil
}

func madeWith(claim *corev1.PersistentVolumeClaim, volume *v1alpha1.Volume) bool {
	return claim.Annotations[api.AnnotationVolume] == api.VolumeHandle(volume.Handle())
}

func (c *Cluster) claims(namespace string) typedcorev1.PersistentVolumeClaimInterface {
	return c.Kubernetes.CoreV1().PersistentVolumeClaims(namespace)
}

func (c *Cluster) persistentVolumes() typedcorev1.PersistentVolumeInterface {
	return c.Kubernetes.CoreV1().PersistentVolumes()
}
