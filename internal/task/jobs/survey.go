package jobs

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
)

// Survey says where to look for the objects of an installation's tasks.
type Survey struct {
	Installation string
	Namespaces   []string
	// TaskID, if set, narrows the search to one task.
	TaskID api.TaskID
	// PersistentVolumes extends the search to PVs, which needs cluster-wide rights.
	PersistentVolumes bool
	// Records, if set, extends it to the Volumes and Snapshots of tasks.
	Records *records.Client
}

// TaskObjects is what one task has in the cluster. Its Orphan is SweepKept when
// the objects themselves give a reason not to delete them.
type TaskObjects struct {
	payload.OrphanedTask
	// Anchored is set when the worker Job is among the objects.
	Anchored bool
	// Retention is the plan's, and Expires is set once it has been applied.
	// Neither is set on a worker Job that someone has deleted.
	Retention payload.Retention
	Expires   time.Time
	// Newest is when the latest of the objects was created.
	Newest time.Time
}

// ObjectsByTask lists, by namespace and ID, the tasks that have objects. A kind that cannot
// be listed gives a warning, and does not hide the others. Only the Jobs
// are indispensable, since they say what is retained.
func (c *Cluster) ObjectsByTask(ctx context.Context, survey Survey) (found []TaskObjects, warnings []string) {
	for _, namespace := range survey.Namespaces {
		more, faults := c.objectsIn(ctx, namespace, survey)
		found, warnings = append(found, more...), append(warnings, faults...)
	}
	return found, warnings
}

func (c *Cluster) objectsIn(ctx context.Context, namespace string, survey Survey) (found []TaskObjects, warnings []string) {
	core := c.client.CoreV1()
	type source struct {
		kind string
		list pager.ListPageFunc
	}
	sources := []source{
		{"Job", lister(c.client.BatchV1().Jobs(namespace).List)},
		{"Pod", lister(core.Pods(namespace).List)},
		{"PersistentVolumeClaim", lister(core.PersistentVolumeClaims(namespace).List)},
	}
	if survey.PersistentVolumes {
		sources = append(sources, source{"PersistentVolume", lister(core.PersistentVolumes().List)})
	}
	if survey.Records != nil {
		sources = append(sources, source{"Volume", lister(survey.Records.Volumes(namespace).List)},
			source{"Snapshot", lister(survey.Records.Snapshots(namespace).List)})
	}
	tasks := map[api.TaskID]*TaskObjects{}
	options := metav1.ListOptions{LabelSelector: fmt.Sprintf("%s,%s=%s", api.LabelTaskID, api.LabelInstallation, survey.Installation)}
	if survey.TaskID != "" {
		options.LabelSelector = selector(payload.Owner{TaskID: survey.TaskID, Installation: survey.Installation}).LabelSelector
	}
	for _, s := range sources {
		err := pager.New(s.list).EachListItem(ctx, options, func(item runtime.Object) error {
			object, err := meta.Accessor(item)
			if err != nil {
				return err
			}
			id := taskOf(object)
			objects := cmp.Or(tasks[id], &TaskObjects{OrphanedTask: payload.OrphanedTask{
				Owner:  payload.Owner{TaskID: id, Installation: survey.Installation, Namespace: namespace},
				Orphan: api.Orphan{TaskID: id, Outcome: api.SweepFound},
			}})
			if id.Validate() == nil && objects.add(s.kind, object) {
				tasks[id] = objects
			}
			return nil
		})
		if err != nil {
			warnings = append(warnings, fmt.Sprintf("list each %s: %v", s.kind, err))
			if s.kind == "Job" {
				return nil, warnings
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(tasks)) {
		found = append(found, *tasks[id])
	}
	return found, warnings
}

func lister[T runtime.Object](list func(context.Context, metav1.ListOptions) (T, error)) pager.ListPageFunc {
	return func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	}
}

// add counts an object in, if it carries the proof that Stowage made it.
func (f *TaskObjects) add(kind string, object metav1.Object) bool {
	proven := owns(f.Owner, object)
	// A copy of one of our objects has its labels too, but not its name.
	named := strings.Contains(object.GetName(), string(f.Owner.TaskID))
	// held is the list of Holdings for the object's kind, if it is storage.
	var held *[]string
	switch object := object.(type) {
	case *batchv1.Job:
		if isWorker(f.Owner, object) {
			proven = true
			f.addWorker(object)
		}
	case *corev1.Pod:
		proven = ownsPod(f.Owner, object)
	case *corev1.PersistentVolumeClaim:
		named, held = original(object), &f.Holdings.Claims
	case *corev1.PersistentVolume:
		// PVs are listed whole, but only in this namespace can a worker Job be seen to retain one.
		proven = proven && givenAway(object) == "" && strings.HasPrefix(object.Annotations[api.AnnotationClaim], f.Owner.Namespace+"/")
		named, held = original(object), &f.Holdings.PersistentVolumes
	case *v1alpha1.Volume:
		proven, held = object.Annotations[api.AnnotationMaker] == f.Owner.Maker(), &f.Holdings.Datasets
	case *v1alpha1.Snapshot:
		proven, held = object.Annotations[api.AnnotationMaker] == f.Owner.Maker(), &f.Holdings.Snapshots
	}
	if !proven || !named {
		return false
	}
	if held != nil {
		*held = append(*held, object.GetName())
	}
	f.Orphan.Objects = append(f.Orphan.Objects, kind+"/"+object.GetName())
	if created := object.GetCreationTimestamp().Time; created.After(f.Newest) {
		f.Newest = created
	}
	return true
}

func (f *TaskObjects) addWorker(worker *batchv1.Job) {
	f.Anchored, f.Owner.WorkerUID = true, worker.UID
	cleanup, err := recoverCleanup(worker, nil)
	if err != nil {
		f.Orphan.Outcome, f.Orphan.Reason = api.SweepKept, keptForPlan(worker, err)
	}
	if cleanup == nil || worker.DeletionTimestamp != nil {
		return
	}
	f.Retention = cleanup.Storage.Retention
	if f.Expires, err = retainedUntil(worker); err != nil {
		f.Orphan.Outcome, f.Orphan.Reason = api.SweepKept, err.Error()
	}
}
