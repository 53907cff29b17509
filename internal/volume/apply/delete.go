package apply

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/internal/volume/plan"
)

// MarkVolumeForDeletion begins a volume's deletion, after which nothing more is granted
// to it. It returns no Ref if there is nothing to delete.
func (c *Cluster) MarkVolumeForDeletion(ctx context.Context, deletion api.Deletion) (payload.Located, error) {
	spare := func(volume *v1alpha1.Volume) (bool, error) {
		switch {
		case deletion.Maker != "":
			return c.handedOver(ctx, volume)
		case deletion.Strict && !records.Deleting(volume):
			return false, c.checkUnused(ctx, volume)
		}
		return false, nil
	}
	volume, found, err := markForDeletion(ctx, c.Records.Volumes(deletion.Ref.Namespace), deletion, spare, c.volumeRetention)
	if !found {
		return payload.Located{}, err
	}
	return locate(volume, volume.Status.Placement), nil
}

// handedOver reports whether an undo comes too late. Once a volume is served, the claim that
// asked for it may be bound at any moment, and then it alone ends the volume. Any other
// volume that is not a task's holds its user's data once a node has been granted it.
func (c *Cluster) handedOver(ctx context.Context, volume *v1alpha1.Volume) (bool, error) {
	if phase.Of(volume) != v1alpha1.ReasonAvailable || plan.TaskOf(volume) != "" {
		return false, nil
	}
	if volume.Spec.Claim == nil || volume.Spec.Claim.UID == "" {
		return meta.IsStatusConditionTrue(volume.Status.Conditions, v1alpha1.ConditionUsed), nil
	}
	_, err := records.Get(ctx, c.claims(volume.Namespace), plan.ClaimOf(volume))
	return err == nil, records.IgnoreNotFound(err)
}

// markForDeletion deletes a record, which its finalizer then holds, and returns it as
// it was afterwards. spare may leave it alone, or refuse with an error. retention
// says why the dataset stays, for a record that Kubernetes was asked to delete.
func markForDeletion[T phase.Record](ctx context.Context, store recordStore[T], deletion api.Deletion,
	spare func(T) (bool, error), retention func(context.Context, T) (v1alpha1.RetainReason, error),
) (record T, found bool, err error) {
	record, err = records.Get(ctx, store, deletion.Ref)
	switch {
	case err != nil && deletion.Strict:
		return record, false, err
	case err != nil, deletion.Maker != "" && record.GetAnnotations()[api.AnnotationMaker] != deletion.Maker:
		return record, false, records.IgnoreNotFound(err)
	}
	ref, spared := v1alpha1.RefTo(record), false
	// Asked within the compare-and-swap, so that no grant can come between.
	_, err = records.UpdateStatus(ctx, store, ref, func(record T) (err error) {
		if spared, err = spare(record); spared || err != nil || phase.Of(record) == v1alpha1.ReasonDeleting {
			return err
		}
		var reason v1alpha1.RetainReason
		switch available := phase.Of(record) == v1alpha1.ReasonAvailable; {
		// To give up an adoption is not to give up its data.
		case plan.Adopted(record) && plan.TaskOf(record) == "" && (!available || deletion.Maker != ""):
			reason = v1alpha1.RetainUndone
		case available && records.Deleting(record) && !deletion.Strict && (deletion.Maker == "" || plan.TaskOf(record) == ""):
			reason, err = retention(ctx, record)
		}
		phase.Retain(record, reason)
		phase.Set(record, v1alpha1.ReasonDeleting)
		return err
	})
	if spared {
		return record, false, err
	}
	if err == nil {
		err = store.Delete(ctx, ref.Name, exactly(record))
	}
	if err == nil {
		record, err = records.Get(ctx, store, ref)
	}
	return record, err == nil, records.IgnoreNotFound(err)
}

// checkUnused refuses while that is still possible: a deletion cannot be taken back.
func (c *Cluster) checkUnused(ctx context.Context, volume *v1alpha1.Volume) error {
	if err := c.checkIdle(ctx, volume); err != nil {
		return err
	}
	pv, err := c.persistentVolumeOf(ctx, volume)
	if err != nil {
		return err
	}
	claim, err := c.boundClaim(ctx, pv)
	if claim != nil && !madeWith(claim, volume) {
		return api.Permanentf("%s is in use by the claim %s; delete that first", v1alpha1.RefTo(volume), v1alpha1.RefTo(claim))
	}
	return err
}

