package plan

import (
	"time"

	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/phase"
)

// CatchUpPeriod is how often the copy of a volume that stays in use is brought up to date. That bounds
// what is left to send while the volume is closed, and what the move's snapshots keep on the source.
const CatchUpPeriod = 10 * time.Minute

var moves = lifecycle{kind: payload.SubjectMove, mark: payload.MarkMove}

// MoveWorld is all that bears on a move's plan.
type MoveWorld struct {
	// Move is nil if there is no record.
	Move  *v1alpha1.VolumeMove
	Maker Run
	// Volume is the one that the move names, or nil.
	Volume *v1alpha1.Volume
	Now    time.Time
}

// Plan returns what the move's driver does next. Once the volume is switched, nothing turns it back.
func (w MoveWorld) Plan() (p payload.VolumePlan) {
	m := w.Move
	if m == nil {
		return p
	}
	p = planOf(m, m.Status.Source)
	done, unwanted := phase.Of(m) == v1alpha1.ReasonAvailable, deleting(m) || phase.Of(m) == v1alpha1.ReasonFailed
	finishing := m.Holds(w.Volume) && m.Switched(w.Volume)
	switch {
	case finishing && !done:
		p.Operations = moves.operation(m, "finish", payload.ServeCopy, payload.RetireSource, payload.FinishMove, payload.ForgetMove)
	case (done || unwanted) && !hasFinalizer(m) && !m.Holds(w.Volume):
		return p
	case done:
		p.Operations = moves.operation(m, "finish", payload.ForgetMove)
	case unwanted:
		p.Operations = moves.operation(m, "undo", payload.AbandonMove, payload.WithdrawOffer, payload.DiscardCopy, payload.ForgetMove)
	case p.DependsOnMaker && w.Maker == RunOpen:
		return p
	case p.DependsOnMaker && w.Maker == RunUndone:
		p.Operations = moves.undo(m)
	default:
		p.Operations = w.advance()
	}
	o := &p.Operations[0]
	if o.Deletes = finishing || done || unwanted; m.Status.Target != nil {
		o.Target = m.Status.Target.Owner
	}
	return p
}

// advance returns the next operation of a move that has yet to switch its volume.
func (w MoveWorld) advance() []payload.VolumeOperation {
	m := w.Move
	switch copied := m.Status.CopiedAt; {
	case m.Status.Target == nil || !m.Holds(w.Volume):
		return moves.operation(m, "begin", payload.RecordMove, payload.LockVolume, payload.MeasureVolume, payload.PlaceMove)
	case w.Volume.Closed():
		return moves.operation(m, "switch", payload.OfferVolume, payload.CopyVolume, payload.SwitchVolume)
	case copied == nil || w.Now.Sub(copied.Time) >= CatchUpPeriod:
		return moves.operation(m, "copy", payload.MeasureVolume, payload.PlaceMove, payload.OfferVolume, payload.CopyVolume)
	}
	// The first two also show that both owners are there, so that the volume is not closed in vain.
	return moves.operation(m, "close", payload.MeasureVolume, payload.PlaceMove, payload.CloseVolume)
}
