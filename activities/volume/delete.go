package volume

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
)

// CondemnVolume begins a volume's deletion, after which nothing more is granted
// to it. It returns no Ref if there is nothing to delete.
func (a *Activities) CondemnVolume(ctx context.Context, deletion api.Deletion) (_ payload.Located, err error) {
	defer classify(&err)
	if err := a.checkEnabled(); err != nil {
		return payload.Located{}, unlessUndo(deletion, err)
	}
	volume, found, err := markForDeletion(ctx, a.Records.Volumes(deletion.Ref.Namespace), deletion, func(volume *v1alpha1.Volume) (bool, error) {
		switch {
		case deletion.Maker != "":
			return a.handedOver(ctx, volume)
		case deletion.Strict && !records.Deleting(volume):
			return false, a.checkUnused(ctx, volume)
		}
		return false, nil
	})
	if !found {
		return payload.Located{}, err
	}
	return locate(volume, volume.Status.Placement), nil
}

// handedOver reports whether an undo comes too late. Once a volume is served, the
// claim that asked for it may be bound at any moment, and then it alone ends the volume.
func (a *Activities) handedOver(ctx context.Context, volume *v1alpha1.Volume) (bool, error) {
	if volume.Spec.Claim == nil || volume.Spec.Claim.UID == "" || records.Phase(volume) != v1alpha1.ReasonAvailable {
		return false, nil
	}
	_, err := records.Get(ctx, a.claims(volume.Namespace), claimOf(volume))
	return err == nil, records.IgnoreNotFound(err)
}

// unlessUndo lets the undo of a step that could never have happened succeed.
func unlessUndo(deletion api.Deletion, err error) error {
	if deletion.Maker != "" {
		return nil
	}
	return err
}

// markForDeletion deletes a record, which its finalizer then holds, and returns it as
// it was afterwards. spare may leave it alone, or refuse with an error.
func markForDeletion[T records.Record](ctx context.Context, store recordStore[T], deletion api.Deletion, spare func(T) (bool, error)) (record T, found bool, err error) {
	record, err = records.Get(ctx, store, deletion.Ref)
	switch {
	case err != nil && deletion.Strict:
		return record, false, err
	case err != nil, deletion.Maker != "" && record.GetAnnotations()[api.AnnotationMaker] != deletion.Maker:
		return record, false, records.IgnoreNotFound(err)
	}
	if spared, err := spare(record); spared || err != nil {
		return record, false, err
	}
	ref := v1alpha1.RefTo(record)
	// The phase comes first, and tells the informers that a workflow is at work.
	_, err = records.UpdateStatus(ctx, store, ref, func(record T) error {
		records.SetPhase(record, v1alpha1.ReasonDeleting)
		return nil
	})
	if err == nil {
		err = store.Delete(ctx, ref.Name, exactly(record))
	}
	if err == nil {
		record, err = records.Get(ctx, store, ref)
	}
	return record, err == nil, records.IgnoreNotFound(err)
}

// checkUnused refuses while that is still possible: a deletion cannot be taken back.
func (a *Activities) checkUnused(ctx context.Context, volume *v1alpha1.Volume) error {
	ref := v1alpha1.RefTo(volume)
	if task := volume.Labels[api.LabelTaskID]; task != "" {
		return api.Permanentf("%s belongs to task %s; cancel the task, or delete its Job if it has ended", ref, task)
	}
	if node, err := a.attachedNode(ctx, volume); node != "" {
		return api.Permanentf("%s is in use on node %s; stop its Pods first", ref, node)
	} else if err != nil {
		return err
	}
	pv, err := a.persistentVolumeOf(ctx, volume)
	if err != nil {
		return err
	}
	claim, err := a.boundClaim(ctx, pv)
	if claim != nil && !madeWith(claim, volume) {
		return api.Permanentf("%s is in use by the claim %s; delete that first", ref, v1alpha1.RefTo(claim))
	}
	return err
}

