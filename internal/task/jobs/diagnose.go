package jobs

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/payload"
)

// This file explains, from objects alone, why a step is not running.

func jobCondition(job *batchv1.Job, kind batchv1.JobConditionType) *batchv1.JobCondition {
	for i, condition := range job.Status.Conditions {
		if condition.Type == kind && condition.Status == corev1.ConditionTrue {
			return &job.Status.Conditions[i]
		}
	}
	return nil
}

// jobEnded reports whether the Job will make no further Pod.
func jobEnded(job *batchv1.Job) bool {
	uncounted := job.Status.UncountedTerminatedPods
	return job.Status.Failed > 0 || jobSucceeded(job) || uncounted != nil && len(uncounted.Failed) > 0 ||
		jobCondition(job, batchv1.JobFailureTarget) != nil || jobCondition(job, batchv1.JobFailed) != nil
}

func jobSucceeded(job *batchv1.Job) bool {
	uncounted := job.Status.UncountedTerminatedPods
	return job.Status.Succeeded > 0 || uncounted != nil && len(uncounted.Succeeded) > 0 || jobCondition(job, batchv1.JobComplete) != nil
}

func suspended(job *batchv1.Job) bool { return job.Spec.Suspend != nil && *job.Spec.Suspend }

func workspaceState(worker *batchv1.Job) payload.WorkspaceState {
	return payload.WorkspaceState(worker.Annotations[api.AnnotationWorkspace])
}

func podCondition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.PodCondition{}
}

func podEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// anyAlive reports whether a container runs or has yet to. A Pod's phase lags that.
func anyAlive(pod *corev1.Pod) bool {
	statuses := pod.Status.ContainerStatuses
	return !podEnded(pod) && (len(statuses) == 0 || slices.ContainsFunc(statuses, func(s corev1.ContainerStatus) bool { return s.State.Terminated == nil }))
}

func containerStatus(pod *corev1.Pod, name string) corev1.ContainerStatus {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if status.Name == name {
			return status
		}
	}
	return corev1.ContainerStatus{}
}

func containerState(pod *corev1.Pod, name string) corev1.ContainerState {
	return containerStatus(pod, name).State
}

// disruption says how Kubernetes took a Pod away, or "".
func disruption(pod *corev1.Pod) string {
	if target := podCondition(pod, corev1.DisruptionTarget); target.Status == corev1.ConditionTrue {
		verb := "evicted"
		if target.Reason == corev1.PodReasonPreemptionByScheduler {
			verb = "preempted"
		}
		return fmt.Sprintf("the Pod %s was %s (%s: %s)", pod.Name, verb, target.Reason, target.Message)
	}
	switch {
	case pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != "":
		return fmt.Sprintf("the Pod %s was evicted or refused by its node (%s: %s)", pod.Name, pod.Status.Reason, pod.Status.Message)
	case pod.DeletionTimestamp != nil:
		return fmt.Sprintf("the Pod %s was deleted", pod.Name)
	}
	return ""
}

// pastDeadline explains an activeDeadlineSeconds that has passed, or returns "".
func pastDeadline(job *batchv1.Job, pod *corev1.Pod) string {
	target := jobCondition(job, batchv1.JobFailureTarget)
	if (target != nil && target.Reason == batchv1.JobReasonDeadlineExceeded) || (pod != nil && pod.Status.Reason == "DeadlineExceeded") {
		return fmt.Sprintf("the Job %s passed the activeDeadlineSeconds of its template", job.Name)
	}
	return ""
}

// Each refused Pod has another random name, which would make each refusal news.
var refusedPodName = regexp.MustCompile(`pods "[^"]*" is forbidden: `)

// brokenRule matches what Pod Security and a LimitRange say when they refuse a Pod. No wait can change that.
var brokenRule = regexp.MustCompile(`violates PodSecurity|(usage|ratio) per (Container|Pod)|must be less than or equal to \S+ limit`)

