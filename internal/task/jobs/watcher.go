package jobs

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/task/plan"
)

const (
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
	signal       func(id api.TaskID, after time.Duration)
	// start runs a namespace's caches for as long as the Watcher lives.
	start func(*informers)
	// spawn runs a function in the background, for no longer than that.
	spawn func(func(context.Context))
	// listeners holds a *listener by task ID, and followed the UIDs of the Pods whose logs are being read.
	listeners, followed sync.Map

	mu         sync.Mutex
	namespaces map[string]*informers
}

// informers are a namespace's caches. Pods are indexed by their Job's UID, and warnings by their subject's.
type informers struct {
	jobs     k8s.Cache[*batchv1.Job]
	pods     k8s.Cache[*corev1.Pod]
	claims   k8s.Cache[*corev1.PersistentVolumeClaim]
	warnings k8s.Cache[*corev1.Event]
}

// NewWatcher returns a Watcher that lives until ctx ends. signal must not block.
func NewWatcher(ctx context.Context, client kubernetes.Interface, installation string, signal func(api.TaskID, time.Duration)) *Watcher {
	w := &Watcher{client: client, installation: installation, signal: signal, namespaces: map[string]*informers{}}
	w.spawn = func(run func(context.Context)) { go run(ctx) }
	w.start = func(i *informers) {
		i.jobs.Run(ctx, w.jobChanged)
		i.pods.Run(ctx, w.podChanged)
		i.claims.Run(ctx, func(old, claim *corev1.PersistentVolumeClaim) { w.claimChanged(i, old, claim) })
		i.warnings.Run(ctx, func(old, event *corev1.Event) {
			if old == nil {
				w.warned(i, event)
			}
		})
	}
	return w
}

// Watch starts following a namespace, unless it is followed already. A task
// keeps its namespace when the configuration moves on, so there may be several.
func (w *Watcher) Watch(namespace string) { w.informers(namespace) }

// synced reports whether a namespace's Pods have been listed.
func (w *Watcher) synced(namespace string) bool { return w.informers(namespace).pods.Synced() }

func (w *Watcher) informers(namespace string) *informers {
	w.mu.Lock()
	defer w.mu.Unlock()
	if i, found := w.namespaces[namespace]; found {
		return i
	}
	ours, core := api.LabelInstallation+"="+w.installation, w.client.CoreV1()
	i := &informers{
		jobs:   k8s.NewCache(w.client.BatchV1().Jobs(namespace), k8s.CacheOptions[*batchv1.Job]{LabelSelector: ours, Slim: slimJob}),
		claims: k8s.NewCache(core.PersistentVolumeClaims(namespace), k8s.CacheOptions[*corev1.PersistentVolumeClaim]{LabelSelector: ours, Slim: slimClaim}),
		pods: k8s.NewCache(core.Pods(namespace), k8s.CacheOptions[*corev1.Pod]{
			LabelSelector: ours, Slim: slimPod, Index: func(pod *corev1.Pod) []string { return []string{pod.Labels[batchv1.ControllerUidLabel]} },
		}),
		warnings: k8s.NewCache(core.Events(namespace), k8s.CacheOptions[*corev1.Event]{
			// The scheduler's complaints are on the Pod too, and are by far the most common.
			FieldSelector: "type=Warning,reason!=FailedScheduling", Index: func(event *corev1.Event) []string { return []string{string(event.InvolvedObject.UID)} },
		}),
	}
	w.start(i)
	w.namespaces[namespace] = i
	return i
}

// cached returns a Job, a Pod or a claim as the caches have it, or nil.
func (i *informers) cached(kind, namespace, name string) metav1.Object {
	if job := i.jobs.Get(namespace, name); kind == "Job" && job != nil {
		return job
	}
	if pod := i.pods.Get(namespace, name); kind == "Pod" && pod != nil {
		return pod
	}
	if claim := i.claims.Get(namespace, name); kind == "PersistentVolumeClaim" && claim != nil {
		return claim
	}
	return nil
}

