package jobs

import (
	"context"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/task/plan"
)

const releaseTimeout = 10 * time.Second

// StopJob ends a Job's Pod and keeps the Job, which may be the anchor. It frees
// what sidecars would hold on to: the node's resources, and a ReadWriteOnce volume.
// It waits for the steps that have not ended, since their retry must not run beside them.
func (c *Cluster) StopJob(ctx context.Context, running payload.RunningJob) error {
	job, err := c.suspend(ctx, running)
	if err != nil || len(running.Steps) == 0 {
		return k8s.Failed("suspend Job "+running.Job.Name, records.IgnoreNotFound(err))
	}
	return poll(ctx, releaseTimeout, func() error {
		pod, err := c.podOf(ctx, job)
		if pod != nil && c.overdue(pod) {
			return c.giveUp(ctx, pod)
		}
		if pod != nil && !podEnded(pod) && slices.ContainsFunc(running.Steps, func(s payload.Step) bool { return containerState(pod, s.Container).Running != nil }) {
			return api.Waitf(api.CauseOther, "the Pod %s is stopping", pod.Name)
		}
		return err
	})
}

func (c *Cluster) suspend(ctx context.Context, running payload.RunningJob) (*batchv1.Job, error) {
	return k8s.Merge(ctx, c.client.BatchV1().Jobs(running.Owner.Namespace), running.Job.Name, k8s.Fields{
		"metadata": k8s.Fields{"uid": running.Job.UID},
		"spec":     k8s.Fields{"suspend": true},
	})
}

// overdue reports whether a deleted Pod should have stopped long ago. Only its
// node can say that it has, so one on a dead node would stay for ever.
func (c *Cluster) overdue(pod *corev1.Pod) bool {
	timeout := c.StopTimeout()
	return pod.DeletionTimestamp != nil && timeout > 0 && time.Since(pod.DeletionTimestamp.Time) > timeout
}

// giveUp deletes a Pod without its node's consent. Its processes may live on.
func (c *Cluster) giveUp(ctx context.Context, pod *corev1.Pod) error {
	return deleteExactly(ctx, c.client.CoreV1().Pods(pod.Namespace), "Pod", pod, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))})
}

// stopPods suspends the worker Job, deletes the task's other Jobs and all of
// its Pods, and returns an api.Wait until none of them can run.
func (c *Cluster) stopPods(ctx context.Context, owner payload.Owner, roster payload.Roster) (*batchv1.Job, error) {
	jobs, err := c.jobsOf(ctx, owner, roster)
	if err != nil {
		return nil, err
	}
	var worker *batchv1.Job
	if i := slices.IndexFunc(jobs, func(job batchv1.Job) bool { return isWorker(owner, &job) }); i >= 0 {
		worker, owner.WorkerUID = &jobs[i], jobs[i].UID
		switch {
		case plan.QueueOf(worker) != "":
			worker, err = c.markIfUnused(ctx, worker, jobs)
		case len(roster) == 0: // A Job that has had its one Pod makes no other.
			worker, err = c.suspendWorker(ctx, worker, len(jobs) == 1 && worker.Annotations[plan.AnnotationJobsDeleted] == "")
		}
		if err != nil {
			return nil, err
		}
	}
	for _, job := range jobs {
		if owns(owner, &job) {
			if err := remove(ctx, c.client.BatchV1().Jobs(owner.Namespace), "Job", &job); err != nil {
				return nil, err
			}
		}
	}
	pods, err := c.removePods(ctx, owner, roster)
	if i := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return !podEnded(&pod) && !c.overdue(&pod) }); i >= 0 {
		return worker, c.whileUnchanged(&pods[i], api.Waitf(api.CauseOther, "the Pod %s is stopping", pods[i].Name))
	} else if err != nil {
		return nil, err
	}
	return worker, c.leaveQueue(ctx, worker)
}

// removePods deletes a task's Pods, and returns them as they were.
func (c *Cluster) removePods(ctx context.Context, owner payload.Owner, roster payload.Roster) ([]corev1.Pod, error) {
	pods, err := c.podsOf(ctx, owner, roster)
	if err != nil {
		return nil, err
	}
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !ownsPod(owner, &pod) })
	for _, pod := range pods {
		switch {
		case c.overdue(&pod):
			err = c.giveUp(ctx, &pod)
		case len(roster) > 0 && !anyAlive(&pod) && !podEnded(&pod):
			// Kubelet is about to end it. Deleted now, it would count as a failure of its Job.
		default:
			err = remove(ctx, c.client.CoreV1().Pods(owner.Namespace), "Pod", &pod)
		}
		if err != nil {
			return nil, err
		}
	}
	return pods, nil
}

// ownsPod also knows the worker's Pod, whose template was written before the
// worker Job had a UID.
func ownsPod(owner payload.Owner, pod *corev1.Pod) bool {
	return owns(owner, pod) || (labelled(owner, pod) && pod.Labels[batchv1.JobNameLabel] == string(owner.TaskID) &&
		(owner.WorkerUID == "" || pod.Labels[batchv1.ControllerUidLabel] == string(owner.WorkerUID)))
}

// suspendWorker also records, while the Pod is there to tell, whether anything
// ran. What blocked the worker would block a Job that wipes its directory.
// Its Pod speaks for the task only if this is the task's only Job.
func (c *Cluster) suspendWorker(ctx context.Context, worker *batchv1.Job, only bool) (*batchv1.Job, error) {
	state := workspaceState(worker)
	switch {
	case state == payload.WorkspaceNew:
		state = payload.WorkspaceUnused
	case suspended(worker):
		return worker, nil
	default:
		pod, err := c.podOf(ctx, worker)
		if err != nil {
			return nil, err
		}
		if only && c.cannotStart(worker, pod) {
			state = payload.WorkspaceUnused
		} else if jobEnded(worker) || pod != nil && podEnded(pod) {
			return worker, nil
		}
	}
	// Under the other policy, a deleted Pod that has no node stays until Kubernetes next collects Pods.
	return c.patchWorker(ctx, worker, state, k8s.Fields{"suspend": true, "podReplacementPolicy": batchv1.TerminatingOrFailed})
}

// cannotStart reports whether a Job has run nothing and is not about to. pod is nil if it has none.
func (c *Cluster) cannotStart(job *batchv1.Job, pod *corev1.Pod) bool {
	if pod != nil {
		return blocked(pod, job.Spec.Template.Annotations[api.AnnotationWorkerContainer], c.watcher.warning(pod))
	}
	absence := withoutPod(job, c.watcher.warning(job))
	return absence.Wait != nil || absence.Failure != ""
}

func (c *Cluster) patchWorker(ctx context.Context, worker *batchv1.Job, state payload.WorkspaceState, spec k8s.Fields) (*batchv1.Job, error) {
	patched, err := k8s.Merge(ctx, c.client.BatchV1().Jobs(worker.Namespace), worker.Name, k8s.Fields{
		"metadata": k8s.Fields{"resourceVersion": worker.ResourceVersion, "annotations": k8s.Fields{api.AnnotationWorkspace: state}},
		"spec":     spec,
	})
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil, api.Waitf(api.CauseOther, "the Job %s is changing", worker.Name)
	} else if err != nil {
		return nil, fmt.Errorf("stop Job %s: %w", worker.Name, err)
	}
	return patched, nil
}
