package apply

import (
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/internal/volume/plan"
)

// Kubernetes deletes a record along with its namespace or its CRD, and the record does
// not show which. Either one is marked first, and lasts for as long as the record does.

// volumeRetention says why the dataset of a deleted volume stays, or "" if it is to be destroyed.
func (c *Cluster) volumeRetention(ctx context.Context, volume *v1alpha1.Volume) (v1alpha1.RetainReason, error) {
	if volume.Imported() {
		return "", nil
	}
	cause, err := c.deletedWith(ctx, "volumes", volume.Namespace)
	if cause != v1alpha1.RetainNamespace {
		return cause, err
	}
	pv, err := c.persistentVolumeOf(ctx, volume)
	return plan.InNamespaceDeletion(volume, pv), err
}

// migrateRetention gives the condition Retained to a volume that version 1 marked for deletion,
// and then held for its retained PV.
func (c *Cluster) migrateRetention(ctx context.Context, volume *v1alpha1.Volume) error {
	if claim := volume.Spec.Claim; plan.NotedID(volume) != "" || phase.Retained(volume) != "" || claim == nil || claim.UID == "" {
		return nil
	}
	pv, err := c.persistentVolumeOf(ctx, volume)
	if pv == nil || records.Deleting(pv) || pv.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain {
		return err
	}
	reason, err := c.volumeRetention(ctx, volume)
	if reason == "" || err != nil {
		return err
	}
	_, err = records.UpdateStatus(ctx, c.Records.Volumes(volume.Namespace), v1alpha1.RefTo(volume), func(volume *v1alpha1.Volume) error {
		phase.Retain(volume, reason)
		return nil
	})
	if err == nil {
		phase.Retain(volume, reason)
	}
	return err
}

// snapshotRetention is volumeRetention for a snapshot. With their namespace, a snapshot
// waits for its volume's record to go, after which the host shows what became of the volume.
func (c *Cluster) snapshotRetention(ctx context.Context, snapshot *v1alpha1.Snapshot) (v1alpha1.RetainReason, error) {
	cause, err := c.deletedWith(ctx, "snapshots", snapshot.Namespace)
	switch {
	case err != nil, cause == v1alpha1.RetainCRD:
		return cause, err
	case plan.TaskOf(snapshot) != "":
		return "", nil
	case cause == "":
		return "", c.awaitNoVolumeSnapshot(ctx, snapshot)
	}
	contents, err := c.allContentsOf(ctx, snapshot)
	if reason, decided := (plan.SnapshotWorld{Snapshot: snapshot, Contents: contents}).ContentRetention(); decided || err != nil {
		return reason, err
	}
	content := snapshot.Status.Content
	volume, err := k8s.Optional(c.Records.VolumeByHandle(ctx, v1alpha1.Ref{Namespace: snapshot.Namespace, Name: content.Volume, UID: content.VolumeUID}))
	if volume != nil && volume.Namespace == snapshot.Namespace {
		return "", api.Waitf(api.CauseOther, "the namespace is being deleted, and the snapshot goes after its volume %s", volume.Name)
	}
	return cause, err
}

// deletedWith reports whether a resource's CRD, or else a namespace, is being deleted.
// It returns any failure as a wait, since a deletion can neither go on nor end without the answer.
func (c *Cluster) deletedWith(ctx context.Context, resource, namespace string) (v1alpha1.RetainReason, error) {
	for _, cause := range []struct {
		path   string
		reason v1alpha1.RetainReason
	}{
		{"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/" + resource + "." + v1alpha1.GroupVersion.Group, v1alpha1.RetainCRD},
		{"/api/v1/namespaces/" + namespace, v1alpha1.RetainNamespace},
	} {
		var object metav1.PartialObjectMetadata
		body, err := c.Kubernetes.CoreV1().RESTClient().Get().AbsPath(cause.path).SetHeader("Accept", "application/json").DoRaw(ctx)
		if err == nil {
			err = json.Unmarshal(body, &object)
		}
		if err != nil {
			return "", api.Waitf(api.CauseOther, "read %s, to know whether the data is to be kept: %v", cause.path, err)
		}
		if records.Deleting(&object) {
			return cause.reason, nil
		}
	}
	return "", nil
}

// LeaveVolume lets a retained volume's PV and claim outlive its record. It first waits for the Pods
// of a namespace that is being deleted, or deletes the claim that an undone adoption has made.
func (c *Cluster) LeaveVolume(ctx context.Context, ref v1alpha1.Ref) error {
	volume, err := c.volume(ctx, ref)
	if err != nil {
		return records.IgnoreNotFound(err)
	}
	if err := c.stopMove(ctx, volume); err != nil {
		return err
	}
	pv, err := c.persistentVolumeOf(ctx, volume)
	if err != nil {
		return err
	}
	claim, err := c.boundClaim(ctx, pv)
	if err != nil {
		return err
	}
	switch {
	case phase.Retained(volume) == v1alpha1.RetainNamespace && claim != nil && claim.Namespace == volume.Namespace:
		err = c.checkUnbound(ctx, pv)
	case phase.Retained(volume) == v1alpha1.RetainNamespace:
		err = c.checkDetached(ctx, volume)
	case phase.Retained(volume) == v1alpha1.RetainUndone:
		err = c.deleteOwnClaim(ctx, volume)
	case claim != nil:
		err = c.disown(ctx, claim, volume)
	}
	if err != nil || pv == nil {
		return err
	}
	return records.RemoveFinalizer(ctx, c.persistentVolumes(), v1alpha1.RefTo(pv))
}

// deleteOwnClaim returns a wait until the claim that this very record made has gone.
func (c *Cluster) deleteOwnClaim(ctx context.Context, volume *v1alpha1.Volume) error {
	if volume.Spec.Claim == nil {
		return nil
	}
	claims, ref := c.claims(volume.Namespace), plan.ClaimOf(volume)
	claim, err := records.Get(ctx, claims, ref)
	if err != nil || !slices.ContainsFunc(claim.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == volume.UID }) {
		return records.IgnoreNotFound(err)
	}
	if err := claims.Delete(ctx, claim.Name, exactly(claim)); err != nil {
		return records.IgnoreNotFound(err)
	}
	return api.Waitf(api.CauseOther, "the claim %s goes once no Pod uses it", ref)
}

// disown keeps Kubernetes from collecting a claim along with a volume's record.
func (c *Cluster) disown(ctx context.Context, claim *corev1.PersistentVolumeClaim, volume *v1alpha1.Volume) error {
	_, err := records.Patch(ctx, c.claims(claim.Namespace), v1alpha1.RefTo(claim), func(claim *corev1.PersistentVolumeClaim) k8s.Fields {
		others := slices.DeleteFunc(claim.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == volume.UID })
		if len(others) == len(claim.OwnerReferences) {
			return nil
		}
		return k8s.Fields{"metadata": k8s.Fields{"ownerReferences": others}}
	})
	return records.IgnoreNotFound(err)
}
