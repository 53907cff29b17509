package v1alpha1

import "k8s.io/apimachinery/pkg/types"

// Rollback asks for a volume to be returned to one of its snapshots, once.
type Rollback struct {
	// Serial must be higher than that of any earlier rollback, or this one is ignored. So a
	// manifest that is applied again, or an older one, loses no data.
	// +kubebuilder:validation:Minimum=1
	Serial int64 `json:"serial"`
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Snapshot string `json:"snapshot"`
	// DeleteSnapshots must name every later snapshot of the volume, since none can outlast the rollback.
	// +listType=set
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:MaxLength=253
	DeleteSnapshots []string `json:"deleteSnapshots,omitempty"`
}

// RollbackState says how far a rollback has come.
//
// +kubebuilder:validation:Enum=Running;Done;Refused
type RollbackState string

// The states of a rollback.
const (
	// RollbackRunning keeps the volume from being attached, snapshotted or cloned.
	RollbackRunning RollbackState = "Running"
	RollbackDone    RollbackState = "Done"
	// RollbackRefused means that the volume's data is as it was.
	RollbackRefused RollbackState = "Refused"
)

// RollbackStatus describes a volume's latest rollback.
type RollbackStatus struct {
	// Request is the ID of the workflow that asked for it. It is empty if the spec did.
	Request  string        `json:"request,omitempty"`
	Snapshot SnapshotID    `json:"snapshot"`
	State    RollbackState `json:"state"`
	// Message says why it was refused.
	Message string `json:"message,omitempty"`
	// Delete holds the later snapshots that may be destroyed. Once it has ended,
	// it holds those that were, until their records have been deleted too.
	// +listType=atomic
	Delete []SnapshotID `json:"delete,omitempty"`
}

// SnapshotID is the name of a Snapshot in the same namespace, and its dataset ID.
type SnapshotID struct {
	Name      string    `json:"name"`
	DatasetID types.UID `json:"datasetID,omitempty"`
}

// RollingBack reports whether the volume's data is about to be replaced.
func (v *Volume) RollingBack() bool {
	return v.Status.Rollback != nil && v.Status.Rollback.State == RollbackRunning
}