func slimJob(job *batchv1.Job) {
	job.Spec.Template, job.Spec.Selector = corev1.PodTemplateSpec{}, nil
	maps.DeleteFunc(job.Annotations, func(key, _ string) bool { return key != api.AnnotationRetainUntil && key != api.AnnotationOutcome })
}

func slimPod(pod *corev1.Pod) {
	pod.Spec = corev1.PodSpec{NodeName: pod.Spec.NodeName}
	pod.Annotations = nil
}

func slimClaim(claim *corev1.PersistentVolumeClaim) {
	claim.Spec, claim.Status = corev1.PersistentVolumeClaimSpec{}, corev1.PersistentVolumeClaimStatus{}
	claim.Annotations, claim.OwnerReferences, claim.Finalizers = nil, nil, nil
}

func taskOf(object metav1.Object) api.TaskID { return api.TaskID(object.GetLabels()[api.LabelTaskID]) }

// jobChanged reports deletions, admissions and preemptions. All else about a Job shows on its Pod first.
func (w *Watcher) jobChanged(old, job *batchv1.Job) {
	switch {
	case job == nil && old.DeletionTimestamp == nil:
		w.wake(taskOf(old), progressDelay)
	case job != nil && job.DeletionTimestamp != nil && (old == nil || old.DeletionTimestamp == nil):
		w.wake(taskOf(job), progressDelay)
	case job != nil && queueMoved(old, job):
		w.wake(taskOf(job), 0)
	}
}

// queueMoved reports an admission, a preemption, or that a preempted Job has stopped. old is nil for a Job that is new to the cache.
func queueMoved(old, job *batchv1.Job) bool {
	stopped := func(job *batchv1.Job) bool { return job != nil && jobCondition(job, batchv1.JobSuspended) != nil }
	switch {
	case plan.QueueOf(job) == "":
		return metav1.GetControllerOf(job) != nil && stopped(job) && !stopped(old)
	case old == nil:
		return !jobEnded(job) && (!suspended(job) || job.Status.Active > 0)
	}
	return suspended(job) != suspended(old)
}

// claimChanged reports a deletion that is no part of a release, which deletes the worker Job first.
func (w *Watcher) claimChanged(i *informers, old, claim *corev1.PersistentVolumeClaim) {
	if old == nil || old.DeletionTimestamp != nil || claim != nil && claim.DeletionTimestamp == nil {
		return
	}
	if worker := i.jobs.Get(old.Namespace, string(taskOf(old))); worker != nil && worker.DeletionTimestamp == nil {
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
		facts = append(facts, "stuck")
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
	if object := i.cached(subject.Kind, subject.Namespace, subject.Name); object != nil && event.Reason != batchv1.JobReasonBackoffLimitExceeded {
		w.wake(taskOf(object), progressDelay)
	}
}

// warning returns the latest warning about an object, or nil.
func (w *Watcher) warning(object metav1.Object) *corev1.Event {
	var latest *corev1.Event
	for _, event := range w.informers(object.GetNamespace()).warnings.Indexed(string(object.GetUID())) {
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
	return w.informers(job.Namespace).pods.Indexed(string(job.UID))
}

// unchanged reports whether the cache has this very version of a Pod or a claim.
func (w *Watcher) unchanged(object metav1.Object) bool {
	var kind string
	switch object.(type) {
	case *corev1.Pod:
		kind = "Pod"
	case *corev1.PersistentVolumeClaim:
		kind = "PersistentVolumeClaim"
	default:
		return false // A PV has no namespace, and asking for that one would start a watch on them all.
	}
	cached := w.informers(object.GetNamespace()).cached(kind, object.GetNamespace(), object.GetName())
	return cached != nil && cached.GetResourceVersion() == object.GetResourceVersion()
}
