package jobs

import (
	"cmp"
	"context"
	"errors"
	"time"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/task/plan"
)

// CreateJob creates one attempt at a Job. With no WorkerUID, it is the worker Job.
func (c *Cluster) CreateJob(ctx context.Context, request payload.JobRequest) (payload.JobRef, error) {
	owner, planned := request.Owner, request.Job
	c.watcher.Watch(owner.Namespace)
	for _, remount := range request.Remounts {
		var err error
		if planned, err = plan.Remount(planned, remount); err != nil {
			return payload.JobRef{}, api.Permanentf("change the executor's mounts: %v", err)
		}
	}
	// A Job of a release has no time of submission, and shares no earlier answer.
	since := cmp.Or(request.Submitted, time.Now())
	rules, err := c.rulesOf(ctx, owner.Namespace, since)
	if err != nil {
		return payload.JobRef{}, err
	}
	if err := c.ensureCache(ctx, planned.Cache, rules); err != nil {
		return payload.JobRef{}, err
	}
	job := render(planned, request)
	if job.Name == string(owner.TaskID) {
		err = c.enqueue(ctx, job, planned.Entry, since)
	} else if planned.Steps[0].Kind.Releases() {
		err = c.enqueueCleanup(ctx, job, rules, since)
	}
	if err := cmp.Or(err, rules.fit(job, planned.LaterRequests)); err != nil {
		return payload.JobRef{}, err
	}
	// A Job that holds a place in a queue runs no Pod.
	if planned.Inspect && plan.QueueOf(job) == "" {
		job, err = c.ensureWithMounts(ctx, request, job, rules)
	} else {
		job, err = c.ensureJob(ctx, request, job, rules)
	}
	if errors.Is(err, errPreempted) {
		return payload.JobRef{Preempted: true}, nil
	} else if err != nil {
		return payload.JobRef{}, err
	}
	return payload.JobRef{Name: job.Name, UID: job.UID, Queue: plan.QueueOf(job)}, nil
}

func render(planned payload.Job, request payload.JobRequest) *batchv1.Job {
	job := plan.Attempt(planned.Object, request.Attempt)
	plan.Apply(job, request.Progress)
	return job
}

// ensureWithMounts is ensureJob for a Job whose executors have no mounts yet. It tries again after a
// refusal, since a late try may just have made the Job with other choices, which then stand.
func (c *Cluster) ensureWithMounts(ctx context.Context, request payload.JobRequest, bare *batchv1.Job, rules namespaceRules) (*batchv1.Job, error) {
	for again := false; ; again = true {
		planned, err := c.mountFiles(ctx, request, bare, rules)
		if err != nil {
			return nil, err
		}
		job := render(planned, request)
		if err := rules.fit(job, nil); err != nil {
			return nil, err
		}
		if job, err = c.ensureJob(ctx, request, job, rules); again || !isPermanent(err) {
			return job, err
		}
	}
}

func (c *Cluster) ensureJob(ctx context.Context, request payload.JobRequest, want *batchv1.Job, rules namespaceRules) (*batchv1.Job, error) {
	owner, first := request.Owner, request.Job.Steps[0].Kind
	jobs, anchor := c.client.BatchV1().Jobs(owner.Namespace), want.Name == string(owner.TaskID)
	switch {
	case anchor && first == payload.StepUpload && plan.QueueOf(want) == "" && c.onlyKept(owner.Namespace):
		// This rerun may take a quota's last place. Nothing else would free one before its workspace expires.
		return ensure(ctx, jobs, "Job", want)
	case anchor:
		return c.ensureWorker(ctx, owner, want, rules)
	}
	stamp(owner, &want.ObjectMeta)
	stamp(owner, &want.Spec.Template.ObjectMeta)
	if first.Releases() {
		return ensure(ctx, jobs, "Job", want)
	}
	if err := c.makeRoom(ctx, owner, want.Name, rules); err != nil {
		return nil, err
	}
	if request.Progress.Flavor != nil {
		admitWithWorker(owner, &want.ObjectMeta)
	} else {
		tieToWorker(owner, &want.ObjectMeta)
	}
	return ensureAnchored(ctx, c, owner, jobs, "Job", want)
}
