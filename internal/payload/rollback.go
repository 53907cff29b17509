package payload

import "github.com/stowage-dev/stowage/api"

// Rollback is a request for a rollback, with what identifies it: one of Workflow and Serial.
type Rollback struct {
	api.RollbackRequest
	// Workflow is the ID of the client's request.
	Workflow string `json:"workflow,omitempty"`
	// Serial is that of the volume's spec.
	Serial int64 `json:"serial,omitempty"`
}

// The steps of a rollback.
const (
	CheckRollback   VolumeStep = "check that the volume can be rolled back"
	InspectRollback VolumeStep = "find what would be lost"
	BeginRollback   VolumeStep = "close the volume for the rollback"
	RollBackDataset VolumeStep = "roll the dataset back"
	FinishRollback  VolumeStep = "delete the records of the later snapshots"
	AwaitRollback   VolumeStep = "wait for the driver's rollback"
)