// withoutPod explains a Job that has no Pod, from its latest warning.
func withoutPod(job *batchv1.Job, warning *corev1.Event) payload.Observation {
	switch {
	case jobEnded(job):
		return payload.Observation{Lost: fmt.Sprintf("the Pod of the Job %s was preempted, deleted or evicted", job.Name)}
	case suspended(job):
		return payload.Observation{Wait: api.Waitf(api.CauseQuota, "the Job %s is suspended", job.Name)}
	case warning == nil || warning.Reason != "FailedCreate" || job.Status.Active > 0:
		return payload.Observation{}
	case k8s.OverQuota(warning.Message):
		return payload.Observation{Wait: api.Waitf(api.CauseQuota, "the Job %s cannot have its Pod: %s", job.Name, refusedPodName.ReplaceAllString(warning.Message, ""))}
	case brokenRule.MatchString(warning.Message):
		return payload.Observation{Failure: fmt.Sprintf("the namespace %s refuses the task's Pod: %s", job.Namespace,
			strings.TrimPrefix(refusedPodName.ReplaceAllString(warning.Message, ""), "Error creating: "))}
	}
	// A missing ServiceAccount or a webhook that is down may be put right.
	return payload.Observation{Wait: api.Waitf(api.CauseMount, "the Job %s cannot create its Pod: %s", job.Name, refusedPodName.ReplaceAllString(warning.Message, ""))}
}

// claimView is one of a Pod's claims. claim is nil when it does not exist.
type claimView struct {
	name    string
	claim   *corev1.PersistentVolumeClaim
	warning *corev1.Event
}

// slowStart reports whether a Pod has been pending for longer than is usual.
// Until then, only a fault is worth a line in the task's log.
func slowStart(pod *corev1.Pod) bool {
	return time.Since(pod.CreationTimestamp.Time) > 3500*time.Millisecond
}

// unscheduled explains a Pod that has no node.
func unscheduled(pod *corev1.Pod, claims []claimView, slow bool) payload.Observation {
	scheduled := podCondition(pod, corev1.PodScheduled)
	refusedByNodes := scheduled.Reason == corev1.PodReasonUnschedulable && !strings.Contains(strings.ToLower(scheduled.Message), "persistentvolumeclaim")
	for _, view := range claims {
		if view.claim == nil || view.claim.DeletionTimestamp != nil {
			return payload.Observation{Failure: fmt.Sprintf("the claim %s was deleted while the task needed it", view.name)}
		}
	}
	for _, view := range claims {
		if view.claim.Status.Phase != corev1.ClaimBound && !refusedByNodes {
			if !slow && view.warning == nil {
				return payload.Observation{}
			}
			return payload.Observation{Wait: api.Waitf(api.CauseClaim, "the claim %s is not bound: %s", view.name, unboundReason(view))}
		}
	}
	if scheduled.Status != corev1.ConditionFalse {
		if !slow {
			return payload.Observation{}
		}
		return payload.Observation{Wait: api.Waitf(api.CauseSchedule, "the Pod %s has not been scheduled yet", pod.Name)}
	}
	// What follows is the scheduler's account of its own remedies.
	why, _, _ := strings.Cut(scheduled.Message, " preemption: ")
	why = strings.TrimSuffix(why, " no new claims to deallocate,")
	return payload.Observation{Wait: api.Waitf(api.CauseSchedule, "the Pod %s is unschedulable: %s", pod.Name, why)}
}

func unboundReason(view claimView) string {
	switch spec := view.claim.Spec; {
	case view.warning != nil:
		return view.warning.Message
	case spec.VolumeName != "":
		return "it waits for the PersistentVolume " + spec.VolumeName
	case spec.StorageClassName != nil && *spec.StorageClassName != "":
		return "it waits for a volume from the StorageClass " + *spec.StorageClassName
	}
	return "it has no StorageClass; name one in the claim template, or give the cluster a default"
}

type waitingKind int

const (
	waitingNormally waitingKind = iota
	waitingForImage
	waitingForConfig
	waitingInVain
)

