package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/volume/phase"
)

const (
	// movesAtOnce bounds the moves of a drain that are at work. One that waits does not count.
	movesAtOnce = 4
	// retryAfter is how long a drain shows a move that has failed, before it makes another.
	retryAfter = 5 * time.Minute
)

// DrainWorld is all that bears on the drain of an owner.
type DrainWorld struct {
	Owner string
	// Wanted says whether its StorageNode asks for one.
	Wanted bool
	// Pools and Volumes are the owner's. Moves, Snapshots and Backups are those of every owner.
	Pools     []v1alpha1.Pool
	Volumes   []v1alpha1.Volume
	Moves     []v1alpha1.VolumeMove
	Snapshots []*v1alpha1.Snapshot
	Backups   []*v1alpha1.Backup
	Now       time.Time
}

// DrainPlan is what a drain does next.
type DrainPlan struct {
	// Create holds each move that is due. At most Room of them may be made.
	Create, Delete []*v1alpha1.VolumeMove
	Room           int
	// Left describes what it waits for. With nothing left, it is over.
	Left []string
}

// Plan gives each of the owner's volumes a move, a few at a time. If the drain is not wanted, it cancels them.
func (w DrainWorld) Plan() (p DrainPlan) {
	moving := map[string]bool{}
	p.Room = movesAtOnce
	for i := range w.Moves {
		move := &w.Moves[i]
		own, volume := move.Labels[api.LabelDrain] == w.Owner, move.Namespace+"/"+move.Spec.Volume
		if deleting(move) && !hasFinalizer(move) || !own && (!w.Wanted || !w.involves(move)) {
			continue
		}
		if own && !deleting(move) && (!w.Wanted || w.spent(move)) {
			p.Delete = append(p.Delete, move)
		}
		state := cmp.Or(phase.Description(move), "it is being moved")
		if stall := meta.FindStatusCondition(move.Status.Conditions, v1alpha1.ConditionStalled); stall != nil {
			state = stall.Message
		} else if phase.Of(move) != v1alpha1.ReasonAvailable {
			p.Room--
		}
		moving[volume], p.Left = true, append(p.Left, volume+": "+state)
	}
	if !w.Wanted {
		return p
	}
	present := map[types.UID]bool{}
	for i := range w.Volumes {
		volume := &w.Volumes[i]
		ref, state := v1alpha1.RefTo(volume).String(), immovable(volume)
		switch present[volume.DatasetID()] = true; {
		case moving[ref]:
			continue
		case state == "":
			p.Create = append(p.Create, w.moveOf(volume))
		}
		p.Left = append(p.Left, ref+": "+cmp.Or(state, "it is yet to be moved"))
	}
	for _, snapshot := range w.Snapshots {
		if status := snapshot.Status; status.Placement != nil && status.Placement.Owner == w.Owner &&
			!present[status.Content.VolumeUID] && !moving[snapshot.Namespace+"/"+status.Content.Volume] {
			p.Left = append(p.Left, fmt.Sprintf("the snapshot %s has no volume here to move with; restore it or delete it", v1alpha1.RefTo(snapshot)))
		}
	}
	p.Left = append(p.Left, w.underWay(present)...)
	slices.Sort(p.Left)
	return p
}

// underWay describes the backups that the owner is sending, and the volumes that it has room reserved for and does not have yet.
func (w DrainWorld) underWay(present map[types.UID]bool) (left []string) {
	for _, backup := range w.Backups {
		if at := backup.Status.Placement; at != nil && at.Owner == w.Owner {
			left = append(left, fmt.Sprintf("the backup %s is still being sent", v1alpha1.RefTo(backup)))
		}
	}
	for _, pool := range w.Pools {
		for _, held := range pool.Reservations {
			if !present[held.Volume.UID] {
				left = append(left, fmt.Sprintf("%s has room reserved here", held.Volume))
			}
		}
	}
	return left
}

// involves reports whether a move may have a dataset on the owner.
func (w DrainWorld) involves(move *v1alpha1.VolumeMove) bool {
	return hasFinalizer(move) && slices.ContainsFunc([]*v1alpha1.Placement{move.Status.Source, move.Status.Target}, func(at *v1alpha1.Placement) bool {
		return at != nil && at.Owner == w.Owner
	})
}

// spent reports whether a drain has no more use for one of its moves.
func (w DrainWorld) spent(move *v1alpha1.VolumeMove) bool {
	if phase.Of(move) != v1alpha1.ReasonFailed {
		return phase.Of(move) == v1alpha1.ReasonAvailable
	}
	failed := meta.FindStatusCondition(move.Status.Conditions, v1alpha1.ConditionStalled)
	return failed == nil || w.Now.Sub(move.CreationTimestamp.Time) >= retryAfter || !slices.ContainsFunc(w.Volumes, func(volume v1alpha1.Volume) bool {
		return volume.Namespace == move.Namespace && volume.Name == move.Spec.Volume
	})
}

// immovable says why a volume gets no move, or "".
func immovable(volume *v1alpha1.Volume) string {
	switch task := volume.Labels[api.LabelTaskID]; {
	case markedForDeletion(volume):
		return "it is being deleted"
	case task != "":
		return "it goes when task " + task + " releases it"
	case volume.Imported():
		return "an import cannot be moved; delete its record, which keeps the data"
	case phase.Of(volume) == v1alpha1.ReasonFailed:
		return "it could not be created; delete it"
	case !Created(volume):
		return "it is still being created"
	}
	return ""
}

func (w DrainWorld) moveOf(volume *v1alpha1.Volume) *v1alpha1.VolumeMove {
	return &v1alpha1.VolumeMove{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: volume.Namespace, Name: "drain-" + w.Owner + "-" + string(volume.UID), Labels: map[string]string{api.LabelDrain: w.Owner},
		},
		Spec: v1alpha1.VolumeMoveSpec{Volume: volume.Name, AwayFrom: w.Owner},
	}
}

// Abridge keeps what a drain has left short enough for a condition.
func Abridge(left []string) []string {
	const shown = 5
	if len(left) <= shown {
		return left
	}
	return append(slices.Clone(left[:shown]), fmt.Sprintf("and %d more", len(left)-shown))
}
