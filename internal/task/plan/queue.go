package plan

import (
	"maps"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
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
	// reservation is an init container, so that the queue counts the larger of it and the Pod.
	reservation = "stowage-reservation"
)

// planQueue labels the worker Job, and notes the most that any later Pod requests.
func (p *planner) planQueue() {
	k := p.policy.Kubernetes
	queue, priority := p.choose(tes.Queue, k.Queues), p.choose(tes.Priority, k.Priorities)
	if len(p.plan.Jobs) == 0 {
		return
	}
	worker := &p.plan.Jobs[0]
	for label, value := range map[string]string{LabelQueue: queue, LabelPriority: priority} {
		if value != "" {
			metav1.SetMetaDataLabel(&worker.Object.ObjectMeta, label, value)
		}
	}
	for i, job := range p.plan.Jobs {
		pod := job.Object.Spec.Template.Spec.DeepCopy()
		if more := p.plan.MoreMemory; len(more) > 0 {
			giveMemory(pod, more[len(more)-1])
		} else if i == 0 {
			continue
		}
		for name, amount := range totalRequests(pod) {
			setAmount(&worker.PeakRequests, name, larger(worker.PeakRequests[name], amount))
		}
	}
}

// choose returns a parameter, or else the first of those allowed. If none is listed, any is allowed.
func (p *planner) choose(name tes.Parameter, allowed []string) string {
	switch asked := p.Task.Resources.Parameter(name); {
	case asked == "" && len(allowed) > 0:
		return allowed[0]
	case len(allowed) > 0 && !slices.Contains(allowed, asked):
		p.faults.Add(parameterPath(name), "%.100q is not one of the configured names %q%s", asked, allowed, strict.Suggest(asked, allowed))
		return ""
	case asked != "":
		p.checkName(parameterPath(name), asked, validation.IsDNS1123Subdomain)
		p.checkName(parameterPath(name), asked, validation.IsValidLabelValue)
		return asked
	}
	return ""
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
func Enqueue(worker *batchv1.Job, queue string, peak corev1.ResourceList) {
	metav1.SetMetaDataLabel(&worker.ObjectMeta, LabelQueue, queue)
	worker.Spec.ManagedBy = new(managedByStowage)
	if pod, main := &worker.Spec.Template.Spec, workerContainer(worker); len(peak) > 0 {
		pod.InitContainers = slices.Insert(pod.InitContainers, 0, corev1.Container{
			Name: reservation, Image: main.Image, SecurityContext: main.SecurityContext,
			Resources: corev1.ResourceRequirements{Requests: peak.DeepCopy(), Limits: peak.DeepCopy()},
		})
	}
}

// QueueOf returns the queue in which a worker Job holds a place, or "".
func QueueOf(job *batchv1.Job) string {
	if job == nil || ptr.Deref(job.Spec.ManagedBy, "") != managedByStowage {
		return ""
	}
	return job.Labels[LabelQueue]
}

// EnqueueCleanup prepares a Job of a release, which comes after its task has left the queue. It requests nothing, so that a
// full queue admits it too: the tasks in that queue may be waiting for the storage that it frees. An empty queue is none.
func EnqueueCleanup(job *batchv1.Job, queue string) {
	delete(job.Labels, LabelPriority)
	if delete(job.Labels, LabelQueue); queue == "" {
		return
	}
	metav1.SetMetaDataLabel(&job.ObjectMeta, LabelQueue, queue)
	for _, container := range job.Spec.Template.Spec.Containers {
		reserveNothing(&container.Resources)
	}
}

// withoutQueue takes from a copy of a worker Job's template what belongs to that Job's admission.
func withoutQueue(template *corev1.PodTemplateSpec) {
	kueues := func(key, _ string) bool { return strings.HasPrefix(key, kueuePrefix) }
	maps.DeleteFunc(template.Labels, kueues)
	maps.DeleteFunc(template.Annotations, kueues)
	template.Spec.InitContainers = slices.DeleteFunc(template.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == reservation })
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
