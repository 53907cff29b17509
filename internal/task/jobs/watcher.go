package jobs

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	batchinformers "k8s.io/client-go/informers/batch/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/stowage-dev/stowage/api"
)

const (
	bySubject = "subject"
	// Kubelet repeats a warning at least every five minutes while it holds.
	staleWarning = 7 * time.Minute
	// A step that ends within this time of its start costs one wake, not two.
	progressDelay = 700 * time.Millisecond
)

// Watcher follows the objects of one installation's tasks, and says which task
// has news. It stays silent about changes that a workflow would not act on,
// because each wake adds to a history.
type Watcher struct {
	client       kubernetes.Interface
	installation string
	wake         func(id api.TaskID, after time.Duration)
	logger       *slog.Logger
	// start runs an informer for as long as the Watcher lives.
	start func(cache.SharedIndexInformer)

	mu         sync.Mutex
	namespaces map[string]*informers
}

type informers struct{ jobs, pods, claims, warnings cache.SharedIndexInformer }

// NewWatcher returns a Watcher that lives until ctx ends. wake must not block.
func NewWatcher(ctx context.Context, client kubernetes.Interface, installation string, logger *slog.Logger, wake func(api.TaskID, time.Duration)) *Watcher {
	return &Watcher{
		client: client, installation: installation, wake: wake, logger: logger,
		start:      func(informer cache.SharedIndexInformer) { go informer.RunWithContext(ctx) },
		namespaces: map[string]*informers{},
	}
}

// Watch starts following a namespace, unless it is followed already. A task
// keeps its namespace when the configuration moves on, so there may be several.
func (w *Watcher) Watch(namespace string) { w.informers(namespace) }

// synced reports whether a namespace's Pods have been listed.
func (w *Watcher) synced(namespace string) bool { return w.informers(namespace).pods.HasSynced() }

func (w *Watcher) informers(namespace string) *informers {
	w.mu.Lock()
	defer w.mu.Unlock()
	if i, found := w.namespaces[namespace]; found {
		return i
	}
	ours := func(options *metav1.ListOptions) {
		options.LabelSelector = api.LabelInstallation + "=" + w.installation
	}
	// The scheduler's complaints are on the Pod too, and are by far the most common.
	warnings := func(options *metav1.ListOptions) { options.FieldSelector = "type=Warning,reason!=FailedScheduling" }
	i := &informers{
		jobs:   batchinformers.NewFilteredJobInformer(w.client, namespace, 0, cache.Indexers{}, ours),
		claims: coreinformers.NewFilteredPersistentVolumeClaimInformer(w.client, namespace, 0, cache.Indexers{}, ours),
		pods: coreinformers.NewFilteredPodInformer(w.client, namespace, 0,
			indexBy(func(pod *corev1.Pod) string { return pod.Labels[batchv1.ControllerUidLabel] }), ours),
		warnings: coreinformers.NewFilteredEventInformer(w.client, namespace, 0,
			indexBy(func(event *corev1.Event) string { return string(event.InvolvedObject.UID) }), warnings),
	}
	follow(w, i.jobs, slimJob, w.jobChanged)
	follow(w, i.pods, slimPod, w.podChanged)
	follow(w, i.claims, func(*corev1.PersistentVolumeClaim) {}, func(old, claim *corev1.PersistentVolumeClaim) { w.claimChanged(i, old, claim) })
	follow(w, i.warnings, func(*corev1.Event) {}, func(old, event *corev1.Event) {
		if old == nil {
			w.warned(i, event)
		}
	})
	w.namespaces[namespace] = i
	return i
}

func indexBy[T metav1.Object](key func(T) string) cache.Indexers {
	return cache.Indexers{bySubject: func(item any) ([]string, error) {
		object, ok := item.(T)
		if !ok {
			return nil, fmt.Errorf("cannot index a %T", item)
		}
		return []string{key(object)}, nil
	}}
}

// follow starts an informer. slim drops what the cache need not hold. changed
// gets a nil old for a new object, and a nil current for a deleted one.
func follow[T metav1.Object](w *Watcher, informer cache.SharedIndexInformer, slim func(T), changed func(old, current T)) {
	typed := func(item any) T {
		if tombstone, ok := item.(cache.DeletedFinalStateUnknown); ok {
			item = tombstone.Obj
		}
		object, _ := item.(T)
		return object
	}
	err := informer.SetTransform(func(item any) (any, error) {
		if object, ok := item.(T); ok {
			object.SetManagedFields(nil)
			slim(object)
		}
		return item, nil
	})
	if err == nil {
		_, err = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc:    func(item any) { changed(typed(nil), typed(item)) },
			UpdateFunc: func(old, item any) { changed(typed(old), typed(item)) },
			DeleteFunc: func(old any) { changed(typed(old), typed(nil)) },
		})
	}
	if err != nil {
		w.logger.Error("cannot watch; tasks will go by their timers", "error", err)
	}
	w.start(informer)
}

func slimJob(job *batchv1.Job) {
	job.Spec.Template = corev1.PodTemplateSpec{}
	maps.DeleteFunc(job.Annotations, func(key, _ string) bool { return key != api.AnnotationRetainUntil && key != api.AnnotationOutcome })
}

func slimPod(pod *corev1.Pod) {
	pod.Spec = corev1.PodSpec{NodeName: pod.Spec.NodeName}
	pod.Annotations = nil
}

