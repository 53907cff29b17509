package v1alpha1

import (
	"encoding/json"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// A backup tool may restore a record's status too. That status was an earlier record's, and proves nothing
// about this one: the dataset may have gone since, or have another record. So it is dropped
// as the record is read, and the record must adopt its dataset like any other that was restored.

// UnmarshalJSON reads a volume, without a status that was another record's.
func (v *Volume) UnmarshalJSON(data []byte) error {
	type plain Volume
	err := json.Unmarshal(data, (*plain)(v))
	dataset := v.Status.Dataset
	if v.Imported() {
		dataset = ""
	}
	if restoredStatus(v.UID, v.Status.AdoptedBy, v.Status.DatasetID, dataset) {
		v.Status = VolumeStatus{}
	}
	return err
}

// UnmarshalJSON reads a snapshot, without a status that was another record's.
func (s *Snapshot) UnmarshalJSON(data []byte) error {
	type plain Snapshot
	err := json.Unmarshal(data, (*plain)(s))
	if restoredStatus(s.UID, s.Status.AdoptedBy, s.Status.DatasetID, s.Status.Dataset) {
		s.Status = SnapshotStatus{}
	}
	return err
}

func restoredStatus(record, adoptedBy, datasetID types.UID, dataset string) bool {
	if datasetID == "" {
		// Version 1 has the ID only at the end of the dataset's name.
		return dataset != "" && !strings.HasSuffix(dataset, string(record))
	}
	return datasetID != record && adoptedBy != record
}
