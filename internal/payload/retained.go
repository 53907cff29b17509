package payload

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// RetainedPageSize keeps a list of retained datasets well within one payload.
const RetainedPageSize = 500

// DatasetQuery selects among the datasets that have no record: by ID, or else by
// Record, or else all whose IDs come after After.
type DatasetQuery struct {
	ID types.UID `json:"id,omitempty"`
	// Record is the name of the last record that the dataset had.
	Record v1alpha1.Ref `json:"record,omitzero"`
	// Snapshot says which kind ID or Record must name.
	Snapshot bool `json:"snapshot,omitempty"`
	// Required makes it an error to find nothing.
	Required bool      `json:"required,omitempty"`
	After    types.UID `json:"after,omitempty"`
}

// Owners are the names of the storage owners. One that is yet to report counts as online.
type Owners struct {
	Online  []string `json:"online,omitempty"`
	Offline []string `json:"offline,omitempty"`
}

// Adoption pairs a retained dataset with the record that is to have it.
type Adoption struct {
	Record   v1alpha1.Ref `json:"record"`
	ID       types.UID    `json:"id"`
	PoolGUID string       `json:"poolGUID"`
	// Previous is the name that the dataset had when it was found.
	Previous v1alpha1.Ref `json:"previous"`
}