func classifyWaiting(waiting *corev1.ContainerStateWaiting) waitingKind {
	if waiting == nil {
		return waitingNormally
	}
	switch waiting.Reason {
	case "", "ContainerCreating", "PodInitializing":
		return waitingNormally
	case "ErrImagePull", "ImagePullBackOff", "ImageInspectError", "RegistryUnavailable", "SignatureValidationFailed":
		return waitingForImage
	case "InvalidImageName", "ErrImageNeverPull":
		return waitingInVain
	}
	return waitingForConfig
}

// stuckPending reports whether a Pod will stay Pending for ever. Kubelet gives no second
// sandbox to a Pod that has run a container, and does not fail it while another waits.
func stuckPending(pod *corev1.Pod) bool {
	var ran, waits, runs bool
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		ran, waits, runs = ran || status.State.Terminated != nil, waits || status.State.Waiting != nil, runs || status.State.Running != nil
	}
	return ran && waits && !runs && podCondition(pod, corev1.PodReadyToStartContainers).Status == corev1.ConditionFalse
}

func lostSandbox(pod *corev1.Pod) payload.Observation {
	for _, status := range pod.Status.ContainerStatuses {
		if cutOff(status.State.Terminated) {
			return restarted(status.Name)
		}
	}
	return payload.Observation{Lost: fmt.Sprintf("the Pod %s lost its sandbox while it was starting", pod.Name)}
}

// starting explains a scheduled Pod whose container has not started. Sidecars
// are not looked at: they never hold a step up.
func starting(pod *corev1.Pod, container string, warning *corev1.Event, slow bool) payload.Observation {
	if stuckPending(pod) {
		return lostSandbox(pod)
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if status.Name != container && !isInit(pod, status.Name) {
			continue
		}
		waiting := status.State.Waiting
		switch classifyWaiting(waiting) {
		case waitingForImage:
			// Kubelet words the same failure anew at each step of its backoff.
			_, cause, found := strings.Cut(waiting.Message, "ErrImagePull: ")
			if !found {
				cause = waiting.Message
			}
			return payload.Observation{Wait: api.Waitf(api.CauseImagePull, "the image %s cannot be pulled: %s", status.Image, cause)}
		case waitingForConfig:
			return payload.Observation{Wait: api.Waitf(api.CauseMount, "the container %s cannot start: %s", status.Name, cmp.Or(waiting.Message, waiting.Reason))}
		case waitingInVain:
			return payload.Observation{Failure: fmt.Sprintf("the image %s cannot be used: %s", status.Image, cmp.Or(waiting.Message, waiting.Reason))}
		case waitingNormally:
		}
	}
	if warning != nil && podCondition(pod, corev1.PodReadyToStartContainers).Status != corev1.ConditionTrue {
		return payload.Observation{Wait: api.Waitf(api.CauseMount, "the Pod %s cannot start: %s: %s", pod.Name, warning.Reason, warning.Message)}
	}
	if !slow {
		return payload.Observation{}
	}
	return payload.Observation{Wait: api.Waitf(api.CauseOther, "the Pod %s is mounting volumes or pulling images on the node %s", pod.Name, pod.Spec.NodeName)}
}

func isInit(pod *corev1.Pod, name string) bool {
	return slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == name })
}

// failedInit returns the init container that ended the Pod, or "".
func failedInit(pod *corev1.Pod) string {
	for _, container := range pod.Spec.InitContainers {
		ended := containerState(pod, container.Name).Terminated
		if container.RestartPolicy == nil && ended != nil && ended.ExitCode != 0 {
			return container.Name
		}
	}
	return ""
}

// blocked reports whether a Pod has run nothing and is not about to.
func blocked(pod *corev1.Pod, container string, warning *corev1.Event) bool {
	if pod.Spec.NodeName == "" {
		return true
	}
	if hasStarted(containerState(pod, container)) {
		return false
	}
	seen := starting(pod, container, warning, false)
	return failedInit(pod) != "" || seen.Failure != "" || seen.Wait != nil
}
