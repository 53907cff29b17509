package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/volume/phase"
)

// AnnotationProvisioner is set by Kubernetes once a claim is ready to be
// provisioned: for WaitForFirstConsumer, only when it has a node.
const AnnotationProvisioner = "volume.kubernetes.io/storage-provisioner"

// Created reports whether a volume is exported, and has the PV that it asks for.
func Created(volume *v1alpha1.Volume) bool {
	return phase.Of(volume) == v1alpha1.ReasonAvailable && (volume.Spec.Claim == nil || volume.Status.PersistentVolume != "")
}

// Recompressed reports whether a volume asks for another compression than its dataset has.
func Recompressed(volume *v1alpha1.Volume) bool {
	return volume.Spec.Compression != "" && volume.Spec.Compression != volume.Status.Compression
}

// MayHavePV reports whether a volume asks for a PV, or may have one from an earlier record.
func MayHavePV(volume *v1alpha1.Volume) bool { return volume.Spec.Claim != nil || volume.Adopted() }

// PersistentVolumeName names the PV that is made for a volume.
func PersistentVolumeName(volume *v1alpha1.Volume) string {
	return pvPrefix + string(volume.DatasetID())
}

const pvPrefix = "stowage-"

// ClaimOf returns the claim in a volume's spec, which must have one. It
// gives no UID for an adopted volume, whose claim may have been restored too.
func ClaimOf(volume *v1alpha1.Volume) v1alpha1.Ref {
	if volume.Adopted() {
		return v1alpha1.Ref{Namespace: volume.Namespace, Name: volume.Spec.Claim.Name}
	}
	return v1alpha1.Ref{Namespace: volume.Namespace, Name: volume.Spec.Claim.Name, UID: volume.Spec.Claim.UID}
}

// Unprovisioned reports whether a claim is waiting for a ZFS volume.
func Unprovisioned(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Annotations[AnnotationProvisioner] == api.Driver && claim.Spec.VolumeName == "" &&
		claim.Spec.StorageClassName != nil && !deleting(claim)
}

// Offered is the size that a claim has, or that its node is about to give it.
func Offered(claim *corev1.PersistentVolumeClaim) *resource.Quantity {
	has, allocated := claim.Status.Capacity.Storage(), claim.Status.AllocatedResources.Storage()
	if allocated.Cmp(*has) > 0 {
		return allocated
	}
	return has
}

// BehindPV returns the handle of the Volume that a PV refers to, if it refers to one.
func BehindPV(pv *corev1.PersistentVolume) (v1alpha1.Ref, bool) {
	if pv.Spec.CSI == nil || pv.Spec.CSI.Driver != api.Driver {
		return v1alpha1.Ref{}, false
	}
	ref, err := api.ParseVolumeHandle(pv.Spec.CSI.VolumeHandle)
	return ref, err == nil
}

// Unclaimed reports whether a PV of Stowage's is released, or is unbound and being deleted.
func Unclaimed(pv *corev1.PersistentVolume) bool {
	if _, ours := BehindPV(pv); !ours || !hasFinalizer(pv) || pv.Status.Phase == corev1.VolumeBound {
		return false
	}
	return deleting(pv) || pv.Status.Phase == corev1.VolumeReleased
}

// Reclaimable reports whether a PV's reclaim policy is due.
func Reclaimable(pv *corev1.PersistentVolume) bool {
	return Unclaimed(pv) && (deleting(pv) || pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete)
}

func deleting(object metav1.Object) bool { return object.GetDeletionTimestamp() != nil }

func hasFinalizer(object metav1.Object) bool {
	return slices.Contains(object.GetFinalizers(), api.VolumeFinalizer)
}
