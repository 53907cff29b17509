package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// VolumeSetStatus is where a VolumeSet stands.
type VolumeSetStatus struct {
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Replicas is the number of Pods that there should be now.
	//
	// +optional
	Replicas int32 `json:"replicas"`

	// +optional
	ReadyReplicas int32 `json:"readyReplicas"`

	// RunningReplicas is the latest size other than zero. An autoscaled set
	// returns to it after a suspension, and when its StatefulSet is replaced.
	//
	// +optional
	RunningReplicas int32 `json:"runningReplicas,omitempty"`

	// +listType=map
	// +listMapKey=name
	// +optional
	Volumes []SetVolumeStatus `json:"volumes,omitempty"`

	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// SetVolumeStatus counts the claims of one volume, retained ones included.
type SetVolumeStatus struct {
	Name   string            `json:"name"`
	Size   resource.Quantity `json:"size"`
	Claims int32             `json:"claims"`
	// Expanded is the number of claims that have at least Size.
	Expanded int32 `json:"expanded"`
}

// The conditions of a VolumeSet.
const (
	// SetReady is true when every replica runs the current template and is ready.
	SetReady = "Ready"
	// SetExpanded is true when every claim has at least its volume's size.
	SetExpanded = "Expanded"
)

// The reasons of SetReady.
const (
	SetReasonRunning     = "Running"
	SetReasonProgressing = "Progressing"
	SetReasonSuspended   = "Suspended"
	SetReasonDeleting    = "Deleting"
	// SetReasonConflict means that another party's object has a name that the set needs.
	SetReasonConflict        = "Conflict"
	SetReasonInvalidTemplate = "InvalidTemplate"
	// SetReasonRefused means that the API server did not take a change.
	SetReasonRefused = "Refused"
)

// The reasons of SetExpanded.
const (
	SetReasonAtSize            = "AtSize"
	SetReasonExpanding         = "Expanding"
	SetReasonClassCannotExpand = "ClassCannotExpand"
	SetReasonExpansionFailed   = "ExpansionFailed"
)
