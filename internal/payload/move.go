package payload

import "github.com/stowage-dev/stowage/api/v1alpha1"

// SubjectMove is the kind of a VolumeMove.
const SubjectMove SubjectKind = "VolumeMove"

// The steps of a move that run in the cluster.
const (
	RecordMove   VolumeStep = "record the move"
	ConfirmMove  VolumeStep = "hand the move to its driver"
	LockVolume   VolumeStep = "keep other moves from the volume"
	PlaceMove    VolumeStep = "choose the target pool and reserve room"
	CloseVolume  VolumeStep = "close the volume once it is detached"
	SwitchVolume VolumeStep = "switch the volume to its copy"
	FinishMove   VolumeStep = "record that the move is done"
	AbandonMove  VolumeStep = "give the volume back"
	ForgetMove   VolumeStep = "release the move's room and record"
	MarkMove     VolumeStep = "delete the move"
	AwaitMove    VolumeStep = "wait for the move's driver"
)

// The steps of a move that run on its source.
const (
	MeasureVolume VolumeStep = "measure the volume's snapshots"
	OfferVolume   VolumeStep = "take a snapshot, and offer it to the target"
	WithdrawOffer VolumeStep = "stop sending, and destroy the move's snapshots"
	RetireSource  VolumeStep = "destroy the source"
)

// The steps of a move that run on its target.
const (
	CopyVolume  VolumeStep = "receive what the copy lacks, and check it"
	ServeCopy   VolumeStep = "export the copy, and open the volume"
	DiscardCopy VolumeStep = "destroy the unfinished copy"
)

// MovePlacing asks for a move to be given a target.
type MovePlacing struct {
	Move v1alpha1.Ref `json:"move"`
	// SnapshotBytes is what the volume's snapshots will keep there.
	SnapshotBytes int64 `json:"snapshotBytes,omitempty"`
	Patient       bool  `json:"patient,omitempty"`
}

// Drain says how the drain of an owner stands.
type Drain struct {
	Owner string `json:"owner"`
	// Wanted is false once the StorageNode no longer asks for it.
	Wanted bool `json:"wanted,omitempty"`
	// Left describes what the owner still has.
	Left []string `json:"left,omitempty"`
}
