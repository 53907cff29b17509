package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/internal/volume/schedule"
)

func scheduledSnapshot(r *trial) {
	ctx, name, schedules := r.t.Context(), r.name(), r.records.VolumeSchedules(r.Namespace)
	request := r.volume(r.name(), v1alpha1.VolumeSpec{})
	request.Labels = map[string]string{"schedule": name}
	r.must(func(ctx context.Context) error {
		volume, err := r.Client.CreateVolume(ctx, request)
		if err == nil {
			r.alias(string(volume.UID))
		}
		return err
	})
	_, err := schedules.Create(ctx, &v1alpha1.VolumeSchedule{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       v1alpha1.VolumeScheduleSpec{Selector: &metav1.LabelSelector{MatchLabels: request.Labels}, Keep: v1alpha1.Keep{Weekly: 1}},
	}, metav1.CreateOptions{})
	require.NoError(r.t, err)
	r.call(api.WorkflowRunVolumeSchedule, r.ref(name))
	require.NoError(r.t, schedules.Delete(ctx, name, metav1.DeleteOptions{}))

	made, err := r.records.Snapshots(r.Namespace).List(ctx, metav1.ListOptions{LabelSelector: api.LabelSchedule + "=" + name})
	require.NoError(r.t, err)
	require.NotEmpty(r.t, made.Items)
	require.NoError(r.t, records.IgnoreNotFound(r.records.Snapshots(r.Namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: api.LabelSchedule + "=" + name})))
	r.must(func(ctx context.Context) error { return r.Client.DeleteVolume(ctx, request.Ref) })
}

// scheduledRuns is enough for a second chain of backups to begin, and for the first to be deleted.
const scheduledRuns = 4

// scheduledCopy is a snapshot or a backup, with the checksum of its data.
type scheduledCopy struct{ name, sum string }

func (l *life) scheduleSnapshots(ctx context.Context, volume string) {
	snapshots := l.records.Snapshots(l.Namespace)
	for _, kept := range l.schedule(ctx, volume, v1alpha1.VolumeScheduleSpec{}, "scheduled snapshot", func(ctx context.Context, name string) (phase.Record, error) {
		return snapshots.Get(ctx, name, metav1.GetOptions{})
	}) {
		if l.deleteLater(kept.name, kept.name, snapshots.Delete); kept.sum != "" {
			l.sums[kept.name] = kept.sum
		}
	}
}

func (l *life) scheduleBackups(ctx context.Context, volume string) {
	spec := v1alpha1.VolumeScheduleSpec{To: l.backupsURL() + "/" + volume + "-schedule", MaxChain: 2}
	kept := l.schedule(ctx, volume, spec, "scheduled backup", func(ctx context.Context, name string) (phase.Record, error) {
		return l.records.Backups(l.Namespace).Get(ctx, name, metav1.GetOptions{})
	})
	slices.Reverse(kept)
	if i := slices.IndexFunc(kept, func(backup scheduledCopy) bool { return backup.sum != "" }); i >= 0 {
		l.restore(ctx, volume+"-schedule-restored", spec.To, kept[i].sum)
	}
	l.deletions = append(l.deletions, deletion{run: func(ctx context.Context) {
		for _, backup := range kept {
			l.deleteBackup(ctx, backup.name)
		}
	}})
}

// schedule overwrites a volume before each run of a schedule, and returns the copies that the schedule has kept. One that was refused has no sum.
func (l *life) schedule(ctx context.Context, volume string, spec v1alpha1.VolumeScheduleSpec, kind string, get func(context.Context, string) (phase.Record, error)) []scheduledCopy {
	schedules, ref := l.records.VolumeSchedules(l.Namespace), l.ref(volume)
	spec.Selector, spec.Keep = &metav1.LabelSelector{MatchLabels: map[string]string{"schedule": volume}}, v1alpha1.Keep{Weekly: 1}
	l.patch(ctx, volume, fmt.Sprintf(`{"metadata": {"labels": {"schedule": %q}}}`, volume))
	declare(ctx, l, schedules, &v1alpha1.VolumeSchedule{ObjectMeta: metav1.ObjectMeta{Name: volume}, Spec: spec})

	var copies []scheduledCopy
	refusals := 0
	for run := range scheduledRuns {
		l.sums[volume] = l.fill(ctx, volume, 4+run)
		// A copy is named after the second in which its run began.
		time.Sleep(time.Second)
		l.operate(ctx, fmt.Sprint(api.VolumeScheduleID(ref), "/", run), api.WorkflowRunVolumeSchedule, ref, nil)
		var made scheduledCopy
		if l.awaitRecord(ctx, kind, func(ctx context.Context) (phase.Record, error) {
			ran, err := schedules.Get(ctx, volume, metav1.GetOptions{})
			if err != nil || ran.Status.LastRun == nil {
				return nil, cmp.Or(err, errors.New("its schedule shows no run"))
			}
			made.name = schedule.NameOf(volume, &v1alpha1.Volume{ObjectMeta: ran.ObjectMeta}, ran.Status.LastRun.Time)
			return get(ctx, made.name)
		}) {
			made.sum = l.sums[volume]
		} else {
			refusals++
		}
		copies = append(copies, made)
	}
	l.must(ctx, func(ctx context.Context) error {
		return records.IgnoreNotFound(schedules.Delete(ctx, volume, metav1.DeleteOptions{}))
	})

	kept := slices.DeleteFunc(slices.Clone(copies), func(made scheduledCopy) (pruned bool) {
		l.must(ctx, func(ctx context.Context) error {
			record, err := get(ctx, made.name)
			pruned = err != nil || records.Deleting(record)
			return records.IgnoreNotFound(err)
		})
		return pruned
	})
	if want := copies[scheduledRuns-2:]; refusals == 0 && !slices.Equal(kept, want) {
		l.errs = append(l.errs, fmt.Errorf("the schedule %s has kept %v, and not %v", volume, kept, want))
	}
	return kept
}
