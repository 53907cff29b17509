package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// SetKind is the kind of a VolumeSet.
const SetKind = "VolumeSet"

// DefaultSetReplicas is the size of a VolumeSet whose replicas are 0 or omitted.
const DefaultSetReplicas = 3

// VolumeSet is a replicated service and the lifecycle of its storage. It
// manages a StatefulSet of the same name, on any StorageClass.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=stowage,shortName=vset
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.replicas,statuspath=.status.replicas
// +kubebuilder:printcolumn:name="Replicas",type=integer,JSONPath=`.status.replicas`
// +kubebuilder:printcolumn:name="Ready",type=integer,JSONPath=`.status.readyReplicas`
// +kubebuilder:printcolumn:name="State",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Volumes",type=string,JSONPath=`.status.conditions[?(@.type=="Expanded")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 52 && !self.metadata.name.contains('.')",message="the name must have at most 52 characters and no dot, because the Pods' host names and revision labels are made from it"
type VolumeSet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec VolumeSetSpec `json:"spec"`
	// +optional
	Status VolumeSetStatus `json:"status,omitzero"`
}

// VolumeSetList is a list of VolumeSets.
//
// +kubebuilder:object:root=true
type VolumeSetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []VolumeSet `json:"items"`
}

// VolumeSetSpec is the service that is wanted.
//
// +kubebuilder:validation:XValidation:rule="self.storage.?pvcRetentionPolicy.?whenScaled.orValue('Retain') != 'Delete' || !self.?autoscaling.?enabled.orValue(false)",message="whenScaled: Delete cannot be combined with autoscaling, because every dip in load would destroy a replica's data; use Retain"
// +kubebuilder:validation:XValidation:rule="self.storage.?pvcRetentionPolicy.?whenScaled.orValue('Retain') != 'Delete' || !self.?suspend.orValue(false)",message="whenScaled: Delete cannot be combined with suspend, because scaling to zero would destroy the data to resume from; use Retain"
type VolumeSetSpec struct {
	// Template is a Pod template. The volumes are added to it. It is kept
	// undecoded, so that one malformed template cannot break every list of sets.
	//
	// +kubebuilder:pruning:PreserveUnknownFields
	Template runtime.RawExtension `json:"template"`

	// Replicas is the number of Pods, and 3 when it is 0 or omitted. With
	// autoscaling it is only the number to start from.
	//
	// +kubebuilder:default=3
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000
	// +optional
	Replicas int32 `json:"replicas,omitempty"`

	// Suspend stops every Pod and keeps the data. It wins over autoscaling.
	//
	// +optional
	Suspend bool `json:"suspend,omitempty"`

	// +optional
	Autoscaling SetAutoscaling `json:"autoscaling,omitzero"`

	Storage SetStorage `json:"storage"`
}

// SetAutoscaling hands the number of replicas to a HorizontalPodAutoscaler.
//
// +kubebuilder:validation:XValidation:rule="!self.?enabled.orValue(false) || self.?maxReplicas.orValue(0) >= self.?minReplicas.orValue(1)",message="autoscaling needs a maxReplicas that is at least minReplicas"
type SetAutoscaling struct {
	// +optional
	Enabled bool `json:"enabled,omitempty"`

	// MinReplicas is 1 when it is omitted.
	//
	// +kubebuilder:validation:Minimum=1
	// +optional
	MinReplicas int32 `json:"minReplicas,omitempty"`

	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000
	// +optional
	MaxReplicas int32 `json:"maxReplicas,omitempty"`

	// TargetCPUUtilization is a percentage of the Pods' requests, and 80 when it is omitted.
	//
	// +kubebuilder:validation:Minimum=1
	// +optional
	TargetCPUUtilization int32 `json:"targetCPUUtilization,omitempty"`
}

// SetStorage is the storage of each replica.
//
// +kubebuilder:validation:XValidation:rule="has(self.storageClass) == has(oldSelf.storageClass) && (!has(self.storageClass) || self.storageClass == oldSelf.storageClass)",message="storageClass cannot change, because a claim cannot move to another class; create a new set"
type SetStorage struct {
	// StorageClass is the cluster's default class when it is omitted.
	//
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	// +optional
	StorageClass string `json:"storageClass,omitempty"`

	// Volumes gives each replica one claim for each entry. The names are fixed,
	// so that a volume cannot leave and come back smaller.
	//
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=8
	// +kubebuilder:validation:XValidation:rule="self.size() == oldSelf.size() && oldSelf.all(old, self.exists(v, v.name == old.name))",message="volumes cannot be added, removed or renamed, because their claims hold the replicas' data; create a new set"
	// +kubebuilder:validation:XValidation:rule="self.all(a, self.exists_one(b, a.mountPath == b.mountPath))",message="each volume needs a mountPath of its own"
	Volumes []SetVolume `json:"volumes"`

	// +kubebuilder:default={}
	// +optional
	PVCRetentionPolicy SetRetentionPolicy `json:"pvcRetentionPolicy,omitzero"`
}

// SetVolume is one volume of each replica.
type SetVolume struct {
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`

	// Size can be raised, which expands every claim of the volume.
	//
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^[0-9]+(\.[0-9]+)?([KMGTPE]i|[mkMGTPE]|[eE][0-9]{1,2})?$`
	// +kubebuilder:validation:XValidation:rule="quantity(string(self)).isGreaterThan(quantity('0'))",message="size must be more than zero"
	// +kubebuilder:validation:XValidation:rule="!quantity(string(self)).isLessThan(quantity(string(oldSelf)))",message="size cannot decrease, because Kubernetes cannot shrink a volume"
	Size resource.Quantity `json:"size"`

	// MountPath is where each container finds the volume, unless the template
	// mounts it in that container itself.
	//
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^/.+`
	MountPath string `json:"mountPath"`
}

// SetRetention is what becomes of a claim that its replica no longer needs.
//
// +kubebuilder:validation:Enum=Retain;Delete
type SetRetention string

// The kinds of retention.
const (
	SetRetain SetRetention = "Retain"
	SetDelete SetRetention = "Delete"
)

// SetRetentionPolicy says when claims are deleted.
type SetRetentionPolicy struct {
	// WhenDeleted applies to all of the set's claims when the set is deleted.
	//
	// +kubebuilder:default=Retain
	// +optional
	WhenDeleted SetRetention `json:"whenDeleted,omitempty"`

	// WhenScaled applies to the claims beyond the number of replicas.
	//
	// +kubebuilder:default=Retain
	// +optional
	WhenScaled SetRetention `json:"whenScaled,omitempty"`
}
