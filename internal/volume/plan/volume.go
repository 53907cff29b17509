package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/phase"
)

var volumes = lifecycle{
	kind: payload.SubjectVolume, record: payload.RecordVolume, adopt: payload.AdoptVolume, mark: payload.MarkVolume,
	create: []payload.VolumeStep{payload.PlaceVolume, payload.ServeVolume, payload.PublishVolume},
	drop: map[v1alpha1.RetainReason][]payload.VolumeStep{
		"":                       {payload.VacateVolume, payload.DestroyVolume, payload.ForgetVolume},
		v1alpha1.RetainUndone:    {payload.LeaveVolume, payload.UnexportVolume, payload.ForgetVolume},
		v1alpha1.RetainNamespace: {payload.LeaveVolume, payload.UnexportVolume, payload.ForgetVolume},
		// Pods may still be using these.
		v1alpha1.RetainRebound: {payload.LeaveVolume, payload.ForgetVolume},
		v1alpha1.RetainCRD:     {payload.LeaveVolume, payload.ForgetVolume},
	},
}

// VolumeWorld is all that bears on the plan for one volume's name.
type VolumeWorld struct {
	// Volume is nil if there is no record.
	Volume *v1alpha1.Volume
	Maker  Run
	// Claim is the one that ClaimRef names, or nil if that is gone.
	Claim *corev1.PersistentVolumeClaim
	// These refer to the dataset, or to the name and so perhaps to an earlier volume that had it.
	PersistentVolumes []*corev1.PersistentVolume
	Attachments       []*storagev1.VolumeAttachment
	// StaleGrants are those of the record whose attachment has gone, or lacks a copy of their addresses.
	StaleGrants []v1alpha1.Attachment
}

// ClaimRef names the claim that holds the volume, or else the one that asks for it.
func (w VolumeWorld) ClaimRef() v1alpha1.Ref {
	switch pv := w.ownPV(); {
	case pv != nil && pv.Spec.ClaimRef != nil:
		return v1alpha1.Ref{Namespace: pv.Spec.ClaimRef.Namespace, Name: pv.Spec.ClaimRef.Name, UID: pv.Spec.ClaimRef.UID}
	case w.Volume != nil && w.Volume.Spec.Claim != nil:
		return ClaimOf(w.Volume)
	case w.Claim != nil:
		return v1alpha1.RefTo(w.Claim)
	}
	return v1alpha1.Ref{}
}

// Plan returns what the volume's driver does next. Attachments come first: a Pod
// waits for each, and a deletion waits for the last detachment.
func (w VolumeWorld) Plan() (p payload.VolumePlan) {
	var own []payload.VolumeOperation
	if w.Volume != nil {
		p, own = planOf(w.Volume, w.Volume.Status.Placement), withRestore(w.Volume, w.own())
	} else if w.Claim != nil && Unprovisioned(w.Claim) {
		own = append(own, on(payload.SubjectClaim, w.Claim, "provision", payload.RecordClaim))
	}
	p.Operations = slices.Concat(w.attachments(), w.adoptions(), w.reclaims(), own)
	return p
}

func (w VolumeWorld) attachments() (operations []payload.VolumeOperation) {
	var attach []payload.VolumeOperation
	for _, at := range w.Attachments {
		switch {
		case deleting(at) && hasFinalizer(at):
			operations = append(operations, on(payload.SubjectAttachment, at, "detach", payload.RevokeAttachment, payload.AdmitNodes, payload.ForgetAttachment))
		case !deleting(at) && !at.Status.Attached:
			attach = append(attach, on(payload.SubjectAttachment, at, "attach", payload.GrantAttachment, payload.AdmitNodes, payload.ConfirmAttachment))
		}
	}
	return append(operations, attach...)
}

// reclaims also serves a PV that came after its volume had gone, whatever its policy.
func (w VolumeWorld) reclaims() (operations []payload.VolumeOperation) {
	for _, pv := range w.PersistentVolumes {
		behind, _ := BehindPV(pv)
		due := Unclaimed(pv)
		if w.holds(behind.UID) {
			applies := w.Volume.DatasetID() == behind.UID && PolicyApplies(w.Volume)
			// The deletion of a volume removes its own PV.
			due = Reclaimable(pv) && (applies || deleting(pv)) && (pv != w.ownPV() || !deleting(w.Volume))
		}
		if due {
			operations = append(operations, on(payload.SubjectPersistentVolume, pv, "reclaim", payload.ReclaimVolume))
		}
	}
	return operations
}

