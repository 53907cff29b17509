package payload

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// SetVersion is one state of a set's spec. What was planned for one version is
// not carried out on another.
type SetVersion struct {
	api.SetRef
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