// VacateVolume waits until nothing uses a volume that is marked for deletion, and removes its PV.
func (a *Activities) VacateVolume(ctx context.Context, ref v1alpha1.Ref) (err error) {
	defer classify(&err)
	volume, err := a.volume(ctx, ref)
	if err != nil {
		return records.IgnoreNotFound(err)
	}
	if err := a.checkRetention(ctx, volume); err != nil {
		return err
	}
	if err := a.unpublish(ctx, volume); err != nil {
		return err
	}
	if volume.Labels[api.LabelTaskID] != "" {
		// A task makes and deletes its own PV, under the record's name.
		pv, err := a.persistentVolumeNamed(ctx, volume.Name, volume)
		if err := cmp.Or(err, a.checkUnbound(ctx, pv)); err != nil {
			return err
		}
	}
	node, err := a.attachedNode(ctx, volume)
	if node != "" {
		return api.Waitf(api.CauseOther, "the volume is in use on node %s", node)
	}
	return err
}

// checkRetention keeps the promise of the reclaim policy Retain when a record is
// deleted only because its namespace is.
func (a *Activities) checkRetention(ctx context.Context, volume *v1alpha1.Volume) error {
	if claim := volume.Spec.Claim; claim == nil || claim.UID == "" {
		return nil
	}
	pv, err := a.persistentVolumeOf(ctx, volume)
	if pv == nil || records.Deleting(pv) || pv.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain {
		return err
	}
	namespace, err := a.Kubernetes.CoreV1().Namespaces().Get(ctx, volume.Namespace, metav1.GetOptions{})
	if err == nil && records.Deleting(namespace) {
		return api.Waitf(api.CauseOther, "the namespace is being deleted, but the PV %s is retained; delete the PV to give up its data", pv.Name)
	}
	return err
}

// ForgetVolume removes what is left once the dataset is gone, and last the record.
func (a *Activities) ForgetVolume(ctx context.Context, ref v1alpha1.Ref) (err error) {
	defer classify(&err)
	if err := a.unreserveVolume(ctx, ref); err != nil {
		return err
	}
	volume, err := a.volume(ctx, ref)
	if err != nil {
		return records.IgnoreNotFound(err)
	}
	if err := a.deleteKey(ctx, volume.Status.Key); err != nil {
		return err
	}
	return records.RemoveFinalizer(ctx, a.Records.Volumes(ref.Namespace), ref)
}

// JudgePersistentVolume applies the reclaim policy of a PV that is released or
// being deleted. It returns the volume to delete, or no Ref if the data stays.
// A PV whose volume is gone has nothing to retain, and is deleted.
func (a *Activities) JudgePersistentVolume(ctx context.Context, name string) (_ v1alpha1.Ref, err error) {
	defer classify(&err)
	pv, err := a.persistentVolumes().Get(ctx, name, metav1.GetOptions{})
	if err != nil || !Unclaimed(pv) {
		return v1alpha1.Ref{}, records.IgnoreNotFound(err)
	}
	ref, _ := BehindPV(pv)
	volume, err := a.volume(ctx, ref)
	switch {
	case apierrors.IsNotFound(err):
		if err := a.persistentVolumes().Delete(ctx, name, exactly(pv)); records.IgnoreNotFound(err) != nil {
			return v1alpha1.Ref{}, err
		}
	case err != nil, !Reclaimable(pv):
		return v1alpha1.Ref{}, err
	case pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete && name == persistentVolumeName(volume):
		return ref, nil
	}
	return v1alpha1.Ref{}, records.RemoveFinalizer(ctx, a.persistentVolumes(), v1alpha1.RefTo(pv))
}

// Unclaimed reports whether a PV of Stowage's is released, or is unbound and being deleted.
func Unclaimed(pv *corev1.PersistentVolume) bool {
	if _, ours := BehindPV(pv); !ours || !records.HasFinalizer(pv) || pv.Status.Phase == corev1.VolumeBound {
		return false
	}
	return records.Deleting(pv) || pv.Status.Phase == corev1.VolumeReleased
}

// Reclaimable reports whether a PV's reclaim policy is due.
func Reclaimable(pv *corev1.PersistentVolume) bool {
	return Unclaimed(pv) && (records.Deleting(pv) || pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete)
}