// own returns the operations on the record itself.
func (w VolumeWorld) own() []payload.VolumeOperation {
	v := w.Volume
	switch created := Created(v); {
	case markedForDeletion(v):
	case created:
		return w.changes()
	// Its claim gets a new record, and so perhaps another pool, for as long as it waits.
	// Once there is a PV, only its reclaim policy may end the volume.
	case provisioned(v) && w.ownPV() == nil && w.abandoned():
		return volumes.undo(v)
	// Only the request can place an import.
	case v.Imported() && DependsOnMaker(v) && w.Maker == RunEnded:
		return volumes.undo(v)
	}
	return volumes.next(v, false, w.Maker)
}

// abandoned reports whether a claim's volume has failed, or has lost its claim. A restored
// record names a claim that is long gone, and waits for that to be restored too.
func (w VolumeWorld) abandoned() bool {
	if w.Claim == nil || w.Claim.UID != w.Volume.Spec.Claim.UID {
		return !restored(w.Volume)
	}
	return phase.Of(w.Volume) == v1alpha1.ReasonFailed && w.Volume.Name == api.ProvisionedVolume(v1alpha1.RefTo(w.Claim)).Name
}

// changes brings a volume that is in service to the size and the attributes that are asked of it.
// The host comes first, so that what holds it up is what a waiting request is told.
func (w VolumeWorld) changes() (operations []payload.VolumeOperation) {
	v, pv, claim := w.Volume, w.ownPV(), w.boundClaim()
	// A node adds an address itself if it reaches the owner from one that Kubernetes does not know.
	if len(w.attachments()) == 0 && (len(w.StaleGrants) > 0 || !slices.Equal(v.Addresses(), v.Status.AdmittedAddresses)) {
		operations = append(operations, on(payload.SubjectVolume, v, "update the clients of", payload.SyncGrants, payload.AdmitNodes))
	}
	capacity := v.Status.Capacity.Value()
	switch {
	case v.Status.GrantedBytes > capacity:
		operations = append(operations, on(payload.SubjectVolume, v, "expand", payload.SyncVolume, payload.PublishCapacity))
	case Recompressed(v):
		operations = append(operations, on(payload.SubjectVolume, v, "change the compression", payload.SyncVolume))
	case pv != nil && pv.Spec.Capacity.Storage().Value() < capacity, claim != nil && Offered(claim).Value() < capacity:
		operations = append(operations, on(payload.SubjectVolume, v, "show the size", payload.PublishCapacity))
	}
	operations = slices.Concat(operations, rollbacks(v), growths(v, claim))

	if class := wantedAttributes(claim, pv); class != "" {
		change := on(payload.SubjectVolume, v, "change the attributes", payload.RecordAttributes, payload.SyncVolume, payload.PublishAttributes)
		change.AttributesClass = class
		operations = append(operations, change)
	}
	if NotedID(v) != v.DatasetID() || claim != nil && NotedID(claim) == "" {
		operations = append(operations, on(payload.SubjectVolume, v, "note the dataset ID of", payload.PlaceVolume, payload.PublishVolume))
	}
	if len(operations) == 0 && meta.FindStatusCondition(v.Status.Conditions, v1alpha1.ConditionStalled) != nil {
		operations = append(operations, on(payload.SubjectVolume, v, "end the stall", payload.ClearStall))
	}
	return operations
}

// ownPV returns the PV that was made for the volume, or nil.
func (w VolumeWorld) ownPV() *corev1.PersistentVolume {
	for _, pv := range w.PersistentVolumes {
		if w.Volume != nil && MayHavePV(w.Volume) && pv.Name == PersistentVolumeName(w.Volume) {
			return pv
		}
	}
	return nil
}

// boundClaim returns the claim that uses the volume's own PV, or nil.
func (w VolumeWorld) boundClaim() *corev1.PersistentVolumeClaim {
	pv, claim := w.ownPV(), w.Claim
	if pv == nil || claim == nil || claim.Spec.VolumeName != pv.Name || claim.Status.Phase != corev1.ClaimBound || deleting(claim) {
		return nil
	}
	return claim
}

// wantedAttributes returns the class that a claim asks for, unless it and its PV both show that.
func wantedAttributes(claim *corev1.PersistentVolumeClaim, pv *corev1.PersistentVolume) string {
	if claim == nil {
		return ""
	}
	wanted := claim.Spec.VolumeAttributesClassName
	if ptr.Equal(wanted, claim.Status.CurrentVolumeAttributesClassName) && ptr.Equal(wanted, pv.Spec.VolumeAttributesClassName) {
		return ""
	}
	return ptr.Deref(wanted, "")
}

func on(kind payload.SubjectKind, subject metav1.Object, name string, steps ...payload.VolumeStep) payload.VolumeOperation {
	return payload.VolumeOperation{Name: name, Kind: kind, Subject: v1alpha1.RefTo(subject), Steps: steps}
}
