package schedule

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/volume/phase"
)

var monday = time.Date(2027, time.January, 4, 0, 30, 0, 0, time.UTC)

func pruned(copies []Copy, keep v1alpha1.Keep) []Copy {
	doomed := Prune(copies, keep)
	return slices.DeleteFunc(slices.Clone(copies), func(c Copy) bool { return slices.Contains(doomed, c) })
}

func TestTheLastCopyOfEachHourDayAndWeekIsKept(t *testing.T) {
	var copies []Copy
	for hour := range 17*24 + 6 {
		at := monday.Add(time.Duration(hour) * time.Hour)
		copies = pruned(append(copies, Copy{Name: at.Format("Mon 02 15h"), Time: at, State: Finished, Own: true}), v1alpha1.Keep{Hourly: 2, Daily: 3, Weekly: 3})
	}
	var names []string
	for _, c := range copies {
		names = append(names, c.Name)
	}
	assert.Equal(t, []string{"Sun 10 23h", "Sun 17 23h", "Tue 19 23h", "Wed 20 23h", "Thu 21 04h", "Thu 21 05h"}, names)
}

func TestPruningBreaksNoChainKeepsEachDatasetsNewestAndStaysBounded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		count := rapid.Int32Range(0, 3)
		keep := v1alpha1.Keep{Hourly: count.Draw(t, "hourly"), Daily: count.Draw(t, "daily"), Weekly: 1 + count.Draw(t, "weekly")}
		maxChain := rapid.IntRange(1, 5).Draw(t, "maxChain")
		var copies []Copy
		now, length, newest, others := monday, map[string]int{}, map[types.UID]Copy{}, 0
		for i := range rapid.IntRange(1, 80).Draw(t, "runs") {
			now = now.Add(time.Duration(rapid.IntRange(1, 3000).Draw(t, "minutes")) * time.Minute)
			c := Copy{
				Name: fmt.Sprint(i), URL: fmt.Sprint("url", i), Time: now, Volume: "data", Own: rapid.IntRange(0, 20).Draw(t, "own") < 20,
				Dataset: rapid.SampledFrom([]types.UID{"a", "b"}).Draw(t, "dataset"), State: rapid.SampledFrom([]State{Finished, Finished, Failed}).Draw(t, "state"),
			}
			if parent := newest[c.Dataset]; c.State == Finished {
				if length[parent.URL] < maxChain {
					c.Parent = parent.URL
				}
				length[c.URL], newest[c.Dataset] = length[c.Parent]+1, c
			}
			if !c.Own {
				others++
			}
			copies = pruned(append(copies, c), keep)

			assert.Contains(t, copies, c)
			for _, last := range newest {
				assert.Contains(t, copies, last)
			}
			for _, kept := range copies {
				assert.True(t, kept.Parent == "" || slices.ContainsFunc(copies, func(p Copy) bool { return p.URL == kept.Parent }), "%v has lost its parent", kept)
			}
			assert.Len(t, slices.DeleteFunc(slices.Clone(copies), func(c Copy) bool { return c.Own }), others)
			assert.LessOrEqual(t, len(copies), (2*int(keep.Hourly+keep.Daily+keep.Weekly)+others)*maxChain+1)
		}
	})
}

func TestAVolumeIsSelectedByItsOwnLabelsItsClaimsAndItsClass(t *testing.T) {
	volume := &v1alpha1.Volume{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"tier": "gold"}},
		Spec:       v1alpha1.VolumeSpec{Claim: &v1alpha1.VolumeClaim{StorageClass: "fast"}}, Status: v1alpha1.VolumeStatus{PersistentVolume: "pv"},
	}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "db"}}, Spec: corev1.PersistentVolumeClaimSpec{VolumeName: "pv"}}
	selects := func(spec v1alpha1.VolumeScheduleSpec) bool {
		selected, err := Selects(spec, volume, claim)
		require.NoError(t, err)
		return selected
	}
	both := v1alpha1.VolumeScheduleSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"tier": "gold", "app": "db"}}, StorageClass: "fast"}
	assert.False(t, selects(both), "it is still being created")
	phase.Set(volume, v1alpha1.ReasonAvailable)
	assert.True(t, selects(both))
	assert.False(t, selects(v1alpha1.VolumeScheduleSpec{StorageClass: "slow"}))
	claim.Spec.VolumeName = "another"
	assert.False(t, selects(both))
	assert.True(t, selects(v1alpha1.VolumeScheduleSpec{}))
	volume.Labels[api.LabelTaskID] = "task"
	assert.False(t, selects(v1alpha1.VolumeScheduleSpec{}))

	_, err := Selects(v1alpha1.VolumeScheduleSpec{Selector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "a", Operator: "Near"}}}}, volume, nil)
	assert.ErrorContains(t, err, "spec.selector")
}

func TestACopyIsAsOldAsItsRunEvenIfItsRecordIsNew(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		run := monday.Add(time.Duration(rapid.IntRange(0, 1e9).Draw(t, "seconds")) * time.Second)
		volume := &v1alpha1.Volume{ObjectMeta: metav1.ObjectMeta{Name: rapid.StringMatching(`[a-z0-9-]{1,200}`).Draw(t, "volume")}}
		restored := &metav1.ObjectMeta{Name: NameOf("daily", volume, run.In(time.FixedZone("", 3600))), CreationTimestamp: metav1.NewTime(run.Add(v1alpha1.Week))}
		require.Equal(t, run, TimeOf(restored))
	})
	assert.Equal(t, monday, TimeOf(&metav1.ObjectMeta{Name: "mine", CreationTimestamp: metav1.NewTime(monday)}))
}

func TestASnapshotIsAwaitedOnlyUntilItsRestoreOrRollbackHasEnded(t *testing.T) {
	clone := func(source string, current string) v1alpha1.Volume {
		volume := v1alpha1.Volume{Spec: v1alpha1.VolumeSpec{Source: &v1alpha1.VolumeSource{Snapshot: source}}}
		phase.Set(&volume, current)
		return volume
	}
	rollback := func(to string, begun int64, state v1alpha1.RollbackState) (volume v1alpha1.Volume) {
		volume.Spec.Rollback, volume.Status.RollbackSerial = &v1alpha1.Rollback{Snapshot: to, Serial: 2}, begun
		volume.Status.Rollback = &v1alpha1.RollbackStatus{Snapshot: v1alpha1.SnapshotID{Name: to}, State: state}
		return volume
	}
	claim := func(source, bound string) corev1.PersistentVolumeClaim {
		return corev1.PersistentVolumeClaim{Spec: corev1.PersistentVolumeClaimSpec{
			VolumeName: bound, DataSourceRef: &corev1.TypedObjectReference{Kind: "Snapshot", Name: source},
		}}
	}
	assert.Equal(t, []string{"cloning", "asked", "rolling", "pending"}, Awaited([]v1alpha1.Volume{
		clone("cloning", v1alpha1.ReasonCreating), clone("cloned", v1alpha1.ReasonAvailable), clone("failed", v1alpha1.ReasonFailed),
		rollback("asked", 1, v1alpha1.RollbackDone), rollback("rolling", 2, v1alpha1.RollbackRunning), rollback("rolled", 2, v1alpha1.RollbackDone),
	}, []corev1.PersistentVolumeClaim{claim("pending", ""), claim("bound", "pv")}))
}
