package api

import "github.com/stowage-dev/stowage/api/v1alpha1"

// The workflows of moves.
const (
	// WorkflowVolumeMove is the driver of a VolumeMove, as WorkflowVolume is of a Volume.
	WorkflowVolumeMove = "VolumeMove"
	// WorkflowMoveVolume takes a MoveRequest.
	WorkflowMoveVolume = "MoveVolume"
	// WorkflowDrain is the driver of a StorageNode's drain. It takes the Ref of that StorageNode.
	WorkflowDrain = "Drain"
	// WorkflowDrainOwner takes a DrainRequest.
	WorkflowDrainOwner = "DrainOwner"
)

// LabelDrain is on each VolumeMove that a drain has made. Its value is the owner's name.
const LabelDrain = "stowage.dev/drain"

// MoveDriverID returns the ID of a move's WorkflowVolumeMove.
func MoveDriverID(move v1alpha1.Ref) string { return "move/" + move.String() }

// MoveWorkflowID returns the ID of the request that makes a move.
func MoveWorkflowID(move v1alpha1.Ref) string { return MoveDriverID(move) + "/create" }

// DrainDriverID returns the ID of an owner's WorkflowDrain.
func DrainDriverID(owner v1alpha1.Ref) string { return "drain/" + owner.Name }

// MoveRequest asks for a volume to be moved. Its VolumeMove is deleted when it ends.
type MoveRequest struct {
	// Ref names the VolumeMove.
	Ref  v1alpha1.Ref            `json:"ref"`
	Spec v1alpha1.VolumeMoveSpec `json:"spec,omitzero"`
	// Maker is as in a VolumeRequest.
	Maker string `json:"maker,omitempty"`
}

// DrainRequest asks for an owner to be drained, or with Stop to take volumes again.
type DrainRequest struct {
	Owner string `json:"owner"`
	Stop  bool   `json:"stop,omitempty"`
}
