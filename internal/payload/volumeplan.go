package payload

import (
	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// VolumePlan is what the driver of a volume or a snapshot does next. With no operations, it is at rest.
type VolumePlan struct {
	// Record and Generation are empty if there is no record.
	Record     Located `json:"record,omitzero"`
	Generation int64   `json:"generation,omitempty"`
	// DependsOnMaker is set when the plan may change with the end of the workflow that made the record.
	DependsOnMaker bool              `json:"dependsOnMaker,omitempty"`
	Operations     []VolumeOperation `json:"operations,omitempty"`
}

// VolumeOperation is a list of steps, of which each needs the one before.
type VolumeOperation struct {
	Name string `json:"name"`
	// Kind and Subject name the object that asks for the operation. Its stalls are shown there.
	Kind    SubjectKind  `json:"kind"`
	Subject v1alpha1.Ref `json:"subject"`
	Steps   []VolumeStep `json:"steps"`
	// Undo, if set, runs when a step is refused or canceled.
	Undo VolumeStep `json:"undo,omitempty"`
	// Deletes marks the steps of a deletion, for which even a refusal is only a wait.
	Deletes bool `json:"deletes,omitempty"`

	// Query is what FindDataset looks for.
	Query DatasetQuery `json:"query,omitzero"`
	// Request, if set, is the record that RecordVolume creates, and on which the steps act.
	Request *api.VolumeRequest `json:"request,omitempty"`

	// Target is the owner that takes a move's steps on its target.
	Target string `json:"target,omitempty"`
	// Rollback is the argument of a rollback's steps.
	Rollback Rollback `json:"rollback,omitzero"`
	// The rest are arguments, as in the requests of package api.
	Bytes           int64  `json:"bytes,omitempty"`
	Patient         bool   `json:"patient,omitempty"`
	AttributesClass string `json:"attributesClass,omitempty"`
	Maker           string `json:"maker,omitempty"`
}

// VolumeStep is one activity, but for FindDataset, which asks each storage owner. Its value is what Temporal's web UI shows beside the activity's name.
type VolumeStep string

// The steps that create and delete a volume.
const (
	RecordVolume  VolumeStep = "record the volume"
	RecordClaim   VolumeStep = "record the claim's volume"
	PlaceVolume   VolumeStep = "choose a pool and reserve room"
	ServeVolume   VolumeStep = "create and export the dataset"
	PublishVolume VolumeStep = "publish the volume"
	ReclaimVolume VolumeStep = "apply the reclaim policy"
	MarkVolume    VolumeStep = "mark the volume for deletion"
	VacateVolume  VolumeStep = "wait until it is unused, and delete its PV"
	DestroyVolume VolumeStep = "unexport, and destroy unless imported"
	ForgetVolume  VolumeStep = "release its room, key and record"
)

// The steps by which a dataset outlives its record, and gets another.
const (
	LeaveVolume     VolumeStep = "let go of its PV and claim"
	UnexportVolume  VolumeStep = "unexport, and keep the dataset"
	FollowVolume    VolumeStep = "destroy the snapshot if its volume was deleted"
	FindDataset     VolumeStep = "look for a retained dataset"
	AssignDataset   VolumeStep = "write the new record's name on the dataset"
	UnassignDataset VolumeStep = "write the earlier name back on the dataset"
	AdoptVolume     VolumeStep = "give the volume its retained dataset"
	AdoptSnapshot   VolumeStep = "give the snapshot its retained dataset"
)

// The steps that change a volume in service.
const (
	GrantGrowth       VolumeStep = "reserve room and grant the size"
	RaiseClaim        VolumeStep = "raise the claim's request"
	RevokeGrowth      VolumeStep = "release the room"
	RecordAttributes  VolumeStep = "record the attributes"
	GrantAttachment   VolumeStep = "grant the volume to the node"
	RevokeAttachment  VolumeStep = "revoke the node's grant"
	SyncGrants        VolumeStep = "match the grants to the attachments"
	AdmitNodes        VolumeStep = "export to the attached nodes"
	SyncVolume        VolumeStep = "make the host match the record"
	PublishCapacity   VolumeStep = "show the size on the claim and the PV"
	PublishAttributes VolumeStep = "show the class on the claim and the PV"
	ConfirmAttachment VolumeStep = "confirm the attachment"
	ForgetAttachment  VolumeStep = "let the attachment go"
	ClearStall        VolumeStep = "remove the condition Stalled"
)

// The steps that create and delete a snapshot.
const (
	RecordSnapshot  VolumeStep = "record the snapshot"
	PinSnapshot     VolumeStep = "find the volume's pool"
	TakeSnapshot    VolumeStep = "take the snapshot"
	MarkSnapshot    VolumeStep = "mark the snapshot for deletion"
	DestroySnapshot VolumeStep = "destroy the snapshot"
	ForgetSnapshot  VolumeStep = "release its key and record"
)

// The steps that only a request takes.
const (
	LocateImport    VolumeStep = "find the dataset's pool"
	InspectImport   VolumeStep = "inspect the dataset"
	PlaceImport     VolumeStep = "hand the import to its driver"
	ConfirmVolume   VolumeStep = "hand the volume to its driver"
	ConfirmSnapshot VolumeStep = "hand the snapshot to its driver"
	AwaitVolume     VolumeStep = "wait for the volume's driver"
	AwaitSnapshot   VolumeStep = "wait for the snapshot's driver"
)
