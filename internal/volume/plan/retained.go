package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/phase"
)

// NewDataset is the api.AnnotationDatasetID of a record that Stowage has made for a dataset that does not exist yet.
const NewDataset types.UID = "new"

// NotedID returns the api.AnnotationDatasetID of a record or a claim.
func NotedID(object metav1.Object) types.UID {
	return types.UID(object.GetAnnotations()[api.AnnotationDatasetID])
}

// search says how to look for the dataset that an unplaced record may have had before, or
// false if it is known to be new. A restored record names its dataset, or at least has
// a maker, and must find it. A plain manifest takes a dataset that had its name, if there is one.
// Any owner may have it, since a move overrides the one in the spec.
func search(record phase.Record) (payload.DatasetQuery, bool) {
	var query payload.DatasetQuery
	switch record := record.(type) {
	case *v1alpha1.Volume:
		if record.Status.Placement != nil || record.Imported() {
			return query, false
		}
	case *v1alpha1.Snapshot:
		if query.Snapshot = true; record.Status.Placement != nil {
			return query, false
		}
	}
	switch id := NotedID(record); {
	case id == NewDataset, id == "" && TaskOf(record) != "":
		return query, false
	case id != "":
		query.ID, query.Required = id, true
	default:
		query.Record = v1alpha1.Ref{Namespace: record.GetNamespace(), Name: record.GetName()}
		query.Required = makerOf(record) != "" && phase.Of(record) != v1alpha1.ReasonCreating
	}
	return query, true
}

// Adopted reports whether a record's dataset was made for an earlier record.
func Adopted(record phase.Record) bool { return record.DatasetID() != record.GetUID() }

// restored reports whether a record has, or must find, the dataset of an earlier record.
func restored(record phase.Record) bool {
	query, _ := search(record)
	return query.Required || Adopted(record)
}

// PolicyApplies reports whether the reclaim policy of a volume's PV may end the volume.
// A restored PV looks released until its volume has bound it to the restored claim.
func PolicyApplies(volume *v1alpha1.Volume) bool {
	return !volume.Adopted() || volume.Status.PersistentVolume != ""
}

// InNamespaceDeletion returns why a volume's dataset outlives the volume's
// namespace, or "" if it does not. pv is the volume's own PV, or nil.
func InNamespaceDeletion(volume *v1alpha1.Volume, pv *corev1.PersistentVolume) v1alpha1.RetainReason {
	switch {
	case TaskOf(volume) != "":
		return ""
	case pv == nil && provisioned(volume) && !volume.Adopted() && volume.Status.PersistentVolume == "":
		return ""
	case pv == nil:
		return v1alpha1.RetainNamespace
	case pv.Status.Phase == corev1.VolumeBound && pv.Spec.ClaimRef != nil && pv.Spec.ClaimRef.Namespace != volume.Namespace:
		return v1alpha1.RetainRebound
	case pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete && PolicyApplies(volume):
		return ""
	}
	return v1alpha1.RetainNamespace
}

// holds reports whether the record has, or is about to adopt, the dataset with an ID.
func (w VolumeWorld) holds(id types.UID) bool {
	return w.Volume != nil && (w.Volume.DatasetID() == id || w.Volume.Status.Placement == nil && NotedID(w.Volume) == id)
}

// adoptions gives a record, in its claim's namespace, to each bound PV that has none. A PV
// that still has the finalizer was not let go of, so its record may be about to be
// restored. That one gets a record only when a Pod needs it.
func (w VolumeWorld) adoptions() (operations []payload.VolumeOperation) {
	for _, pv := range w.PersistentVolumes {
		handle, _ := BehindPV(pv)
		bound := pv.Spec.ClaimRef
		needed := !hasFinalizer(pv) || slices.ContainsFunc(w.Attachments, func(at *storagev1.VolumeAttachment) bool { return !deleting(at) })
		if w.holds(handle.UID) || pv.Name != pvPrefix+string(handle.UID) || pv.Status.Phase != corev1.VolumeBound || bound == nil || deleting(pv) || !needed {
			continue
		}
		claim := v1alpha1.Ref{Namespace: bound.Namespace, Name: bound.Name, UID: bound.UID}
		request := &api.VolumeRequest{
			Ref: api.ProvisionedVolume(claim), Adopt: handle.UID, Maker: string(claim.UID), Patient: true,
			Spec: v1alpha1.VolumeSpec{
				Claim:  &v1alpha1.VolumeClaim{Name: claim.Name, UID: claim.UID, StorageClass: pv.Spec.StorageClassName},
				FSType: pv.Spec.CSI.FSType, Raw: pv.Spec.VolumeMode != nil && *pv.Spec.VolumeMode == corev1.PersistentVolumeBlock,
			},
		}
		if claim.Namespace == handle.Namespace && w.Volume == nil {
			request.Ref.Name = handle.Name
		}
		operations = append(operations, payload.VolumeOperation{
			Name: "record the volume of", Kind: payload.SubjectClaim, Subject: claim, Request: request,
			Query: payload.DatasetQuery{ID: handle.UID, Required: true},
			Steps: []payload.VolumeStep{payload.FindDataset, payload.AssignDataset, payload.RecordVolume},
		})
	}
	return operations
}
