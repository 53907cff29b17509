package api

import (
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// RetainedDataset is a volume's dataset, or a ZFS snapshot, that has no record.
type RetainedDataset struct {
	// Dataset is the full ZFS name, which ends in ID.
	Dataset  string    `json:"dataset"`
	ID       types.UID `json:"id"`
	Owner    string    `json:"owner"`
	PoolGUID string    `json:"poolGUID"`
	// Record is the last record that it had.
	Record   v1alpha1.Ref `json:"record"`
	Snapshot bool         `json:"snapshot,omitempty"`
	// Content describes the volume, or the one of which this is a snapshot.
	Content   v1alpha1.Content `json:"content"`
	UsedBytes int64            `json:"usedBytes"`
	Encrypted bool             `json:"encrypted,omitempty"`
}

// RetainedList holds retained datasets in the order of their IDs.
type RetainedList struct {
	Items []RetainedDataset `json:"items"`
	// Unsearched names each owner or pool that could not be read, and says why.
	Unsearched []string `json:"unsearched,omitempty"`
	// More is set on a page that is not the last.
	More bool `json:"more,omitempty"`
}

// DatasetID returns the ID in which the ZFS name of a volume or a snapshot ends.
func DatasetID(dataset string) types.UID {
	return types.UID(dataset[strings.LastIndexAny(dataset, "/@")+1:])
}
