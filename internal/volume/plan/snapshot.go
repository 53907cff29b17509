package plan

import (
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/phase"
)

var snapshots = lifecycle{
	kind: payload.SubjectSnapshot, record: payload.RecordSnapshot, mark: payload.MarkSnapshot,
	create: []payload.VolumeStep{payload.PinSnapshot, payload.TakeSnapshot},
	drop:   []payload.VolumeStep{payload.DestroySnapshot, payload.ForgetSnapshot},
}

// SnapshotWorld is all that bears on a snapshot's plan.
type SnapshotWorld struct {
	// Snapshot is nil if there is no record.
	Snapshot *v1alpha1.Snapshot
	Maker    Run
}

// Plan returns what the snapshot's driver does next.
func (w SnapshotWorld) Plan() (p payload.VolumePlan) {
	if w.Snapshot != nil {
		p = planOf(w.Snapshot, w.Snapshot.Status.Placement)
		p.Operations = snapshots.next(w.Snapshot, phase.Of(w.Snapshot) == v1alpha1.ReasonAvailable, w.Maker)
	}
	return p
}