func taskOf(object metav1.Object) api.TaskID { return api.TaskID(object.GetLabels()[api.LabelTaskID]) }

// jobChanged reports deletions. All else about a Job shows on its Pod first.
func (w *Watcher) jobChanged(old, job *batchv1.Job) {
	switch {
	case job == nil && old.DeletionTimestamp == nil:
		w.wake(taskOf(old), progressDelay)
	case job != nil && job.DeletionTimestamp != nil && (old == nil || old.DeletionTimestamp == nil):
		w.wake(taskOf(job), progressDelay)
	}
}

// claimChanged reports a deletion that is no part of a release, which deletes the worker Job first.
func (w *Watcher) claimChanged(i *informers, old, claim *corev1.PersistentVolumeClaim) {
	if old == nil || old.DeletionTimestamp != nil || claim != nil && claim.DeletionTimestamp == nil {
		return
	}
	item, _, _ := i.jobs.GetStore().GetByKey(old.Namespace + "/" + string(taskOf(old)))
	if worker, found := item.(metav1.Object); found && worker.GetDeletionTimestamp() == nil {
		w.wake(taskOf(old), progressDelay)
	}
}

func (w *Watcher) podChanged(old, pod *corev1.Pod) {
	switch {
	case pod == nil:
		if anyAlive(old) {
			w.wake(taskOf(old), 0)
		}
	case endings(old) != endings(pod) && !anyAlive(pod):
		w.wake(taskOf(pod), 0)
	case endings(old) != endings(pod), progress(old) != progress(pod) && anyAlive(pod):
		w.wake(taskOf(pod), progressDelay)
	}
}

// endings sums up what has ended in a Pod.
func endings(pod *corev1.Pod) string {
	if pod == nil {
		return ""
	}
	var ended []string
	for _, status := range pod.Status.ContainerStatuses {
		if status.State.Terminated != nil {
			ended = append(ended, status.Name)
		}
	}
	if len(ended) == 0 && podEnded(pod) {
		return "all"
	}
	return strings.Join(ended, " ")
}

// progress sums up what runs in a Pod and what holds it up.
func progress(pod *corev1.Pod) string {
	if pod == nil {
		return ""
	}
	var facts []string
	if podCondition(pod, corev1.PodScheduled).Status == corev1.ConditionFalse {
		facts = append(facts, "unschedulable")
	}
	if pod.DeletionTimestamp != nil {
		facts = append(facts, "stopping")
	}
	if stuckPending(pod) {
		facts = append(facts, "stranded")
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if kind := classifyWaiting(status.State.Waiting); kind != waitingNormally {
			facts = append(facts, fmt.Sprint(status.Name, " waits ", kind))
		}
	}
	for _, status := range pod.Status.ContainerStatuses {
		if status.State.Running != nil {
			facts = append(facts, status.Name+" runs")
		}
	}
	return strings.Join(facts, ", ")
}

// warned wakes the task that a new warning is about.
func (w *Watcher) warned(i *informers, event *corev1.Event) {
	subject := event.InvolvedObject
	informer := map[string]cache.SharedIndexInformer{"Job": i.jobs, "Pod": i.pods, "PersistentVolumeClaim": i.claims}[subject.Kind]
	if informer == nil || event.Reason == batchv1.JobReasonBackoffLimitExceeded {
		return
	}
	item, _, _ := informer.GetStore().GetByKey(subject.Namespace + "/" + subject.Name)
	if object, ours := item.(metav1.Object); ours {
		w.wake(taskOf(object), progressDelay)
	}
}

// warning returns the latest warning about an object, or nil.
func (w *Watcher) warning(object metav1.Object) *corev1.Event {
	var latest *corev1.Event
	for _, event := range indexed[*corev1.Event](w.informers(object.GetNamespace()).warnings, object) {
		if latest == nil || !event.LastTimestamp.Before(&latest.LastTimestamp) {
			latest = event
		}
	}
	if latest != nil && latest.InvolvedObject.Kind == "Pod" && time.Since(latest.LastTimestamp.Time) > staleWarning {
		return nil
	}
	return latest
}

// pods returns a Job's Pods as the cache has them.
func (w *Watcher) pods(job *batchv1.Job) []*corev1.Pod {
	return indexed[*corev1.Pod](w.informers(job.Namespace).pods, job)
}

// unchanged reports whether the cache has this very version of a Pod or a claim.
func (w *Watcher) unchanged(object metav1.Object) bool {
	var store cache.Store
	switch object.(type) {
	case *corev1.Pod:
		store = w.informers(object.GetNamespace()).pods.GetStore()
	case *corev1.PersistentVolumeClaim:
		store = w.informers(object.GetNamespace()).claims.GetStore()
	default:
		return false
	}
	item, _, _ := store.GetByKey(cache.MetaObjectToName(object).String())
	cached, found := item.(metav1.Object)
	return found && cached.GetResourceVersion() == object.GetResourceVersion()
}

func indexed[T metav1.Object](informer cache.SharedIndexInformer, subject metav1.Object) []T {
	items, _ := informer.GetIndexer().ByIndex(bySubject, string(subject.GetUID())) // The index exists.
	var objects []T
	for _, item := range items {
		if object, ok := item.(T); ok {
			objects = append(objects, object)
		}
	}
	return objects
}
