package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// VolumeMove takes a volume, with its snapshots, to another pool, once. To delete
// it is to cancel it, unless the volume has already been switched over.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=zmove,categories=stowage
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Volume,type=string,JSONPath=`.spec.volume`
// +kubebuilder:printcolumn:name=From,type=string,JSONPath=`.status.source.owner`
// +kubebuilder:printcolumn:name=To,type=string,JSONPath=`.status.target.owner`
// +kubebuilder:printcolumn:name=Done,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Progress,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name=Stalled,type=string,JSONPath=`.status.conditions[?(@.type=="Stalled")].message`
type VolumeMove struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec VolumeMoveSpec `json:"spec"`
	// +optional
	Status VolumeMoveStatus `json:"status,omitzero"`
}

// VolumeMoveSpec names a volume of the same namespace, and where it is to be.
//
// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a move is immutable"
// +kubebuilder:validation:XValidation:rule="has(self.owner) != has(self.awayFrom)",message="set one of owner and awayFrom"
// +kubebuilder:validation:XValidation:rule="has(self.owner) || !has(self.pool)",message="a pool needs its owner"
type VolumeMoveSpec struct {
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Volume string `json:"volume"`
	// Owner is the StorageNode to move to, whichever one the volume was created for.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Owner string `json:"owner,omitempty"`
	// Pool is the name or the GUID of one of that owner's pools. The default is the one with the most room.
	// +kubebuilder:validation:MaxLength=255
	Pool string `json:"pool,omitempty"`
	// AwayFrom is a StorageNode to leave, for any other.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	AwayFrom string `json:"awayFrom,omitempty"`
}

// VolumeMoveStatus says how far a move has come. Its condition Ready is true once it is done.
type VolumeMoveStatus struct {
	// Volume has the volume's dataset ID as its UID. It is set with Source.
	Volume Ref `json:"volume,omitzero"`
	// Source and Target are where the volume was, and where room has been reserved for it.
	Source *Placement `json:"source,omitempty"`
	Target *Placement `json:"target,omitempty"`
	// Passes counts how often the copy has caught up with the volume, and CopiedAt is when it last did.
	Passes   int32        `json:"passes,omitempty"`
	CopiedAt *metav1.Time `json:"copiedAt,omitempty"`
	// Checked is set once the copy has been found to match the closed volume.
	Checked bool `json:"checked,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// MoveLock is on a volume for as long as a VolumeMove is at work on it.
type MoveLock struct {
	Name string `json:"name"`
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=36
	UID types.UID `json:"uid"`
	// Closed keeps the volume from being attached, snapshotted, cloned or changed.
	Closed bool `json:"closed,omitempty"`
}

// Closed reports whether a move has stopped all use of the volume, to copy the rest.
func (v *Volume) Closed() bool { return v.Status.Move != nil && v.Status.Move.Closed }

// Holds reports whether the move has the lock of a volume, which may be nil.
func (m *VolumeMove) Holds(v *Volume) bool {
	return v != nil && v.Status.Move != nil && v.Status.Move.UID == m.UID
}

// Switched reports whether the move has given a volume, which may be nil, its new placement.
func (m *VolumeMove) Switched(v *Volume) bool { return v != nil && v.Status.MovedBy == m.UID }

// DatasetID is what the move's own snapshots and its unfinished copy are marked with.
func (m *VolumeMove) DatasetID() types.UID { return m.UID }

// Conditions returns the conditions, for reading or changing.
func (m *VolumeMove) Conditions() *[]metav1.Condition { return &m.Status.Conditions }

// VolumeMoveList is a list of VolumeMoves.
//
// +kubebuilder:object:root=true
type VolumeMoveList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []VolumeMove `json:"items"`
}
