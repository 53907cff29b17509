package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/clip"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/internal/volume/plan"
	"github.com/stowage-dev/stowage/internal/volume/schedule"
)

const maxProblemBytes = 1024

// RunSchedule deletes a schedule's old copies, and asks for a new one of each volume that has none under way.
func (c *Cluster) RunSchedule(ctx context.Context, run payload.ScheduledRun) error {
	schedules := c.Records.VolumeSchedules(run.Schedule.Namespace)
	s, err := records.Get(ctx, schedules, run.Schedule)
	if apierrors.IsNotFound(err) {
		// It was deleted while no process watched.
		c.scheduleChanged(run.Schedule)
		return nil
	} else if err != nil || s.Spec.Suspend {
		return err
	}
	status := v1alpha1.VolumeScheduleStatus{LastRun: &metav1.Time{Time: run.Time}}
	failure := c.runSchedule(ctx, s, &status)
	if failure != nil {
		status.Problem = failure.Error()
	}
	status.Problem = clip.To(status.Problem, maxProblemBytes)
	_, err = records.UpdateStatus(ctx, schedules, v1alpha1.RefTo(s), func(s *v1alpha1.VolumeSchedule) error {
		s.Status = status
		return nil
	})
	return cmp.Or(failure, records.IgnoreNotFound(err))
}

// runSchedule lets no volume's failure hold up the others.
func (c *Cluster) runSchedule(ctx context.Context, s *v1alpha1.VolumeSchedule, status *v1alpha1.VolumeScheduleStatus) (failure error) {
	volumes, awaited, err := c.selected(ctx, s)
	if err != nil {
		return err
	}
	status.Volumes = int32(len(volumes))
	copies, byName, err := c.copiesOf(ctx, s)
	if err != nil {
		return err
	}
	doomed := slices.DeleteFunc(schedule.Prune(copies, s.Spec.Keep), func(old schedule.Copy) bool { return slices.Contains(awaited, old.Name) })
	for _, old := range doomed {
		failure = cmp.Or(failure, c.deleteCopy(ctx, byName[old.Name]))
	}
	for _, volume := range volumes {
		name, busy := schedule.NameOf(s.Name, volume, status.LastRun.Time), false
		for _, earlier := range copies {
			ofVolume := earlier.Volume == volume.Name && cmp.Or(earlier.Dataset, volume.DatasetID()) == volume.DatasetID()
			if !earlier.Own || !ofVolume || earlier.Name == name || earlier.State == schedule.Finished || slices.Contains(doomed, earlier) {
				continue
			}
			busy = busy || earlier.State == schedule.UnderWay
			status.Problem = cmp.Or(status.Problem, problemOf(byName[earlier.Name]))
		}
		if !busy {
			failure = cmp.Or(failure, c.requestCopy(ctx, s, volume, name))
		}
	}
	return failure
}

func problemOf(record phase.Record) string {
	if stall := meta.FindStatusCondition(*record.Conditions(), v1alpha1.ConditionStalled); stall != nil {
		return fmt.Sprintf("%s: %s", record.GetName(), stall.Message)
	}
	return record.GetName() + " was still under way, so this run skipped its volume"
}

// selected returns the volumes that a schedule copies, and the names of the snapshots that it must spare for now.
func (c *Cluster) selected(ctx context.Context, s *v1alpha1.VolumeSchedule) (selected []*v1alpha1.Volume, awaited []string, _ error) {
	volumes, err := c.Records.Volumes(s.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, nil, err
	}
	claims, err := c.claims(s.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, nil, err
	}
	bound := map[string]*corev1.PersistentVolumeClaim{}
	for i, claim := range claims.Items {
		bound[claim.Spec.VolumeName] = &claims.Items[i]
	}
	delete(bound, "")
	for i := range volumes.Items {
		volume := &volumes.Items[i]
		if selects, err := schedule.Selects(s.Spec, volume, bound[volume.Status.PersistentVolume]); err != nil {
			return nil, nil, err
		} else if selects {
			selected = append(selected, volume)
		}
	}
	if s.Spec.To == "" {
		awaited = schedule.Awaited(volumes.Items, claims.Items)
	}
	return selected, awaited, nil
}

