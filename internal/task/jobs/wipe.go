package jobs

import (
	"cmp"
	"context"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/task/plan"
)

// annotationProvisioner is on a claim whose volume its StorageClass made, or is due to make.
const annotationProvisioner = "volume.kubernetes.io/storage-provisioner"

// workspace is the volume that holds a task's directory, as it is now.
type workspace struct {
	payload.Volume
	// claim is nil unless a Pod could mount it.
	claim *corev1.PersistentVolumeClaim
	// deleted is set when the claim is gone, or is going.
	deleted bool
}

func (c *Cluster) findWorkspace(ctx context.Context, owner payload.Owner, storage payload.StoragePlan, outcome *api.Outcome) (workspace, error) {
	var w workspace
	w.Volume, _ = storage.WorkspaceVolume()
	name := cmp.Or(ptr.Deref(outcome, api.Outcome{}).Claim, w.Claim)
	if w.deleted = name == spareFor(owner, w, nil).claim; w.deleted {
		return w, nil // A claim that has its old name now may lead elsewhere.
	}
	switch claim, err := find(ctx, c.client.CoreV1().PersistentVolumeClaims(owner.Namespace), "PersistentVolumeClaim", name); {
	case err != nil:
		return w, err
	case claim == nil, claim.DeletionTimestamp != nil:
		w.deleted = true
	case claim.Status.Phase == corev1.ClaimBound && (!w.Owned || owns(owner, claim)):
		w.claim = claim
	}
	return w, nil
}

// planWipe says in pending how the task's directory is to be removed, if it must
// be. It returns the claim through which a Pod reaches that directory, or "".
func (c *Cluster) planWipe(ctx context.Context, pending *payload.PendingRelease, w workspace, worker *batchv1.Job, wipe payload.Job, wiped bool) (string, error) {
	if wiped && worker != nil && w.PersistentVolume == "" {
		if err := c.markWiped(ctx, worker); err != nil {
			return "", err
		}
	}
	switch {
	case w.claim != nil:
		if !wiped && (!w.Owned || !c.classReclaims(ctx, w.claim)) {
			pending.Wipe = &wipe
		}
		return w.claim.Name, nil
	case !w.deleted:
		return "", nil // It was never bound, or is not the task's.
	}
	s := spareFor(pending.Owner, w, wipe.Object.Labels)
	err := c.checkSpareRights(ctx, w, s)
	if err == nil {
		pending.Holdings = pending.Holdings.Union(payload.Holdings{Claims: []string{s.claim}, PersistentVolumes: []string{s.volume}})
	}
	if err == nil && !wiped {
		err = c.ensureSpare(ctx, w, s)
	}
	switch {
	case err != nil && !outOfReach(w, err):
		return "", err
	case wiped:
		return "", nil
	case isPermanent(err) && worker != nil && workspaceState(worker) != payload.WorkspaceWiped && c.mayRetain(ctx, w) && !c.namespaceDeleted(ctx, s):
		return "", api.Waitf(api.CauseOther, "the claim %s is gone, and only its PV leads to the task's files: %v", w.Claim, err)
	case err != nil:
		pending.Kept = []string{fmt.Sprintf("the claim %s was gone before the task's files were removed, so they stay unless its volume went too: %v", w.Claim, err)}
		return "", nil
	}
	wipe.Object = *wipe.Object.DeepCopy()
	plan.Apply(&wipe.Object, payload.Progress{Claims: map[string]string{w.Claim: s.claim}})
	pending.Wipe = &wipe
	return s.claim, nil
}

// markWiped comes before the release deletes the claim. If the release is then terminated,
// the next one would otherwise take that claim for one that was deleted by hand.
func (c *Cluster) markWiped(ctx context.Context, worker *batchv1.Job) error {
	_, err := k8s.Merge(ctx, c.client.BatchV1().Jobs(worker.Namespace), worker.Name, k8s.Fields{
		"metadata": k8s.Fields{"uid": worker.UID, "annotations": k8s.Fields{api.AnnotationWorkspace: payload.WorkspaceWiped}},
	})
	return k8s.Failed("annotate Job "+worker.Name, records.IgnoreNotFound(err))
}

// tryWipe runs a pending wipe, and reports whether that succeeded in a short while. If not, the
// workflow asks for the same Job, and waits for it or explains its failure.
func (c *Cluster) tryWipe(ctx context.Context, pending *payload.PendingRelease, news *listener) bool {
	worker, err := c.liveWorker(ctx, pending.Owner)
	if err != nil {
		return false
	}
	news.reset()
	job, err := c.CreateJob(ctx, payload.JobRequest{Owner: pending.Owner, Job: *pending.Wipe})
	if err != nil {
		return false
	}
	news.await(ctx)
	seen, err := c.Observe(ctx, payload.RunningJob{Owner: pending.Owner, Job: job, Steps: pending.Wipe.Steps}, false)
	// The mark tells a second try at this release that the claim is not needed again.
	if err != nil || len(seen.Results) == 0 || seen.Results[0].Error != "" || seen.Pod == "" || c.markWiped(ctx, worker) != nil {
		return false
	}
	if len(pending.Roster) > 0 {
		pending.Roster = append(pending.Roster, payload.FinishedJob{Job: job.Name, Pod: seen.Pod})
	}
	return true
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

// mayRetain reports whether the volume of a deleted claim may still be there. It does
// not for a task's own claim if the operator has withheld the right to list classes.
func (c *Cluster) mayRetain(ctx context.Context, w workspace) bool {
	classes, err := c.client.StorageV1().StorageClasses().List(ctx, metav1.ListOptions{})
	if !w.Owned || err != nil {
		return !w.Owned || !apierrors.IsForbidden(err)
	}
	class := k8s.FindClass(classes.Items, ptr.Deref(w.StorageClass, ""))
	return class == nil || ptr.Equal(w.StorageClass, new("")) || ptr.Deref(class.ReclaimPolicy, "") != corev1.PersistentVolumeReclaimDelete
}
