package jobs

import (
	"context"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
)

// This file finds a task's Jobs and Pods. A LIST reads all of a namespace, so
// it serves only when their names are in doubt.

// find reads an object, and returns nil when there is none.
func find[T any](ctx context.Context, client resource[*T], kind, name string) (*T, error) {
	object, err := client.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, records.IgnoreNotFound(fmt.Errorf("get %s %s: %w", kind, name, err))
	}
	return object, nil
}

func selector(owner payload.Owner) metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: labels.Set{api.LabelTaskID: string(owner.TaskID), api.LabelInstallation: owner.Installation}.String()}
}

// jobsOf returns the Jobs that may be a task's.
func (c *Cluster) jobsOf(ctx context.Context, owner payload.Owner, roster payload.Roster) ([]batchv1.Job, error) {
	jobs := c.client.BatchV1().Jobs(owner.Namespace)
	if len(roster) > 0 {
		return findEach(ctx, jobs, "Job", roster, func(f payload.FinishedJob) string { return f.Job })
	}
	list, err := jobs.List(ctx, selector(owner))
	if err != nil {
		return nil, fmt.Errorf("list the task's Jobs: %w", err)
	}
	return list.Items, nil
}

// podsOf returns the Pods that may be a task's.
func (c *Cluster) podsOf(ctx context.Context, owner payload.Owner, roster payload.Roster) ([]corev1.Pod, error) {
	pods := c.client.CoreV1().Pods(owner.Namespace)
	if len(roster) > 0 {
		return findEach(ctx, pods, "Pod", roster, func(f payload.FinishedJob) string { return f.Pod })
	}
	list, err := pods.List(ctx, selector(owner))
	if err != nil {
		return nil, fmt.Errorf("list the task's Pods: %w", err)
	}
	return list.Items, nil
}

func findEach[T any](ctx context.Context, client resource[*T], kind string, roster payload.Roster, name func(payload.FinishedJob) string) ([]T, error) {
	var found []T
	for _, finished := range roster {
		if object, err := find(ctx, client, kind, name(finished)); err != nil {
			return nil, err
		} else if object != nil {
			found = append(found, *object)
		}
	}
	return found, nil
}

// awaitsPod reports whether neither the Job's status nor the cache knows of a
// Pod. Both may lag, so this is grounds only for waiting.
func (c *Cluster) awaitsPod(job *batchv1.Job) bool {
	status := job.Status
	return status.Active+status.Succeeded+status.Failed == 0 && !jobEnded(job) &&
		c.watcher.synced(job.Namespace) && len(c.watcher.pods(job)) == 0
}

// podOf returns the Job's Pod as it is now, or nil. The cache supplies only
// the name, and is not believed when it says that a Pod is gone.
func (c *Cluster) podOf(ctx context.Context, job *batchv1.Job) (*corev1.Pod, error) {
	pods := c.client.CoreV1().Pods(job.Namespace)
	if cached := c.watcher.pods(job); len(cached) == 1 {
		if pod, err := find(ctx, pods, "Pod", cached[0].Name); pod != nil || err != nil {
			return pod, err
		}
	}
	list, err := pods.List(ctx, metav1.ListOptions{LabelSelector: batchv1.ControllerUidLabel + "=" + string(job.UID)})
	if err != nil {
		return nil, fmt.Errorf("list the Pods of Job %s: %w", job.Name, err)
	}
	if len(list.Items) == 0 {
		return nil, nil
	}
	return new(slices.MaxFunc(list.Items, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })), nil
}
