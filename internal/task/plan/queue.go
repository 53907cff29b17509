package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/strict"
)

// Kueue admits a task once, for all of its steps, through its worker Job. That Job runs no Pod: Stowage
// manages it in place of Kubernetes, and runs its steps in a Job of their own, as it would for a retry.
// So Kueue alone suspends and resumes the worker Job, and Stowage alone the others.

const (
	kueuePrefix = "kueue.x-k8s.io/"
	// LabelQueue names a Job's LocalQueue.
	LabelQueue = kueuePrefix + "queue-name"
	// LabelPriority names a Job's WorkloadPriorityClass.
	LabelPriority = kueuePrefix + "priority-class"

	managedByStowage = "stowage.dev/task"
)

// planQueue notes the task's queue, and how much more than the worker Job's Pod a later one may request.
func (p *planner) planQueue() {
	k := p.policy.Kubernetes
	entry := payload.QueueEntry{Queue: p.choose(tes.Queue, k.Queues), Priority: p.choose(tes.Priority, k.Priorities)}
	if len(p.plan.Jobs) == 0 {
		return
	}
	own := totalRequests(&p.plan.Jobs[0].Object.Spec.Template.Spec)
	for _, job := range p.plan.Jobs {
		pod := job.Object.Spec.Template.Spec.DeepCopy()
		if more := p.plan.MoreMemory; len(more) > 0 {
			giveMemory(pod, more[len(more)-1])
		}
		for name, amount := range totalRequests(pod) {
			if amount.Sub(own[name]); amount.Cmp(entry.Extra[name]) > 0 {
				setAmount(&entry.Extra, name, amount)
			}
		}
	}
	p.plan.Jobs[0].Entry = entry
}

// choose returns a parameter, or else the first of those allowed. If none is listed, any is allowed.
func (p *planner) choose(name tes.Parameter, allowed []string) string {
	asked := p.Task.Resources.Parameter(name)
	if len(allowed) == 0 {
		return asked
	}
	if asked != "" && !slices.Contains(allowed, asked) {
		p.faults.Add(parameterPath(name), "%.100q is not one of the configured names %q%s", asked, allowed, strict.Suggest(asked, allowed))
	}
	return cmp.Or(asked, allowed[0])
}

func totalRequests(pod *corev1.PodSpec) corev1.ResourceList {
	total := corev1.ResourceList{}
	for _, container := range pod.Containers {
		requests := corev1.ResourceList{}
		maps.Copy(requests, container.Resources.Limits) // A limit stands in for a missing request.
		maps.Copy(requests, container.Resources.Requests)
		for name, amount := range requests {
			sum := total[name]
			sum.Add(amount)
			total[name] = sum
		}
	}
	return total
}

// Enqueue makes a worker Job hold its task's place in a queue.
func Enqueue(worker *batchv1.Job, entry payload.QueueEntry) {
	metav1.SetMetaDataLabel(&worker.ObjectMeta, LabelQueue, entry.Queue)
	if entry.Priority != "" {
		metav1.SetMetaDataLabel(&worker.ObjectMeta, LabelPriority, entry.Priority)
	}
	// Kueue counts a Pod's overhead, and no rule for containers applies to it.
	worker.Spec.ManagedBy, worker.Spec.Template.Spec.Overhead = new(managedByStowage), entry.Extra
}

// QueueOf returns the queue in which a worker Job holds a place, or "".
func QueueOf(job *batchv1.Job) string {
	if job == nil || ptr.Deref(job.Spec.ManagedBy, "") != managedByStowage {
		return ""
	}
	return job.Labels[LabelQueue]
}

// EnqueueCleanup prepares a Job of a release, which comes after its task has left the queue. An empty queue is none. The Job requests
// nothing, so that Kueue binds it to no flavor, and admits it though the queue is full of tasks that wait for the storage that it frees.
func (r ResourceRules) EnqueueCleanup(job *batchv1.Job, queue string) {
	delete(job.Labels, LabelPriority)
	if delete(job.Labels, LabelQueue); queue == "" {
		return
	}
	metav1.SetMetaDataLabel(&job.ObjectMeta, LabelQueue, queue)
	var nothing corev1.ResourceRequirements
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		if r.bounds(corev1.LimitTypeContainer, name).applies {
			setAmount(&nothing.Requests, name, resource.Quantity{}) // Left out, it would get the namespace's default.
		}
	}
	pod := &job.Spec.Template.Spec
	for _, containers := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range containers {
			containers[i].Resources = *nothing.DeepCopy()
		}
	}
}

// withoutQueue takes from a copy of a worker Job's template what belongs to that Job's admission.
func withoutQueue(template *corev1.PodTemplateSpec) {
	kueues := func(key, _ string) bool { return strings.HasPrefix(key, kueuePrefix) }
	maps.DeleteFunc(template.Labels, kueues)
	maps.DeleteFunc(template.Annotations, kueues)
	template.Spec.Overhead = nil
}

// FlavorOf returns what an admission has added to the placement of a worker Job.
func FlavorOf(worker *batchv1.Job, planned payload.Placement) payload.Placement {
	pod := worker.Spec.Template.Spec.DeepCopy()
	maps.DeleteFunc(pod.NodeSelector, func(label, _ string) bool { _, own := planned.NodeSelector[label]; return own })
	return payload.Placement{NodeSelector: pod.NodeSelector, Tolerations: pod.Tolerations[min(len(planned.Tolerations), len(pod.Tolerations)):]}
}

func applyFlavor(pod *corev1.PodSpec, flavor payload.Placement) {
	selector := map[string]string{}
	maps.Copy(selector, flavor.NodeSelector)
	maps.Copy(selector, pod.NodeSelector)
	pod.NodeSelector, pod.Tolerations = selector, slices.Concat(pod.Tolerations, flavor.Tolerations)
}
