package jobs

import (
	"cmp"
	"context"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/task/plan"
)

// Observe reads where a Job's steps stand. It goes by the Pod, since a Job's
// own status lags it by seconds. With lastTry set, a log that cannot be read
// no longer holds back a result.
func (c *Cluster) Observe(ctx context.Context, running payload.RunningJob, lastTry bool) (payload.Observation, error) {
	owner := running.Owner
	c.watcher.Watch(owner.Namespace)
	var worker *batchv1.Job
	if running.Job.UID != owner.WorkerUID && !running.Steps[0].Kind.Releases() {
		var err error
		if worker, err = c.liveWorker(ctx, owner); isPermanent(err) {
			return payload.Observation{Failure: err.Error()}, nil
		} else if err != nil {
			return payload.Observation{}, err
		}
	}
	job, err := find(ctx, c.client.BatchV1().Jobs(owner.Namespace), "Job", running.Job.Name)
	if err != nil {
		return payload.Observation{}, err
	}
	if job == nil || job.UID != running.Job.UID || job.DeletionTimestamp != nil {
		return payload.Observation{Failure: jobDeleted(running.Job.Name)}, nil
	}
	if queue := plan.QueueOf(worker); queue != "" && (suspended(worker) || suspended(job)) {
		return c.observePreempted(ctx, job, queue, running, lastTry)
	}
	return c.observeJob(ctx, job, running, lastTry)
}

func (c *Cluster) observeJob(ctx context.Context, job *batchv1.Job, running payload.RunningJob, lastTry bool) (payload.Observation, error) {
	if c.awaitsPod(job) {
		return withoutPod(job, c.watcher.warning(job)), nil
	}
	pod, err := c.podOf(ctx, job)
	if err != nil {
		return payload.Observation{}, err
	}
	var seen payload.Observation
	switch {
	case pod == nil && jobSucceeded(job) && needsImageCheck(job, running):
		seen.Lost, seen.Unchecked = "the Pod succeeded, but was deleted before its image was checked", true
	case pod == nil && jobSucceeded(job):
		seen = succeededUnseen(running.Steps)
	case pod == nil:
		seen = withoutPod(job, c.watcher.warning(job))
	case c.overdue(pod):
		seen.Lost = fmt.Sprintf("%s, and did not stop within service.stopTimeout; the node %s may be dead", disruption(pod), pod.Spec.NodeName)
		seen.NodeFailed, err = true, c.giveUp(ctx, pod)
	default:
		seen, err = c.observePod(ctx, job, pod, running, lastTry)
	}
	if err != nil {
		return payload.Observation{}, err
	}
	if reason := pastDeadline(job, pod); reason != "" && seen.Lost != "" {
		seen.Lost, seen.Failure, seen.PodLost = "", reason, true
	}
	return seen, nil
}

func (c *Cluster) observePod(ctx context.Context, job *batchv1.Job, pod *corev1.Pod, running payload.RunningJob, lastTry bool) (payload.Observation, error) {
	if why, err := c.cacheTrouble(ctx, pod); why != "" || err != nil {
		return payload.Observation{Pod: pod.Name, NoCache: why, Sidecars: true}, err
	}
	images, err := c.checkImages(ctx, job, pod, running)
	if err != nil || images.Void() || images.Wait != nil {
		images.Pod, images.Sidecars = pod.Name, anyAlive(pod)
		return images, err
	}
	seen, more, err := c.observeLineup(ctx, pod, running, lastTry)
	results := seen.Results
	for i := 0; more && err == nil && i < len(running.Steps); i++ {
		if stagesInPlace(pod, running.Steps[i]) {
			seen, err = c.observeStaging(ctx, pod, running.Steps[i], lastTry)
		} else {
			seen, err = c.observeStep(ctx, pod, running.Steps[i], running.TailBytes, lastTry)
		}
		results, more = append(results, seen.Results...), len(seen.Results) > 0 && !seen.Restart
	}
	if err != nil {
		return seen, err
	}
	if seen.Running && len(results) < len(running.Steps) && transfers(running.Steps[len(results)]) {
		seen.Wait = c.transferWait(ctx, pod)
	}
	seen.Pod, seen.Results, seen.Images = pod.Name, results, images.Images
	seen.Sidecars = anyAlive(pod)
	return seen, nil
}

func transfers(step payload.Step) bool {
	return step.Kind == payload.StepStage || step.Kind == payload.StepUpload
}