// checkIdle refuses a volume that is a task's, or that a node has attached.
func (c *Cluster) checkIdle(ctx context.Context, volume *v1alpha1.Volume) error {
	ref := v1alpha1.RefTo(volume)
	if task := volume.Labels[api.LabelTaskID]; task != "" {
		return api.Permanentf("%s belongs to task %s; cancel the task, or delete its Job if it has ended", ref, task)
	}
	node, err := c.attachedNode(ctx, volume)
	if node != "" {
		return api.Permanentf("%s is in use on node %s; stop its Pods first", ref, node)
	}
	return err
}

// VacateVolume waits until nothing uses a volume that is marked for deletion, and removes its PV.
func (c *Cluster) VacateVolume(ctx context.Context, ref v1alpha1.Ref) error {
	volume, err := c.volume(ctx, ref)
	if err != nil {
		return records.IgnoreNotFound(err)
	}
	if err := c.stopMove(ctx, volume); err != nil {
		return err
	}
	if err := c.migrateRetention(ctx, volume); err != nil {
		return err
	}
	if phase.Retained(volume) != "" && plan.TaskOf(volume) == "" {
		// The steps that follow this one would be those of a destruction, so the driver must plan again.
		return api.Waitf(api.CauseOther, "the volume's dataset is retained")
	}
	if err := c.unpublish(ctx, volume); err != nil {
		return err
	}
	if volume.Labels[api.LabelTaskID] != "" {
		// A task makes and deletes its own PV, under the record's name.
		pv, err := c.persistentVolumeNamed(ctx, volume.Name, volume)
		if err := cmp.Or(err, c.checkUnbound(ctx, pv)); err != nil {
			return err
		}
	}
	return c.checkDetached(ctx, volume)
}

func (c *Cluster) checkDetached(ctx context.Context, volume *v1alpha1.Volume) error {
	node, err := c.attachedNode(ctx, volume)
	if node != "" {
		return api.Waitf(api.CauseOther, "the volume is in use on node %s", node)
	}
	return err
}

// ForgetVolume removes what only the record needed, and last the record.
func (c *Cluster) ForgetVolume(ctx context.Context, ref v1alpha1.Ref) error {
	volume, err := c.volume(ctx, ref)
	if apierrors.IsNotFound(err) {
		return c.unreserveVolume(ctx, ref.UID)
	} else if err != nil {
		return err
	}
	if phase.Retained(volume) == "" {
		if err := cmp.Or(c.unreserveVolume(ctx, volume.DatasetID()), c.releaseKey(ctx, volume)); err != nil {
			return err
		}
	}
	return records.RemoveFinalizer(ctx, c.Records.Volumes(ref.Namespace), ref)
}

// ReclaimVolume applies the reclaim policy of a PV that is released or being
// deleted. A PV whose volume is gone has nothing to retain, and is deleted.
func (c *Cluster) ReclaimVolume(ctx context.Context, name string) error {
	pv, err := c.persistentVolumes().Get(ctx, name, metav1.GetOptions{})
	if err != nil || !plan.Unclaimed(pv) {
		return records.IgnoreNotFound(err)
	}
	if wanted, err := c.bindRestoredClaim(ctx, pv); wanted || err != nil {
		return err
	}
	handle, _ := plan.BehindPV(pv)
	volume, err := c.Records.VolumeByHandle(ctx, handle)
	switch {
	case apierrors.IsNotFound(err):
		if err := c.persistentVolumes().Delete(ctx, name, exactly(pv)); records.IgnoreNotFound(err) != nil {
			return err
		}
	case err != nil, !plan.Reclaimable(pv):
		return err
	case pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete && name == plan.PersistentVolumeName(volume) && plan.PolicyApplies(volume):
		_, err := c.MarkVolumeForDeletion(ctx, api.Deletion{Ref: v1alpha1.RefTo(volume)})
		return err
	}
	return records.RemoveFinalizer(ctx, c.persistentVolumes(), v1alpha1.RefTo(pv))
}
