package payload

import "github.com/stowage-dev/stowage/api/v1alpha1"

// SubjectContent is the cluster's side of a VolumeSnapshot.
const SubjectContent SubjectKind = "VolumeSnapshotContent"

// The steps that serve a VolumeSnapshotContent.
const (
	RecordContent  VolumeStep = "record the content's snapshot"
	PublishContent VolumeStep = "show the snapshot's state on the content"
	ReleaseContent VolumeStep = "let the content go"
)

// ContentRequest asks for the Snapshot of a VolumeSnapshotContent.
type ContentRequest struct {
	Content v1alpha1.Ref `json:"content"`
	// Retained describes the dataset that the content names, if it names one.
	Retained v1alpha1.SnapshotSpec `json:"retained,omitzero"`
}
