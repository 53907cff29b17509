package apply

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/volume/schedule"
)

// scheduleResync brings back a Temporal Schedule that has been lost.
const scheduleResync = 10 * time.Minute

// WatchSchedules says which VolumeSchedules may differ from their Temporal Schedules, until ctx ends. changed must not block.
func (c *Cluster) WatchSchedules(ctx context.Context, changed func(v1alpha1.Ref)) {
	c.scheduleChanged, c.schedules = changed, k8s.NewCache(c.Records.VolumeSchedules(""), k8s.CacheOptions[*v1alpha1.VolumeSchedule]{
		Resync: scheduleResync, Index: func(s *v1alpha1.VolumeSchedule) []string { return []string{s.Namespace} },
	})
	c.schedules.Run(ctx, func(old, current *v1alpha1.VolumeSchedule) {
		s := cmp.Or(current, old)
		changed(v1alpha1.Ref{Namespace: s.Namespace, Name: s.Name})
	})
}

// BackupAge says how well a volume is backed up.
type BackupAge struct {
	Volume v1alpha1.Ref
	// Age is that of its last backup. With none, it is for how long the volume has had a schedule.
	Age time.Duration
	// Overdue is set if a schedule has had two runs in that time.
	Overdue bool
}

// BackupAges describes, from the caches, each volume that has a backup or a schedule for one. ok is false until those are filled.
func (c *Cluster) BackupAges(now time.Time) (ages []BackupAge, ok bool) {
	for _, volume := range c.caches.volumes.List() {
		var claim *corev1.PersistentVolumeClaim
		if pv := c.caches.pvs.Get("", volume.Status.PersistentVolume); pv != nil && pv.Spec.ClaimRef != nil {
			claim = c.caches.claims.Get(volume.Namespace, pv.Spec.ClaimRef.Name)
		}
		last := volume.Status.LastBackup
		found, known := BackupAge{Volume: v1alpha1.RefTo(volume)}, last != nil
		if known {
			found.Age = now.Sub(last.Time.Time)
		}
		for _, s := range c.schedules.Indexed(volume.Namespace) {
			// A selector that is wrong shows in the schedule's status.
			if selects, _ := schedule.Selects(s.Spec, volume, claim); !selects || s.Spec.To == "" || s.Spec.Suspend {
				continue
			}
			scheduled := min(now.Sub(volume.CreationTimestamp.Time), now.Sub(s.CreationTimestamp.Time))
			if known = true; last == nil {
				found.Age = max(found.Age, scheduled)
			}
			found.Overdue = found.Overdue || min(found.Age, scheduled) > 2*s.Spec.Keep.Interval()
		}
		if known {
			ages = append(ages, found)
		}
	}
	return ages, c.caches.volumes.Synced() && c.caches.pvs.Synced() && c.caches.claims.Synced() && c.schedules.Synced()
}
