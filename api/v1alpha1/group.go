// Package v1alpha1 holds the records of the API group stowage.dev. They outlive
// Temporal's retention, and their resource versions make placement a
// compare-and-swap. A spec is what a tenant asks for. A status is written only
// by Stowage, so whatever grants access to storage is kept there.
//
// Run "make generate" after changing a type or a marker.
//
// +kubebuilder:object:generate=true
// +groupName=stowage.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion names this API.
var GroupVersion = schema.GroupVersion{Group: "stowage.dev", Version: "v1alpha1"}

// AddToScheme registers every kind of this API.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&StorageNode{}, &StorageNodeList{},
		&Volume{}, &VolumeList{},
		&Snapshot{}, &SnapshotList{},
		&VolumeMove{}, &VolumeMoveList{},
		&VolumeSet{}, &VolumeSetList{},
		&Backup{}, &BackupList{},
		&BackupStore{}, &BackupStoreList{},
		&VolumeSchedule{}, &VolumeScheduleList{},
	)
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}

// The types of the conditions on records.
const (
	// ConditionReady says whether the record can be used.
	ConditionReady = "Ready"
	// ConditionStalled is present while an operation waits, and after one fails. Its reason is
	// ReasonWaiting, ReasonFailed, or the api.Reason for which a step was refused.
	ConditionStalled = "Stalled"
	// ConditionUsed is on a Volume from the first time that a node is granted it.
	ConditionUsed = "Used"
	// ConditionRetained is on a record that is being deleted while its dataset stays.
	ConditionRetained = "Retained"
	// ConditionDestroyed is on an encrypted Volume once its dataset is gone, so that its key may go too.
	ConditionDestroyed = "Destroyed"
	// ConditionDrained is on a StorageNode that asks to be drained. While it is false, it says what is left.
	ConditionDrained = "Drained"
)

// The reasons of those conditions.
const (
	ReasonAvailable = "Available"
	ReasonCreating  = "Creating"
	ReasonDeleting  = "Deleting"
	ReasonWaiting   = "Waiting"
	ReasonFailed    = "Failed"
	// ReasonOffline marks a StorageNode whose agent has stopped reporting.
	ReasonOffline = "Offline"
	// ReasonNoUsablePool marks a StorageNode whose agent finds none of its pools fit.
	ReasonNoUsablePool = "NoUsablePool"
)

// RetainReason is the reason of ConditionRetained.
type RetainReason string

// The reasons for which a dataset outlives its record.
const (
	// RetainNamespace is for a record that goes only because its namespace does.
	RetainNamespace RetainReason = "NamespaceDeleted"
	// RetainRebound is RetainNamespace for a volume whose PV is bound in another namespace.
	RetainRebound RetainReason = "BoundElsewhere"
	// RetainPolicy is RetainNamespace for a snapshot that a VolumeSnapshotContent retains, whatever becomes of its volume.
	RetainPolicy RetainReason = "DeletionPolicy"
	// RetainCRD is for a record that goes only because its CustomResourceDefinition does.
	RetainCRD RetainReason = "CRDDeleted"
	// RetainUndone is for an adoption that failed or was canceled.
	RetainUndone RetainReason = "AdoptionUndone"
)
