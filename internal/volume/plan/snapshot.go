package plan

import (
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/phase"
)

var snapshots = lifecycle{
	kind: payload.SubjectSnapshot, record: payload.RecordSnapshot, adopt: payload.AdoptSnapshot, mark: payload.MarkSnapshot,
	create: []payload.VolumeStep{payload.PinSnapshot, payload.TakeSnapshot},
	drop: map[v1alpha1.RetainReason][]payload.VolumeStep{
		"":                       {payload.DestroySnapshot, payload.ForgetSnapshot},
		v1alpha1.RetainNamespace: {payload.FollowVolume, payload.ForgetSnapshot},
		v1alpha1.RetainPolicy:    {payload.ForgetSnapshot},
		v1alpha1.RetainCRD:       {payload.ForgetSnapshot},
		v1alpha1.RetainUndone:    {payload.ForgetSnapshot},
	},
}

// SnapshotWorld is all that bears on a snapshot's plan.
type SnapshotWorld struct {
	// Snapshot is nil if there is no record.
	Snapshot *v1alpha1.Snapshot
	Maker    Run
	// Contents refer to the name, and so perhaps to an earlier snapshot that had it.
	Contents []*Content
}

// Plan returns what the snapshot's driver does next.
func (w SnapshotWorld) Plan() payload.VolumePlan {
	p := w.own()
	p.Operations = w.withContents(p.Operations)
	return p
}

// own returns the plan for the record itself.
func (w SnapshotWorld) own() (p payload.VolumePlan) {
	s := w.Snapshot
	if s == nil {
		return p
	}
	p = planOf(s, s.Status.Placement)
	available := phase.Of(s) == v1alpha1.ReasonAvailable
	if p.Operations = snapshots.next(s, available, w.Maker); available && !deleting(s) && NotedID(s) != s.DatasetID() {
		p.Operations = snapshots.operation(s, "note the dataset ID of", payload.PinSnapshot)
	}
	return p
}
