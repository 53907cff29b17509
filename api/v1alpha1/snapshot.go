package v1alpha1

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Snapshot is a volume as it was at one moment. It outlives its volume, and its
// clones outlive it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=zsnap,categories=stowage
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Status,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Volume,type=string,JSONPath=`.status.content.volume`
// +kubebuilder:printcolumn:name=Size,type=string,JSONPath=`.status.content.size`
// +kubebuilder:printcolumn:name=Owner,type=string,JSONPath=`.status.placement.owner`
// +kubebuilder:printcolumn:name=Dataset,type=string,JSONPath=`.status.dataset`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Stalled,type=string,JSONPath=`.status.conditions[?(@.type=="Stalled")].message`
type Snapshot struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec SnapshotSpec `json:"spec"`
	// +optional
	Status SnapshotStatus `json:"status,omitzero"`
}

// SnapshotSpec names what to take a snapshot of, in the same namespace.
//
// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a snapshot is immutable"
// +kubebuilder:validation:XValidation:rule="has(self.volume) != has(self.claim)",message="name a volume or a claim"
type SnapshotSpec struct {
	// +kubebuilder:validation:MaxLength=253
	Volume string `json:"volume,omitempty"`
	// Claim is a PersistentVolumeClaim that is bound to a Volume.
	// +kubebuilder:validation:MaxLength=253
	Claim string `json:"claim,omitempty"`
}

// SnapshotStatus holds all that a restore needs once the volume is gone.
//
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.placement) || !has(self.placement) || self.placement == oldSelf.placement || has(self.adoptedBy) != has(oldSelf.adoptedBy) || has(self.adoptedBy) && self.adoptedBy != oldSelf.adoptedBy || has(self.movedBy) && (!has(oldSelf.movedBy) || self.movedBy != oldSelf.movedBy)",message="a placement is immutable, except to a move"
type SnapshotStatus struct {
	Placement *Placement `json:"placement,omitempty"`
	Content   *Content   `json:"content,omitempty"`
	// DatasetID is the UID of the record for which the ZFS snapshot was taken. It is set with the placement.
	DatasetID types.UID `json:"datasetID,omitempty"`
	// AdoptedBy is the UID of this record, if its dataset was made for an earlier one.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=36
	AdoptedBy types.UID `json:"adoptedBy,omitempty"`
	// MovedBy is the UID of the VolumeMove that last changed the placement.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=36
	MovedBy types.UID `json:"movedBy,omitempty"`
	// Key is the Secret that holds the snapshot's copy of its volume's key.
	Key *corev1.SecretReference `json:"key,omitempty"`
	// Dataset is the full ZFS name. It is set once the snapshot has been taken.
	Dataset string `json:"dataset,omitempty"`
	// ReferencedBytes is the data that the snapshot holds, shared or not.
	ReferencedBytes int64 `json:"referencedBytes,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Content describes the volume that a snapshot or a clone is made from.
type Content struct {
	Volume string `json:"volume"`
	// VolumeUID is the volume's dataset ID.
	VolumeUID types.UID         `json:"volumeUID"`
	Protocol  Protocol          `json:"protocol"`
	Size      resource.Quantity `json:"size"`
	FSType    string            `json:"fsType,omitempty"`
	Raw       bool              `json:"raw,omitempty"`
	Blank     bool              `json:"blank,omitempty"`
}

// DatasetID is as for a Volume.
func (s *Snapshot) DatasetID() types.UID { return cmp.Or(s.Status.DatasetID, s.UID) }

// Conditions returns the conditions, for reading or changing.
func (s *Snapshot) Conditions() *[]metav1.Condition { return &s.Status.Conditions }

// SnapshotList is a list of Snapshots.
//
// +kubebuilder:object:root=true
type SnapshotList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Snapshot `json:"items"`
}
