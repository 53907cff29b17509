package jobs

import (
	"context"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/task/plan"
)

// This file keeps tasks from deadlocking under a quota on the number of Jobs. A task holds its worker Job
// to the end, and may need a second at any time: to run an executor, to retry or to wipe. So worker
// Jobs never take a quota's last place, and a task that finds the quota full deletes its Jobs that have ended.

const jobCount corev1.ResourceName = "count/jobs.batch"

// tightestJobQuota returns the quota on Jobs that has the least room, and that room. Its quota is nil if there is none.
func (r namespaceRules) tightestJobQuota() (tightest *corev1.ResourceQuota, room int64) {
	for i, quota := range r.quotas {
		hard, limited := quota.Status.Hard[jobCount]
		if used := quota.Status.Used[jobCount]; limited && (tightest == nil || hard.Value()-used.Value() < room) {
			tightest, room = &r.quotas[i], hard.Value()-used.Value()
		}
	}
	return tightest, room
}

// checkRoomForTwo returns an api.Wait if one more Job would take the last place in a quota that can hold two.
func (r namespaceRules) checkRoomForTwo() error {
	if quota, room := r.tightestJobQuota(); holdsTwoJobs(quota) && room < 2 {
		return api.Waitf(api.CauseQuota, "exceeded quota: %s has no room for two more of %s, and the task may need both", quota.Name, jobCount)
	}
	return nil
}

func holdsTwoJobs(quota *corev1.ResourceQuota) bool {
	return quota != nil && quota.Status.Hard.Name(jobCount, "").Value() >= 2
}

// ensureWorker creates a worker Job, and leaves room for one more Job if the quota can hold two.
func (c *Cluster) ensureWorker(ctx context.Context, owner payload.Owner, want *batchv1.Job, rules namespaceRules) (*batchv1.Job, error) {
	jobs := c.client.BatchV1().Jobs(owner.Namespace)
	if quota, _ := rules.tightestJobQuota(); !holdsTwoJobs(quota) {
		return ensure(ctx, jobs, "Job", want)
	}
	if existing, err := c.worker(ctx, owner); err != nil {
		return nil, err
	} else if existing != nil {
		return ensure(ctx, jobs, "Job", want)
	}
	if err := rules.checkRoomForTwo(); err != nil {
		return nil, err
	}
	// Other tasks have seen the same room. Only a Job can hold the second place against them.
	placeholder, err := jobs.Create(ctx, placeholderFor(want), metav1.CreateOptions{})
	if err != nil {
		return nil, k8s.Failed("hold a place for the task's second Job", err)
	}
	defer func() { _ = remove(context.WithoutCancel(ctx), jobs, "Job", placeholder) }() // Its time to live stands behind this.
	return ensure(ctx, jobs, "Job", want)
}

// placeholderFor returns a Job that runs no Pod, and that Kubernetes soon deletes.
func placeholderFor(worker *batchv1.Job) *batchv1.Job {
	job := TrialJob(worker)
	job.GenerateName, job.Spec.Completions = "stowage-placeholder-", new(int32(0))
	return job
}

// makeRoom deletes a task's ended Jobs, except the one named next, if the quota is full. The worker Job says so first, since the
// others are the evidence of how far the task had come, should its workflow be terminated.
func (c *Cluster) makeRoom(ctx context.Context, owner payload.Owner, next string, rules namespaceRules) error {
	if quota, room := rules.tightestJobQuota(); quota == nil || room > 0 {
		return nil
	}
	jobs := c.client.BatchV1().Jobs(owner.Namespace)
	all, err := c.jobsOf(ctx, owner, nil)
	for _, job := range all {
		if err != nil || job.Name == next || !owns(owner, &job) || !jobEnded(&job) && !suspended(&job) {
			continue
		}
		_, err = k8s.Merge(ctx, jobs, string(owner.TaskID), k8s.Fields{
			"metadata": k8s.Fields{"uid": owner.WorkerUID, "annotations": k8s.Fields{plan.AnnotationJobsDeleted: "true"}},
		})
		if err == nil {
			err = remove(ctx, jobs, "Job", &job)
		}
	}
	return k8s.Failed("delete the task's ended Jobs", err)
}

// onlyKept reports whether every Job of the installation in a namespace is a kept workspace.
func (c *Cluster) onlyKept(namespace string) bool {
	return !slices.ContainsFunc(c.watcher.informers(namespace).jobs.List(), func(job *batchv1.Job) bool {
		_, kept := keptBy(job)
		return !kept
	})
}
