package kube

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/plan"
)

const (
	// annotationProvisioner is on a claim whose volume its StorageClass made.
	annotationProvisioner = "volume.kubernetes.io/storage-provisioner"
	spareSuffix           = "-wipe"
)

// workspace is the volume that holds a task's directory, as it is now.
type workspace struct {
	api.Volume
	// claim is nil unless a Pod could mount it.
	claim *corev1.PersistentVolumeClaim
	// deleted is set when the claim is gone, or is going.
	deleted bool
}

func (c *Cluster) findWorkspace(ctx context.Context, owner api.Owner, storage api.StoragePlan, outcome *api.Outcome) (workspace, error) {
	var w workspace
	w.Volume, _ = storage.WorkspaceVolume()
	name := cmp.Or(ptr.Deref(outcome, api.Outcome{}).Claim, w.Claim)
	switch claim, err := c.client.CoreV1().PersistentVolumeClaims(owner.Namespace).Get(ctx, name, metav1.GetOptions{}); {
	case err != nil && !apierrors.IsNotFound(err):
		return w, fmt.Errorf("get PersistentVolumeClaim %s: %w", name, err)
	case err != nil, claim.DeletionTimestamp != nil:
		w.deleted = true
	case claim.Status.Phase == corev1.ClaimBound && (!w.Owned || owns(owner, claim)):
		w.claim = claim
	}
	return w, nil
}

// planWipe says in remains how the task's directory is to be removed, if it must be.
func (c *Cluster) planWipe(ctx context.Context, remains *api.Remains, w workspace, wipe api.Job, wiped bool) error {
	// No Pod can mount a claim that is being deleted, so a spare PV and claim lead to the same files.
	spare := w.deleted && w.PersistentVolume != ""
	if spare {
		remains.Holdings = remains.Holdings.Union(api.Holdings{Claims: []string{w.Claim + spareSuffix}, PersistentVolumes: []string{w.PersistentVolume + spareSuffix}})
	}
	switch {
	case wiped, w.claim != nil && w.Owned && c.classReclaims(ctx, w.claim):
		return nil
	case w.claim != nil:
		remains.Wipe = &wipe
		return nil
	case spare:
		made, err := c.makeSpareClaim(ctx, remains.Owner, w)
		if made {
			wipe.Object = *wipe.Object.DeepCopy()
			plan.Apply(&wipe.Object, api.Progress{Claims: map[string]string{w.Claim: w.Claim + spareSuffix}})
			remains.Wipe = &wipe
		}
		if made || err != nil {
			return err
		}
	}
	remains.Kept = []string{"the claim was gone before the task's files could be removed; they are still on its volume, unless that was deleted with the claim"}
	return nil
}

// classReclaims reports whether a claim's volume is known to be deleted with it.
// Without the right to read the class, it is not.
func (c *Cluster) classReclaims(ctx context.Context, claim *corev1.PersistentVolumeClaim) bool {
	if claim.Annotations[annotationProvisioner] == "" || claim.Spec.StorageClassName == nil {
		return false
	}
	class, err := c.client.StorageV1().StorageClasses().Get(ctx, *claim.Spec.StorageClassName, metav1.GetOptions{})
	return err == nil && ptr.Deref(class.ReclaimPolicy, "") == corev1.PersistentVolumeReclaimDelete
}

// makeSpareClaim binds a new claim to a copy of the task's PV. It makes none if
// the PV is gone or going, or its namespace is.
func (c *Cluster) makeSpareClaim(ctx context.Context, owner api.Owner, w workspace) (made bool, err error) {
	volumes, claims := c.client.CoreV1().PersistentVolumes(), c.client.CoreV1().PersistentVolumeClaims(owner.Namespace)
	own, err := volumes.Get(ctx, w.PersistentVolume, metav1.GetOptions{})
	if err != nil {
		return false, ignoreNotFound(fmt.Errorf("get PersistentVolume %s: %w", w.PersistentVolume, err))
	}
	if !owns(owner, own) || givenAway(own) != "" || own.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain {
		return false, nil
	}
	named := func(name string) metav1.ObjectMeta {
		meta := metav1.ObjectMeta{Name: name + spareSuffix, Labels: own.Labels}
		stampStorage(owner, &meta)
		return meta
	}
	volume := &corev1.PersistentVolume{ObjectMeta: named(own.Name), Spec: own.Spec}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: named(w.Claim), Spec: corev1.PersistentVolumeClaimSpec{
		VolumeName: volume.Name, StorageClassName: &own.Spec.StorageClassName, AccessModes: own.Spec.AccessModes,
		Resources: corev1.VolumeResourceRequirements{Requests: own.Spec.Capacity},
	}}
	volume.Spec.ClaimRef = &corev1.ObjectReference{Namespace: owner.Namespace, Name: claim.Name}
	volume.Annotations[api.AnnotationClaim] = owner.Namespace + "/" + claim.Name
	if _, err := claims.Create(ctx, claim, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return false, nil
	}
	if _, err := ensure(ctx, volumes, "PersistentVolume", volume); err != nil {
		return false, err
	}
	if _, err := ensure(ctx, claims, "PersistentVolumeClaim", claim); err != nil {
		return false, err
	}
	return true, c.hastenBinding(ctx, owner.Namespace, claim.Name)
}
