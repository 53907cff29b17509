package payload

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// Placing asks for a recorded volume to be given a pool.
type Placing struct {
	Volume  v1alpha1.Ref `json:"volume"`
	Patient bool         `json:"patient,omitempty"`
}

// Import is a dataset that is to be, or has been, imported.
type Import struct {
	// Volume is set once there is a record.
	Volume    v1alpha1.Ref       `json:"volume,omitzero"`
	Path      string             `json:"path"`
	Protocol  v1alpha1.Protocol  `json:"protocol"`
	Placement v1alpha1.Placement `json:"placement"`
}

// Located is a record and the owner whose agent has work to do for it.
type Located struct {
	// Ref has no UID when there is no such record.
	Ref v1alpha1.Ref `json:"ref,omitzero"`
	// Owner is empty when no agent is needed.
	Owner string `json:"owner,omitempty"`
	// Domain is that of the nodes that may use the record's data.
	Domain v1alpha1.Domain `json:"domain,omitempty"`
}

// Goal is what a request waits for: by default, that a record is in service as its spec says.
type Goal struct {
	Record v1alpha1.Ref `json:"record"`
	// Bytes is the least size that the volume and its PV must have.
	Bytes int64 `json:"bytes,omitempty"`
	// Gone waits for the end of a deletion instead.
	Gone bool `json:"gone,omitempty"`
}

// SubjectKind is a kind of object on which an operation is shown.
type SubjectKind string

// The kinds of subject.
const (
	SubjectVolume     SubjectKind = "Volume"
	SubjectSnapshot   SubjectKind = "Snapshot"
	SubjectClaim      SubjectKind = "PersistentVolumeClaim"
	SubjectAttachment SubjectKind = "VolumeAttachment"
	// SubjectPersistentVolume has no place to show a stall.
	SubjectPersistentVolume SubjectKind = "PersistentVolume"
)

// Stall tells an object's readers why an operation on it does not go on.
type Stall struct {
	Kind SubjectKind  `json:"kind"`
	Ref  v1alpha1.Ref `json:"ref"`
	// Message is empty once the operation goes on again.
	Message string `json:"message,omitempty"`
	// Failed is set when it never will.
	Failed bool       `json:"failed,omitempty"`
	Reason api.Reason `json:"reason,omitempty"`
	// Generation is that of the record from which the operation was planned.
	Generation int64 `json:"generation,omitempty"`
}

// Leak is a dataset, an export or a key whose record is gone.
type Leak struct {
	// Objects lists what was found, each as "Kind/name".
	Objects []string `json:"objects"`
	// Record and the two fields after it are the dataset's ownership properties, if it has any.
	Record       v1alpha1.Ref `json:"record,omitzero"`
	Task         api.TaskID   `json:"task,omitempty"`
	Installation string       `json:"installation,omitempty"`
	PoolGUID     string       `json:"poolGUID,omitempty"`
	// Dataset is the full ZFS name.
	Dataset string `json:"dataset,omitempty"`
	// Key is set if it is the key of a deleted volume whose dataset has gone. Record then holds only the dataset ID.
	Key bool `json:"key,omitempty"`
	// Kept says why the leak must be left alone.
	Kept string `json:"kept,omitempty"`
}

// LedgerSweep is what a sweep found in the StorageNodes.
type LedgerSweep struct {
	// Online lists the owners whose hosts can be searched.
	Online []string        `json:"online,omitempty"`
	Report api.SweepReport `json:"report"`
	Keys   DeletedKeys     `json:"keys,omitempty"`
}

// DeletedKeys holds, by pool GUID, the IDs of the deleted volumes whose keys are kept for their datasets.
type DeletedKeys map[string][]types.UID
