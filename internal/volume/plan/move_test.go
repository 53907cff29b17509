package plan

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/phase"
)

// copying returns the world of a move that has its volume and its target.
func copying() MoveWorld {
	move := &v1alpha1.VolumeMove{
		ObjectMeta: metav1.ObjectMeta{UID: "move", Finalizers: []string{api.VolumeFinalizer}},
		Status:     v1alpha1.VolumeMoveStatus{Source: &v1alpha1.Placement{Owner: "a"}, Target: &v1alpha1.Placement{Owner: "b"}},
	}
	phase.Set(move, v1alpha1.ReasonCreating)
	return MoveWorld{Move: move, Volume: &v1alpha1.Volume{Status: v1alpha1.VolumeStatus{Move: &v1alpha1.MoveLock{UID: "move"}}}, Now: time.Unix(1e9, 0)}
}

func TestTheCopyOfAVolumeInUseCatchesUpFromTimeToTime(t *testing.T) {
	w := copying()
	next := func() string { return w.Plan().Operations[0].Name }
	assert.Equal(t, "copy", next())
	w.Move.Status.CopiedAt, w.Volume.Status.Attachments = &metav1.Time{Time: w.Now}, []v1alpha1.Attachment{{}}
	assert.Equal(t, "close", next())
	w.Now = w.Now.Add(CatchUpPeriod)
	assert.Equal(t, "copy", next())
	w.Volume.Status.Attachments = nil
	assert.Equal(t, "copy", next(), "a volume is not closed for a copy that has fallen behind")
	w.Volume.Status.Move.Closed = true
	assert.Equal(t, "switch", next())
}

func TestTheSwitchAloneDecidesWhichSideOfAMoveIsDestroyed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := copying()
		ending := rapid.SampledFrom([]string{v1alpha1.ReasonCreating, v1alpha1.ReasonFailed}).Draw(t, "phase")
		phase.Set(w.Move, ending)
		if rapid.Bool().Draw(t, "deleted") {
			w.Move.DeletionTimestamp = &metav1.Time{}
		}
		if rapid.Bool().Draw(t, "copied") {
			w.Move.Status.CopiedAt = &metav1.Time{}
		}
		w.Volume.Status.MovedBy = rapid.SampledFrom([]types.UID{"", "earlier", "move"}).Draw(t, "movedBy")
		w.Maker = rapid.SampledFrom([]Run{RunOpen, RunEnded, RunUndone}).Draw(t, "maker")

		operation := w.Plan().Operations[0]

		switched, unwanted := w.Move.Switched(w.Volume), ending == v1alpha1.ReasonFailed || w.Move.DeletionTimestamp != nil
		assert.Equal(t, switched, slices.Contains(operation.Steps, payload.RetireSource))
		assert.Equal(t, !switched && unwanted, slices.Contains(operation.Steps, payload.DiscardCopy))
		assert.Equal(t, switched || unwanted, operation.Deletes, "nothing may cancel or refuse either")
		assert.Equal(t, "b", operation.Target)
	})
}

func TestADrainMovesAFewAtATimeAndNoneThatWaitsHoldsUpTheRest(t *testing.T) {
	w := DrainWorld{Owner: "a", Wanted: true}
	for i := range 7 {
		volume := v1alpha1.Volume{ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: fmt.Sprint("v", i), UID: types.UID(fmt.Sprint(i))}}
		phase.Set(&volume, v1alpha1.ReasonAvailable)
		w.Volumes = append(w.Volumes, volume)
	}
	w.Volumes[0].Labels = map[string]string{api.LabelTaskID: "t"}

	first := w.Plan()
	require.Len(t, first.Create, 6)
	assert.Len(t, first.Left, 7)
	assert.Contains(t, first.Left, "n/v0: it goes when task t releases it")
	for _, move := range first.Create[:first.Room] {
		w.Moves = append(w.Moves, *move)
	}
	assert.Zero(t, w.Plan().Room)

	meta.SetStatusCondition(w.Moves[0].Conditions(), metav1.Condition{Type: v1alpha1.ConditionStalled, Status: metav1.ConditionTrue, Message: "in use"})
	second := w.Plan()
	assert.Equal(t, 1, second.Room)
	assert.Equal(t, v1alpha1.VolumeMoveSpec{Volume: "v5", AwayFrom: "a"}, second.Create[0].Spec)
	assert.Contains(t, second.Left, "n/v1: in use")

	w.Wanted = false
	stopped := w.Plan()
	assert.Empty(t, stopped.Create)
	assert.Len(t, stopped.Delete, movesAtOnce)
}

func TestAnOwnerIsNotDrainedWhileItHasAnythingThatMatters(t *testing.T) {
	here, named := &v1alpha1.Placement{Owner: "a"}, metav1.ObjectMeta{Namespace: "n", Name: "x"}
	held := v1alpha1.VolumeMove{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{api.LabelDrain: "a"}, DeletionTimestamp: &metav1.Time{}, Finalizers: []string{"theirs"}}}
	for left, w := range map[string]DrainWorld{
		"[the backup n/x is still being sent]": {Backups: []*v1alpha1.Backup{{ObjectMeta: named, Status: v1alpha1.BackupStatus{Placement: here}}, {}}},
		"[n/x has room reserved here]":         {Pools: []v1alpha1.Pool{{Reservations: []v1alpha1.Reservation{{Volume: v1alpha1.Ref{Namespace: "n", Name: "x"}}}}}},
		"[the snapshot n/x has no volume here to move with; restore it or delete it]": {
			Snapshots: []*v1alpha1.Snapshot{{ObjectMeta: named, Status: v1alpha1.SnapshotStatus{Placement: here, Content: &v1alpha1.Content{}}}},
		},
		"[]": {Moves: []v1alpha1.VolumeMove{held}},
	} {
		w.Owner, w.Wanted = "a", true
		assert.Equal(t, left, fmt.Sprint(w.Plan().Left))
	}
}
