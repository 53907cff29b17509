package jobs

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/task/plan"
)

// A kept workspace is a worker Job with no Pods. The Job owns the storage, holds
// the plan and the task, and says how the task ended and when the sweep may release it all.

// retainedUntil is zero unless the worker Job is there, undeleted and retained.
func retainedUntil(worker *batchv1.Job) (time.Time, error) {
	if worker == nil || worker.DeletionTimestamp != nil || worker.Annotations[api.AnnotationRetainUntil] == "" {
		return time.Time{}, nil
	}
	until, err := time.Parse(time.RFC3339, worker.Annotations[api.AnnotationRetainUntil])
	if err != nil {
		return until, fmt.Errorf("the annotation %s of the Job %s must be an RFC 3339 time: %w", api.AnnotationRetainUntil, worker.Name, err)
	}
	return until, nil
}

// outcomeOf returns nil for a Job that does not say.
func outcomeOf(worker *batchv1.Job) *api.Outcome {
	var outcome api.Outcome
	if json.Unmarshal([]byte(worker.Annotations[api.AnnotationOutcome]), &outcome) != nil {
		return nil
	}
	return &outcome
}

// keptBy returns the workspace that a Job keeps, unless that has expired.
func keptBy(worker *batchv1.Job) (api.KeptWorkspace, bool) {
	until, err := retainedUntil(worker)
	if err != nil || !time.Now().Before(until) {
		return api.KeptWorkspace{}, false
	}
	return api.KeptWorkspace{
		TaskID: taskOf(worker), Created: worker.CreationTimestamp.Time, Until: until, Outcome: *cmp.Or(outcomeOf(worker), &api.Outcome{}),
	}, true
}

func (c *Cluster) retain(ctx context.Context, pending payload.PendingRelease, request payload.ReleaseRequest) error {
	if err := c.annotate(ctx, pending.Owner, request.RetainUntil, request.Outcome); err != nil {
		return err
	}
	return poll(ctx, releaseTimeout, func() error { return c.awaitPods(ctx, pending.Owner, pending.Roster) })
}

// annotate leaves the Job's outcome as it is when given none.
func (c *Cluster) annotate(ctx context.Context, owner payload.Owner, until time.Time, outcome *api.Outcome) error {
	meta := metav1.ObjectMeta{UID: owner.WorkerUID, Annotations: map[string]string{api.AnnotationRetainUntil: until.UTC().Format(time.RFC3339)}}
	encoded, err := json.Marshal(outcome)
	if outcome != nil {
		meta.Annotations[api.AnnotationOutcome] = string(encoded)
	}
	if err == nil {
		_, err = k8s.Merge(ctx, c.client.BatchV1().Jobs(owner.Namespace), string(owner.TaskID), k8s.Fields{"metadata": meta})
	}
	if err != nil {
		return fmt.Errorf("retain Job %s: %w", owner.TaskID, err)
	}
	return nil
}

// KeptWorkspace returns a task's kept workspace with the task itself, or nil.
func (c *Cluster) KeptWorkspace(ctx context.Context, owner payload.Owner) (*api.KeptWorkspace, error) {
	worker, err := c.worker(ctx, owner)
	kept, found := keptBy(worker)
	if err != nil || !found {
		return nil, err
	}
	manifest, err := plan.ManifestOf(worker)
	if err != nil {
		return nil, api.Permanentf("%v", err)
	}
	kept.Task, kept.Archived = manifest.Task, plan.ArchivedOf(manifest)
	return &kept, nil
}