// copiesOf returns the namespace's copies of the kind that a schedule makes, and their records by name.
func (c *Cluster) copiesOf(ctx context.Context, s *v1alpha1.VolumeSchedule) (copies []schedule.Copy, byName map[string]phase.Record, _ error) {
	byName = map[string]phase.Record{}
	add := func(record phase.Record, content *v1alpha1.Content, found schedule.Copy) {
		if records.Deleting(record) {
			return
		}
		found.Name, found.Time, found.Own = record.GetName(), schedule.TimeOf(record), record.GetLabels()[api.LabelSchedule] == s.Name
		if content != nil {
			found.Dataset = content.VolumeUID
		}
		switch phase.Of(record) {
		case v1alpha1.ReasonAvailable:
			found.State = schedule.Finished
		case v1alpha1.ReasonFailed:
			found.State = schedule.Failed
		}
		copies, byName[found.Name] = append(copies, found), record
	}
	if s.Spec.To == "" {
		list, err := c.Records.Snapshots(s.Namespace).List(ctx, metav1.ListOptions{LabelSelector: api.LabelSchedule})
		for i := 0; err == nil && i < len(list.Items); i++ {
			snapshot := &list.Items[i]
			add(snapshot, snapshot.Status.Content, schedule.Copy{Volume: snapshot.Spec.Volume})
		}
		return copies, byName, err
	}
	list, err := c.Records.Backups(s.Namespace).List(ctx, metav1.ListOptions{})
	for i := 0; err == nil && i < len(list.Items); i++ {
		record := &list.Items[i]
		add(record, record.Status.Content, schedule.Copy{Volume: record.Spec.Volume, URL: record.Status.URL, Parent: record.Status.Parent})
	}
	return copies, byName, err
}

// deleteCopy spares a snapshot for which an administrator has made a VolumeSnapshotContent.
func (c *Cluster) deleteCopy(ctx context.Context, record phase.Record) error {
	switch old := record.(type) {
	case *v1alpha1.Backup:
		return c.deleteWithData(ctx, old)
	case *v1alpha1.Snapshot:
		if contents, err := c.allContentsOf(ctx, old); len(contents) > 0 || err != nil {
			return err
		}
	}
	return records.IgnoreNotFound(c.Records.Snapshots(record.GetNamespace()).Delete(ctx, record.GetName(), exactly(record)))
}

// deleteLateCopy deletes a schedule's copy that has failed because its volume went first. No later run would.
func (c *Cluster) deleteLateCopy(ctx context.Context, record phase.Record, volumeName string) error {
	id := plan.NotedID(record)
	if volumeName == "" || record.GetLabels()[api.LabelSchedule] == "" || phase.Of(record) != v1alpha1.ReasonFailed || id != plan.NewDataset && id != record.GetUID() {
		return nil
	}
	volume, err := k8s.Optional(c.volume(ctx, v1alpha1.Ref{Namespace: record.GetNamespace(), Name: volumeName}))
	if err != nil || volume != nil && !records.Deleting(volume) {
		return err
	}
	return c.deleteCopy(ctx, record)
}

func (c *Cluster) requestCopy(ctx context.Context, s *v1alpha1.VolumeSchedule, volume *v1alpha1.Volume, name string) (err error) {
	named := metav1.ObjectMeta{
		Name: name, Labels: map[string]string{api.LabelSchedule: s.Name}, Finalizers: []string{api.VolumeFinalizer},
		Annotations: map[string]string{api.AnnotationDatasetID: string(plan.NewDataset)},
	}
	if s.Spec.To == "" {
		_, err = c.Records.Snapshots(s.Namespace).Create(ctx, &v1alpha1.Snapshot{ObjectMeta: named, Spec: v1alpha1.SnapshotSpec{Volume: volume.Name}}, metav1.CreateOptions{})
	} else {
		spec := v1alpha1.BackupSpec{Volume: volume.Name, To: s.Spec.To, MaxChain: s.Spec.MaxChain}
		_, err = c.Records.Backups(s.Namespace).Create(ctx, &v1alpha1.Backup{ObjectMeta: named, Spec: spec}, metav1.CreateOptions{})
	}
	return client.IgnoreAlreadyExists(err)
}
