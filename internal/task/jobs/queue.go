package jobs

import (
	"cmp"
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
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/task/kueue"
	"github.com/stowage-dev/stowage/internal/task/plan"
)

// This file is the controller of a worker Job that holds a place in a queue. The Job counts as active while its task
// may have a Pod. Kueue preempts by suspending it, and hands its quota on only once it is inactive, so no preemption goes unseen.

// Kueue returns nil for a cluster without it.
func (c *Cluster) Kueue(ctx context.Context) (*kueue.Client, error) {
	return kueue.Find(ctx, c.client.Discovery().RESTClient())
}

func (c *Cluster) recentKueue(ctx context.Context, since time.Time) (*kueue.Client, error) {
	return c.queues.get("", since, func() (*kueue.Client, error) { return c.Kueue(ctx) })
}

// enqueue prepares a worker Job for the queue that will take it, if one will.
func (c *Cluster) enqueue(ctx context.Context, job *batchv1.Job, entry payload.QueueEntry, submitted time.Time) error {
	queues, err := c.recentKueue(ctx, submitted)
	if queues == nil {
		return err
	}
	// A template's labels count too.
	entry.Priority = cmp.Or(entry.Priority, job.Labels[plan.LabelPriority])
	if entry.Queue, err = queues.Queue(ctx, job.Namespace, cmp.Or(entry.Queue, job.Labels[plan.LabelQueue])); err != nil || entry.Queue == "" {
		return err
	}
	plan.Enqueue(job, entry)
	return queues.CheckPriority(ctx, entry.Priority)
}

// enqueueCleanup is enqueue for a Job of a release, which has the worker Job's labels.
func (c *Cluster) enqueueCleanup(ctx context.Context, job *batchv1.Job, rules namespaceRules, since time.Time) error {
	queues, err := c.recentKueue(ctx, since)
	if queues == nil {
		return err
	}
	queue, err := queues.Queue(ctx, job.Namespace, job.Labels[plan.LabelQueue])
	if err != nil && !isPermanent(err) {
		return err
	}
	rules.EnqueueCleanup(job, queue)
	return nil
}

// CheckAdmission returns an api.Wait unless the task is admitted. No Pod of the task may be running.
func (c *Cluster) CheckAdmission(ctx context.Context, request payload.AdmissionRequest) (payload.Placement, error) {
	c.watcher.Watch(request.Owner.Namespace)
	worker, err := c.liveWorker(ctx, request.Owner)
	if err != nil {
		return payload.Placement{}, err
	}
	var active int32
	if request.Starting && !suspended(worker) {
		active = 1
	}
	if worker.Status.Active != active && !jobEnded(worker) {
		if err := c.setStatus(ctx, worker, k8s.Fields{"active": active, "ready": active}); err != nil {
			return payload.Placement{}, k8s.Failed("set the status of Job "+worker.Name, err)
		}
	}
	if !suspended(worker) {
		return plan.FlavorOf(worker, request.Planned), nil
	}
	if request.Starting {
		// The task that has taken its place may need room for a Job.
		rules, err := c.readRules(ctx, worker.Namespace)
		if err := cmp.Or(err, c.makeRoom(ctx, request.Owner, "", rules)); err != nil {
			return payload.Placement{}, err
		}
	}
	why := "Kueue is no longer installed"
	if queues, err := c.recentKueue(ctx, worker.CreationTimestamp.Time); err != nil {
		return payload.Placement{}, err
	} else if queues != nil {
		why = queues.Explain(ctx, worker)
	}
	return payload.Placement{}, api.Waitf(api.CauseQuota, "the queue %s has not admitted the task: %s", plan.QueueOf(worker), why)
}

func (c *Cluster) setStatus(ctx context.Context, worker *batchv1.Job, status k8s.Fields) error {
	_, err := k8s.Merge(ctx, c.client.BatchV1().Jobs(worker.Namespace), worker.Name, k8s.Fields{
		"metadata": k8s.Fields{"resourceVersion": worker.ResourceVersion}, "status": status,
	}, "status")
	return err
}

// observePreempted stops a Job whose task has lost its place. The steps that have ended still count.
func (c *Cluster) observePreempted(ctx context.Context, job *batchv1.Job, queue string, running payload.RunningJob, lastTry bool) (payload.Observation, error) {
	if !suspended(job) && !jobEnded(job) {
		if _, err := c.suspend(ctx, running); err != nil {
			return payload.Observation{}, fmt.Errorf("suspend Job %s: %w", job.Name, err)
		}
	}
	seen, err := c.observeJob(ctx, job, running, lastTry)
	preempted := fmt.Sprintf("the queue %s preempted the task", queue)
	switch {
	case err != nil, seen.Failure != "", len(seen.Results) == len(running.Steps), seen.Void():
	case seen.Lost != "", seen.Pod == "" && jobCondition(job, batchv1.JobSuspended) != nil:
		seen.Lost, seen.Preempted, seen.Wait = preempted, true, nil
	default:
		seen.Running, seen.Wait = false, api.Waitf(api.CauseOther, "%s, whose Pod is stopping", preempted)
	}
	return seen, err
}

// markIfUnused is suspendWorker for a queued task, whose first attempt is a Job of its own.
func (c *Cluster) markIfUnused(ctx context.Context, worker *batchv1.Job, jobs []batchv1.Job) (*batchv1.Job, error) {
	unused := workspaceState(worker) == payload.WorkspaceNew
	first := slices.IndexFunc(jobs, func(job batchv1.Job) bool {
		return job.Name == plan.AttemptName(worker.Name, 1) && !suspended(&job) && !jobEnded(&job)
	})
	if first >= 0 && len(jobs) == 2 && workspaceState(worker) == payload.WorkspaceUsed {
		pod, err := c.podOf(ctx, &jobs[first])
		if err != nil {
			return nil, err
		}
		unused = c.cannotStart(&jobs[first], pod)
	}
	if !unused {
		return worker, nil
	}
	return c.patchWorker(ctx, worker, payload.WorkspaceUnused, k8s.Fields{})
}

// leaveQueue gives a task's quota back, though its worker Job may stay to keep the workspace.
func (c *Cluster) leaveQueue(ctx context.Context, worker *batchv1.Job) error {
	if plan.QueueOf(worker) == "" || jobEnded(worker) {
		return nil
	}
	now := metav1.Now()
	met := batchv1.JobCondition{Type: batchv1.JobSuccessCriteriaMet, Status: corev1.ConditionTrue, LastTransitionTime: now, Message: "The task has ended."}
	complete := met
	complete.Type = batchv1.JobComplete
	switch err := c.setStatus(ctx, worker, k8s.Fields{
		"active": 0, "ready": 0, "startTime": now, "completionTime": now, "conditions": []batchv1.JobCondition{met, complete},
	}); {
	case apierrors.IsConflict(err):
		return api.Waitf(api.CauseOther, "the Job %s is changing", worker.Name)
	case err == nil, apierrors.IsNotFound(err), apierrors.IsForbidden(err): // The Job's deletion gives it back too.
		return nil
	default:
		return fmt.Errorf("end Job %s: %w", worker.Name, err)
	}
}