func (c *Cluster) observeStep(ctx context.Context, pod *corev1.Pod, step payload.Step, tailBytes int, lastTry bool) (payload.Observation, error) {
	container := cmp.Or(failedInit(pod), step.Container)
	state, disrupted := containerState(pod, container), disruption(pod)
	switch {
	case state.Terminated != nil && state.Terminated.ExitCode == protocol.ExitKilled && disrupted == "" && containerState(pod, plan.SalvagerContainer).Running != nil:
		return payload.Observation{Running: true}, nil // The executor's outputs are still being saved.
	case state.Terminated != nil:
		return c.observeEnding(ctx, pod, step, container, tailBytes, lastTry)
	case podEnded(pod):
		return payload.Observation{Lost: fmt.Sprintf("%s before its step ended", cmp.Or(disrupted, "the Pod "+pod.Name+" failed"))}, nil
	case pod.DeletionTimestamp != nil:
		// Until it has stopped, a second attempt could run beside it.
		return payload.Observation{Wait: api.Waitf(api.CauseOther, "%s, and is stopping", disrupted)}, nil
	case state.Running != nil:
		return payload.Observation{Running: true}, nil
	case pod.Spec.NodeName == "":
		claims, err := c.claimsOf(ctx, pod)
		return unscheduled(pod, claims, slowStart(pod)), err
	}
	return starting(pod, step.Container, c.watcher.warning(pod), slowStart(pod)), nil
}

// observeEnding judges a container that has ended.
func (c *Cluster) observeEnding(ctx context.Context, pod *corev1.Pod, step payload.Step, container string, tailBytes int, lastTry bool) (payload.Observation, error) {
	end := ending{step: step, container: container, state: containerState(pod, container).Terminated, disruption: disruption(pod)}
	end.log, end.logErr = c.readTail(ctx, pod, container, tailBytes)
	if end.logErr != nil && end.disruption == "" && !lastTry {
		return payload.Observation{}, end.logErr
	}
	if end.logErr == nil && end.log.Report == nil && step.Kind == payload.StepExecutor && tailBytes > 0 {
		// Only a heading, which may lie far back, tells which stream the last lines belong to.
		if whole, err := c.readLog(ctx, pod, corev1.PodLogOptions{Container: container}, tailBytes); err == nil {
			end.log = whole
		}
	}
	// A retry repeats the records, and so gives back the tails that went with this Pod.
	worker := containerState(pod, pod.Annotations[api.AnnotationWorkerContainer]).Terminated
	if end.log.Report == nil && end.disruption != "" && worker != nil && worker.ExitCode != 0 {
		return payload.Observation{Lost: end.disruption}, nil
	}
	if report := end.log.Report; report != nil {
		c.layers.add(pod.Namespace, plan.DigestOf(containerStatus(pod, container).ImageID), report.Layers)
	}
	seen := end.judge()
	if step.Kind == payload.StepExecutor && len(seen.Results) > 0 {
		completeFromPod(&seen.Results[0], pod, step.Container)
	}
	if seen.Lost != "" && end.disruption == "" {
		seen.Lost = cmp.Or(casualty(pod), seen.Lost)
	}
	return seen, nil
}

// completeFromPod adds to an executor's result what only its Pod tells.
func completeFromPod(result *payload.StepResult, pod *corev1.Pod, container string) {
	if cmp.Or(result.Container.Pod, pod.Name) == pod.Name {
		result.Container = api.Container{Namespace: pod.Namespace, Pod: pod.Name, Name: container}
	}
	if note := plan.ExplainUser(pod); note != "" && result.ExitCode != 0 {
		result.Notes = append(result.Notes, note)
	}
	// The last rise may have come between two samples, or have killed the step that took them.
	for _, spec := range pod.Spec.Containers {
		if spec.Name == container && result.OutOfMemory {
			result.Usage.PeakMemoryBytes = max(result.Usage.PeakMemoryBytes, spec.Resources.Limits.Memory().Value())
		}
	}
}

func (c *Cluster) claimsOf(ctx context.Context, pod *corev1.Pod) ([]claimView, error) {
	var views []claimView
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		view := claimView{name: volume.PersistentVolumeClaim.ClaimName}
		claim, err := find(ctx, c.client.CoreV1().PersistentVolumeClaims(pod.Namespace), "PersistentVolumeClaim", view.name)
		if err != nil {
			return nil, err
		} else if claim != nil {
			view.claim, view.warning = claim, c.watcher.warning(claim)
		}
		views = append(views, view)
	}
	return views, nil
}
