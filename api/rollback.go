package api

import "github.com/stowage-dev/stowage/api/v1alpha1"

// WorkflowRollBackVolume takes a RollbackRequest and returns a RollbackLoss. It answers QueryStatus.
const WorkflowRollBackVolume = "RollBackVolume"

// RollbackRequest asks for a volume to be returned to one of its snapshots.
type RollbackRequest struct {
	Volume   v1alpha1.Ref `json:"volume"`
	Snapshot string       `json:"snapshot"`
	// DeleteSnapshots must name every later snapshot of the volume, or the request is refused.
	DeleteSnapshots []string `json:"deleteSnapshots,omitempty"`
	// DryRun only finds out what would be lost, and needs no DeleteSnapshots.
	DryRun bool `json:"dryRun,omitempty"`
}

// RollbackLoss is what a rollback destroys.
type RollbackLoss struct {
	// WrittenBytes is the volume's data that the snapshot lacks.
	WrittenBytes int64 `json:"writtenBytes"`
	// Snapshots are the later ones, oldest first.
	Snapshots []string `json:"snapshots,omitempty"`
}
