package api

import (
	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// The workflow types of VolumeSets.
const (
	// WorkflowVolumeSet takes a SetRef, and runs until the set is at rest or gone.
	WorkflowVolumeSet = "VolumeSet"
	// WorkflowApplyVolumeSet takes a v1alpha1.VolumeSet and returns it as stored.
	WorkflowApplyVolumeSet = "ApplyVolumeSet"
	// WorkflowGetVolumeSet takes a SetRef and returns the set, or null.
	WorkflowGetVolumeSet = "GetVolumeSet"
	// WorkflowListVolumeSets takes a SetQuery and returns a SetPage.
	WorkflowListVolumeSets = "ListVolumeSets"
	// WorkflowDeleteVolumeSet takes a SetRef and returns the set as it was, or null.
	WorkflowDeleteVolumeSet = "DeleteVolumeSet"
)

// The labels, annotation and finalizer of VolumeSets.
const (
	// LabelSet holds the set's name on its StatefulSet, autoscaler, Pods and
	// claims. It is not the UID, so that a recreated set finds retained claims.
	LabelSet = "stowage.dev/volume-set"
	// LabelSetVolume holds the volume's name on a set's claim.
	LabelSetVolume = "stowage.dev/set-volume"
	// AnnotationSetTemplate holds a digest of the Pod template that a StatefulSet was given.
	AnnotationSetTemplate = "stowage.dev/template-digest"
	// SetFinalizer keeps a set until its Pods, and the claims that go with it, are gone.
	SetFinalizer = "stowage.dev/set-cleanup"
)

// SetRef names a VolumeSet. In a client's request, an empty Namespace is the installation's.
type SetRef struct {
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// WorkflowID returns the ID of the set's WorkflowVolumeSet.
func (r SetRef) WorkflowID() string { return "volumeset/" + r.Namespace + "/" + r.Name }

// SetQuery asks for a page of sets.
type SetQuery struct {
	// Namespace is the installation's when it is empty.
	Namespace     string `json:"namespace,omitempty"`
	AllNamespaces bool   `json:"allNamespaces,omitempty"`
	// Continue is that of the page before.
	Continue string `json:"continue,omitempty"`
}

// SetPage is a page of sets.
type SetPage struct {
	Sets     []SetSummary `json:"sets"`
	Continue string       `json:"continue,omitempty"`
}

// SetSummary is a set without its spec, which may be large.
type SetSummary struct {
	SetRef
	Status v1alpha1.VolumeSetStatus `json:"status"`
}
