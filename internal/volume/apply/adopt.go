package apply

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/placement"
	"github.com/stowage-dev/stowage/internal/volume/plan"
)

// ListOwners says which storage owners can be asked for their datasets.
func (c *Cluster) ListOwners(ctx context.Context) (owners payload.Owners, _ error) {
	nodes, err := c.Records.StorageNodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return owners, err
	}
	for _, node := range nodes.Items {
		if !placement.MarkedOffline(&node) {
			owners.Online = append(owners.Online, node.Name)
		} else {
			owners.Offline = append(owners.Offline, node.Name)
		}
	}
	return owners, nil
}

// checkNoted refuses a record that names a dataset other than the one that it has, which is "" if it has none.
func checkNoted(record metav1.Object, has types.UID) error {
	if id := plan.NotedID(record); id != "" && id != plan.NewDataset && id != has {
		return api.Permanentf("%s names the dataset %s, and has not adopted it; check that the CRDs are this release's", v1alpha1.RefTo(record), id)
	}
	return nil
}

// fillID gives the status of a placed record its dataset ID if it has none, as in version 1.
func fillID(record metav1.Object, id *types.UID) error {
	if *id != "" {
		return nil
	}
	*id = record.GetUID()
	return checkNoted(record, *id)
}

// noteID writes a dataset ID on a record or a claim, where a backup keeps it.
func noteID[T records.Object](ctx context.Context, store records.Store[T], object T, id types.UID) error {
	if plan.NotedID(object) == id {
		return nil
	}
	_, err := records.Patch(ctx, store, v1alpha1.RefTo(object), func(T) k8s.Fields {
		return k8s.Fields{"metadata": k8s.Fields{"annotations": k8s.Fields{api.AnnotationDatasetID: id}}}
	})
	return err
}

// noteOnClaim writes a volume's dataset ID on the claim of its PV, unless that names a dataset already.
func (c *Cluster) noteOnClaim(ctx context.Context, volume *v1alpha1.Volume, claim *corev1.PersistentVolumeClaim) error {
	if claim == nil || plan.NotedID(claim) != "" {
		return nil
	}
	return noteID(ctx, c.claims(claim.Namespace), claim, volume.DatasetID())
}

// rebind makes the PV of an earlier record an adopted volume's own. Unless a claim holds
// that PV, it binds it to the volume's claim.
func (c *Cluster) rebind(ctx context.Context, volume *v1alpha1.Volume, pv *corev1.PersistentVolume) error {
	if records.Deleting(pv) {
		return api.Waitf(api.CauseOther, "the earlier PV %s is being deleted", pv.Name)
	}
	claim, err := c.boundClaim(ctx, pv)
	if claim == nil && err == nil {
		claim, err = c.ensureClaim(ctx, volume, pv)
	}
	if err != nil {
		return err
	}
	_, err = records.Patch(ctx, c.persistentVolumes(), v1alpha1.RefTo(pv), func(pv *corev1.PersistentVolume) k8s.Fields {
		spec := k8s.Fields{"claimRef": referenceTo(claim)}
		if volume.Spec.Claim.UID == "" {
			spec["persistentVolumeReclaimPolicy"] = corev1.PersistentVolumeReclaimRetain
		}
		controllerutil.AddFinalizer(pv, api.VolumeFinalizer)
		return k8s.Fields{"metadata": k8s.Fields{"finalizers": pv.Finalizers}, "spec": spec}
	})
	return err
}

// bindRestoredClaim binds a released PV to a claim that has its last claim's name and asks
// for it, as when both were restored. It reports whether there is such a claim.
func (c *Cluster) bindRestoredClaim(ctx context.Context, pv *corev1.PersistentVolume) (bool, error) {
	last := pv.Spec.ClaimRef
	if last == nil || records.Deleting(pv) {
		return false, nil
	}
	claim, err := k8s.Optional(c.claims(last.Namespace).Get(ctx, last.Name, metav1.GetOptions{}))
	if claim == nil || claim.Spec.VolumeName != pv.Name && (claim.Spec.VolumeName != "" || claim.UID != last.UID) {
		return false, err
	}
	_, err = records.Patch(ctx, c.persistentVolumes(), v1alpha1.RefTo(pv), func(*corev1.PersistentVolume) k8s.Fields {
		return k8s.Fields{"spec": k8s.Fields{"claimRef": referenceTo(claim)}}
	})
	return true, err
}

// checkRestoredClaim waits until claim, which may be nil, is the one that an adopted volume had or a restored copy of it.
func checkRestoredClaim(volume *v1alpha1.Volume, claim *corev1.PersistentVolumeClaim) error {
	switch {
	case claim == nil:
		return api.Waitf(api.CauseOther, "the volume has its data, and waits for its claim %s to be restored", plan.ClaimOf(volume))
	case claim.Spec.VolumeName == plan.PersistentVolumeName(volume), claim.Spec.VolumeName == "" && plan.NotedID(claim) == volume.DatasetID():
		return nil
	}
	return api.Waitf(api.CauseOther, "the claim %s does not ask for this volume; create it with the volumeName %s",
		plan.ClaimOf(volume), plan.PersistentVolumeName(volume))
}
