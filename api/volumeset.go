package api

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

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

// The marks of VolumeSets.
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

// SetVersion is one state of a set's spec. What was planned for one version is
// not carried out on another.
type SetVersion struct {
	SetRef
	UID        types.UID `json:"uid"`
	Generation int64     `json:"generation"`
}

// SetPlan is what to do next about a set. It holds no Pod template, so that a
// history stays small and free of whatever a template's variables hold.
type SetPlan struct {
	Set SetVersion `json:"set,omitzero"`
	// Steps do not depend on each other: any of them may fail, in any order.
	Steps []SetStep `json:"steps,omitempty"`
	// Status is nil when the set is no longer Stowage's to report on.
	Status *v1alpha1.VolumeSetStatus `json:"status,omitempty"`
	// Waiting says what keeps the set from rest.
	Waiting string `json:"waiting,omitempty"`
	// Unwatched is set when no informer will see the end of that wait.
	Unwatched bool `json:"unwatched,omitempty"`
	// Untended is set while Pods run that no StatefulSet would replace.
	Untended bool `json:"untended,omitempty"`
}

// SetAction is a kind of SetStep.
type SetAction string

// The actions.
const (
	SetAddFinalizer      SetAction = "add the finalizer to"
	SetRemoveFinalizer   SetAction = "remove the finalizer from"
	SetRecordReplicas    SetAction = "record the running size of"
	SetCreateStatefulSet SetAction = "create StatefulSet"
	SetUpdateStatefulSet SetAction = "update StatefulSet"
	SetScaleStatefulSet  SetAction = "scale StatefulSet"
	// SetRetireStatefulSet deletes a StatefulSet and leaves its Pods for the next.
	SetRetireStatefulSet SetAction = "retire StatefulSet"
	SetDeleteStatefulSet SetAction = "delete StatefulSet"
	SetCreateAutoscaler  SetAction = "create HorizontalPodAutoscaler"
	SetUpdateAutoscaler  SetAction = "update HorizontalPodAutoscaler"
	SetDeleteAutoscaler  SetAction = "delete HorizontalPodAutoscaler"
	SetDeletePod         SetAction = "delete Pod"
	SetDeleteRevision    SetAction = "delete ControllerRevision"
	SetExpandClaim       SetAction = "expand claim"
	SetDeleteClaim       SetAction = "delete claim"
)

// SetStep is one write to the cluster.
type SetStep struct {
	Action SetAction `json:"action"`
	Name   string    `json:"name"`
	// UID and ResourceVersion pin the object that was proven to be the set's.
	UID             types.UID `json:"uid,omitempty"`
	ResourceVersion string    `json:"resourceVersion,omitempty"`
	// Replicas is a StatefulSet's size, or an autoscaler's upper bound.
	Replicas int32              `json:"replicas,omitempty"`
	Size     *resource.Quantity `json:"size,omitempty"`
}

// String says what the step does.
func (s SetStep) String() string {
	switch {
	case s.Action == SetScaleStatefulSet:
		return fmt.Sprintf("%s %s to %d", s.Action, s.Name, s.Replicas)
	case s.Size != nil:
		return fmt.Sprintf("%s %s to %s", s.Action, s.Name, s.Size)
	}
	return fmt.Sprintf("%s %s", s.Action, s.Name)
}

// SetChange asks for one step of a plan.
type SetChange struct {
	Set  SetVersion `json:"set"`
	Step SetStep    `json:"step"`
}

// SetReport asks for a set's status to be written.
type SetReport struct {
	Set    SetVersion               `json:"set"`
	Status v1alpha1.VolumeSetStatus `json:"status"`
}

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