// ListKept lists, in order, the kept workspaces of namespaces as the caches have them: those of
// one user, or with no owner all. It fails until the caches are filled.
func (c *Cluster) ListKept(ctx context.Context, namespaces []string, owner string) ([]api.KeptWorkspace, error) {
	var all []api.KeptWorkspace
	for _, namespace := range namespaces {
		jobs := c.watcher.informers(namespace).jobs
		if !jobs.Synced() && !c.shutOut(ctx, namespace, namespaces) {
			return nil, fmt.Errorf("the Jobs of the namespace %s have not been listed yet", namespace)
		}
		for _, job := range jobs.List() {
			if kept, found := keptBy(job); found && job.Name == string(kept.TaskID) && (owner == "" || owner == kept.Outcome.Owner) {
				kept.Outcome = api.Outcome{State: kept.Outcome.State, Unsaved: kept.Outcome.Unsaved}
				all = append(all, kept)
			}
		}
	}
	slices.SortFunc(all, func(a, b api.KeptWorkspace) int { return cmp.Compare(a.TaskID, b.TaskID) })
	return all, nil
}

// Locate gives owner the one of namespaces that holds its worker Job, or else one that is known not to.
func (c *Cluster) Locate(ctx context.Context, owner payload.Owner, namespaces []string) (payload.Owner, error) {
	located, failure := owner, error(nil)
	for _, owner.Namespace = range namespaces {
		switch worker, err := c.worker(ctx, owner); {
		case worker != nil:
			return owner, nil
		case err == nil:
			located = owner
		case !c.shutOut(ctx, owner.Namespace, namespaces):
			failure = err
		}
	}
	return located, failure
}

// shutOut reports whether the rights are missing in one namespace, as when it has been deleted, but not in all.
// That must not hold up the tenants of the others. The sweep and the doctor report it.
func (c *Cluster) shutOut(ctx context.Context, namespace string, all []string) bool {
	mayList := func(namespace string) (bool, error) {
		return c.Can(ctx, authorizationv1.ResourceAttributes{Namespace: namespace, Verb: "list", Group: batchv1.GroupName, Resource: "jobs"})
	}
	// An API server that has just started refuses everything, so the refusal must come after a permission.
	if len(all) == 1 || !slices.ContainsFunc(all, func(other string) bool { allowed, _ := mayList(other); return allowed }) {
		return false
	}
	allowed, err := mayList(namespace)
	return err == nil && !allowed
}

// KeepUntil moves the expiry of a kept workspace. One that has expired stays so,
// since its release may have begun.
func (c *Cluster) KeepUntil(ctx context.Context, owner payload.Owner, until time.Time) error {
	worker, err := c.worker(ctx, owner)
	switch _, kept := keptBy(worker); {
	case err != nil:
		return err
	case kept:
		owner.WorkerUID = worker.UID
		return c.annotate(ctx, owner, until, nil)
	case time.Now().Before(until):
		return api.Permanentf("the workspace of task %s has expired or been released", owner.TaskID)
	case worker != nil && worker.Annotations[api.AnnotationRetainUntil] == "":
		return api.Permanentf("task %s has no kept workspace", owner.TaskID)
	}
	return nil
}

// TerminatedOutcome works out from its Jobs and Pods how a task stood whose workflow was
// terminated. It returns nil for one with nothing to upload.
func (c *Cluster) TerminatedOutcome(ctx context.Context, owner payload.Owner) (*api.Outcome, error) {
	// The worker Job is read last. Another release may be deleting the others, but has then put the outcome on it.
	pods, podsErr := c.podsOf(ctx, owner, nil)
	jobs, jobsErr := c.jobsOf(ctx, owner, nil)
	worker, err := c.worker(ctx, owner)
	if err := cmp.Or(podsErr, jobsErr, err); err != nil || worker == nil {
		return nil, err
	}
	if stored := outcomeOf(worker); stored != nil {
		return stored, nil
	}
	cleanup, planErr := plan.Recover(worker)
	manifest, manifestErr := plan.ManifestOf(worker)
	if planErr != nil || manifestErr != nil || len(manifest.Task.Outputs) == 0 || manifest.Version < 2 {
		return nil, nil //nolint:nilerr // The release says what is wrong with the Job.
	}
	jobs = slices.DeleteFunc(jobs, func(job batchv1.Job) bool { return !owns(owner, &job) && !isWorker(owner, &job) })
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !ownsPod(owner, &pod) })
	return new(plan.TerminatedOutcome(manifest.Task, cleanup.Storage, jobs, pods)), nil
}
