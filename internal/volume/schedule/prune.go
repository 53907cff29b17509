package schedule

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/volume/phase"
)

// State is how far a copy has come.
type State int

// The states of a copy.
const (
	UnderWay State = iota
	Finished
	Failed
)

// Copy is a snapshot or a backup that is not being deleted.
type Copy struct {
	Name  string
	State State
	Time  time.Time
	// Own is set if the schedule made it.
	Own bool
	// Volume is the name that it was asked for by. Dataset tells apart the volumes that have had that name.
	Volume  string
	Dataset types.UID
	// URL and Parent link the backups of a chain.
	URL, Parent string
}

// Prune returns the copies to delete, newest first. The last attempt for each
// volume stays even if it failed, and so does each backup that a remaining one adds to.
func Prune(copies []Copy, keep v1alpha1.Keep) []Copy {
	copies = slices.SortedFunc(slices.Values(copies), func(a, b Copy) int { return cmp.Or(b.Time.Compare(a.Time), cmp.Compare(b.Name, a.Name)) })
	byURL, finished, tried := map[string]Copy{}, map[types.UID][]Copy{}, map[string]bool{}
	var kept []Copy
	for _, c := range copies {
		if c.URL != "" {
			byURL[c.URL] = c
		}
		switch {
		case c.Own && c.State == Finished:
			finished[c.Dataset] = append(finished[c.Dataset], c)
		case !c.Own, c.State == UnderWay, !tried[c.Volume]:
			kept = append(kept, c)
		}
		tried[c.Volume] = tried[c.Volume] || c.Own
	}
	for _, all := range finished {
		kept = slices.Concat(kept, lastOfEach(all, time.Hour, keep.Hourly), lastOfEach(all, v1alpha1.Day, keep.Daily), lastOfEach(all, v1alpha1.Week, keep.Weekly))
	}
	stays := map[string]bool{}
	for _, c := range kept {
		for known := true; known && !stays[c.Name]; c, known = byURL[c.Parent] {
			stays[c.Name] = true
		}
	}
	return slices.DeleteFunc(copies, func(c Copy) bool { return stays[c.Name] })
}

// lastOfEach returns the newest copy in each of the last periods that have one. Go's zero time began a Monday in UTC, so a week does too.
func lastOfEach(newestFirst []Copy, period time.Duration, count int32) []Copy {
	last := slices.CompactFunc(slices.Clone(newestFirst), func(a, b Copy) bool { return a.Time.Truncate(period).Equal(b.Time.Truncate(period)) })
	return last[:min(len(last), int(count))]
}

// Awaited returns the names of the snapshots that a volume or a claim is yet to start from, or to be rolled back to.
func Awaited(volumes []v1alpha1.Volume, claims []corev1.PersistentVolumeClaim) (names []string) {
	for i := range volumes {
		volume := &volumes[i]
		if current := phase.Of(volume); volume.Spec.Source != nil && (current == "" || current == v1alpha1.ReasonCreating) {
			names = append(names, volume.Spec.Source.Snapshot)
		}
		if asked := volume.Spec.Rollback; asked != nil && asked.Serial > volume.Status.RollbackSerial {
			names = append(names, asked.Snapshot)
		}
		if volume.RollingBack() {
			names = append(names, volume.Status.Rollback.Snapshot.Name)
		}
	}
	for _, claim := range claims {
		if from := claim.Spec.DataSourceRef; claim.Spec.VolumeName == "" && from != nil && from.Kind == "Snapshot" {
			names = append(names, from.Name)
		}
	}
	return names
}
