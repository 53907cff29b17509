package kube

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/plan"
)

const releasePatience = 10 * time.Second

// StopJob ends a Job's Pod and keeps the Job, which may be the anchor. It frees
// what sidecars would hold on to: the node's resources, and a ReadWriteOnce volume.
// It waits for the steps that have not ended, since their retry must not run beside them.
func (c *Cluster) StopJob(ctx context.Context, running api.RunningJob) error {
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{"suspend":true}}`, running.Job.UID)
	job, err := c.client.BatchV1().Jobs(running.Owner.Namespace).Patch(ctx, running.Job.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	if err != nil || len(running.Steps) == 0 {
		return refused("suspend Job "+running.Job.Name, ignoreNotFound(err))
	}
	return settle(ctx, releasePatience, func() error {
		pod, err := c.podOf(ctx, job)
		if pod != nil && !podEnded(pod) && slices.ContainsFunc(running.Steps, func(s api.Step) bool { return containerState(pod, s.Container).Running != nil }) {
			return api.Waitf(api.CauseOther, "the Pod %s is stopping", pod.Name)
		}
		return err
	})
}

// Release removes all that a task owns, as far as it can at once. It stops
// short when the task's directory must be wiped first. Once deletion has begun
// the worker Job may be gone, so a fault from then on is left for Remove to
// meet again: the Remains must reach the workflow.
func (c *Cluster) Release(ctx context.Context, request api.ReleaseRequest) (api.Remains, error) {
	remains, err := c.stopTask(ctx, request)
	if err != nil || remains.Wipe != nil || remains.Removal != nil {
		return remains, err
	}
	remains.Holdings = remains.Holdings.Union(request.Found)
	if removal, err := c.Remove(ctx, remains); err == nil {
		remains.Removal = &removal
	}
	return remains, nil
}

// stopTask ends every Pod of a task, and then works out what else it has. The
// Pods come first, since that needs no plan: a task whose plan is in doubt is
// stopped, though its storage is kept.
func (c *Cluster) stopTask(ctx context.Context, request api.ReleaseRequest) (api.Remains, error) {
	c.watcher.Watch(request.Owner.Namespace)
	remains := api.Remains{Owner: request.Owner, Roster: request.Roster}
	var worker *batchv1.Job
	err := settle(ctx, releasePatience, func() (err error) {
		worker, err = c.stopPods(ctx, remains.Owner, remains.Roster)
		return err
	})
	if err != nil {
		return remains, err
	}
	cleanup, used := request.Known, remains.Owner.WorkerUID != ""
	if worker != nil {
		remains.Owner.WorkerUID, used = worker.UID, workspaceState(worker) != api.WorkspaceUnused
		if cleanup, err = recoverCleanup(worker, request.Known); err != nil {
			return remains, api.Waitf(api.CauseOther, "%s", keptForPlan(worker, err))
		}
	}
	// The Job as it is now decides, not the list from which a sweep chose it.
	if until, err := retainedUntil(worker); err != nil {
		return remains, api.Waitf(api.CauseOther, "%v", err)
	} else if time.Now().Before(until) {
		request.RetainUntil = until
	}
	if used && worker != nil && worker.DeletionTimestamp == nil && !request.RetainUntil.IsZero() {
		remains.Removal = &api.Removal{RetainedUntil: request.RetainUntil}
		return remains, c.retain(ctx, remains, request.RetainUntil)
	}
	if cleanup == nil {
		return remains, nil
	}
	remains.Holdings = cleanup.Storage.Holdings()
	if !used || request.Wiped || cleanup.Wipe == nil {
		return remains, nil
	}
	reachable, err := c.workspaceReachable(ctx, remains.Owner, cleanup.Storage)
	if reachable {
		remains.Wipe = cleanup.Wipe
	} else {
		remains.Kept = []string{"any files of the task are still on its volume: the claim was gone before they could be removed"}
	}
	return remains, err
}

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

// retain leaves the worker Job, which owns the storage and holds the plan, with
// the time at which the sweep is to release them.
func (c *Cluster) retain(ctx context.Context, remains api.Remains, until time.Time) error {
	owner := remains.Owner
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q,"annotations":{%q:%q}}}`, owner.WorkerUID, api.AnnotationRetainUntil, until.UTC().Format(time.RFC3339))
	if _, err := c.client.BatchV1().Jobs(owner.Namespace).Patch(ctx, string(owner.TaskID), types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return fmt.Errorf("retain Job %s: %w", owner.TaskID, err)
	}
	return settle(ctx, releasePatience, func() error { return c.awaitPods(ctx, owner, remains.Roster) })
}

// recoverCleanup reads the plan from the worker Job, and holds it against the
// one in history where there is one. A Job with no finalizer owns all of its
// storage through Kubernetes, and so can do without.
func recoverCleanup(worker *batchv1.Job, known *api.Cleanup) (*api.Cleanup, error) {
	cleanup, err := plan.Recover(worker)
	switch {
	case errors.Is(err, plan.ErrNoPlan) && !slices.Contains(worker.Finalizers, api.Finalizer):
		return known, nil
	case err != nil:
		return nil, err
	case known != nil && !reflect.DeepEqual(known.Storage, cleanup.Storage):
		return nil, errors.New("its storage plan and the one in the task's history conflict")
	}
	return &cleanup, nil
}

func keptForPlan(worker *batchv1.Job, err error) string {
	return fmt.Sprintf("the Job %s/%s is kept with its finalizers and storage: %v; restore the annotation %s from the task's history",
		worker.Namespace, worker.Name, err, api.AnnotationPlan)
}

func (c *Cluster) workspaceReachable(ctx context.Context, owner api.Owner, storage api.StoragePlan) (bool, error) {
	workspace, _ := storage.WorkspaceVolume()
	claim, err := c.client.CoreV1().PersistentVolumeClaims(owner.Namespace).Get(ctx, workspace.Claim, metav1.GetOptions{})
	if err != nil {
		return false, ignoreNotFound(fmt.Errorf("get PersistentVolumeClaim %s: %w", workspace.Claim, err))
	}
	return claim.DeletionTimestamp == nil && claim.Status.Phase == corev1.ClaimBound && (!workspace.Owned || owns(owner, claim)), nil
}

// stopPods suspends the worker Job, deletes the task's other Jobs and all of
// its Pods, and returns an api.Wait until none of them can run.
func (c *Cluster) stopPods(ctx context.Context, owner api.Owner, roster api.Roster) (*batchv1.Job, error) {
	jobs, err := c.jobsOf(ctx, owner, roster)
	if err != nil {
		return nil, err
	}
	var worker *batchv1.Job
	if i := slices.IndexFunc(jobs, func(job batchv1.Job) bool { return isWorker(owner, &job) }); i >= 0 {
		worker, owner.WorkerUID = &jobs[i], jobs[i].UID
		// A Job that has had its one Pod makes no other.
		if len(roster) == 0 {
			if worker, err = c.suspendWorker(ctx, worker, len(jobs) == 1); err != nil {
				return nil, err
			}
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
	if i := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return !podEnded(&pod) }); i >= 0 {
		return worker, c.whileUnchanged(&pods[i], api.Waitf(api.CauseOther, "the Pod %s is stopping", pods[i].Name))
	}
	return worker, err
}

// removePods deletes a task's Pods, and returns them as they were.
func (c *Cluster) removePods(ctx context.Context, owner api.Owner, roster api.Roster) ([]corev1.Pod, error) {
	pods, err := c.podsOf(ctx, owner, roster)
	if err != nil {
		return nil, err
	}
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !ownsPod(owner, &pod) })
	for _, pod := range pods {
		if len(roster) > 0 && !anyAlive(&pod) && !podEnded(&pod) {
			continue // Kubelet is about to end it. Deleted now, it would count as a failure of its Job.
		}
		if err := remove(ctx, c.client.CoreV1().Pods(owner.Namespace), "Pod", &pod); err != nil {
			return nil, err
		}
	}
	return pods, nil
}

// ownsPod also knows the worker's Pod, whose template was written before the
// worker Job had a UID.
func ownsPod(owner api.Owner, pod *corev1.Pod) bool {
	return owns(owner, pod) || (labelled(owner, pod) && pod.Labels[batchv1.JobNameLabel] == string(owner.TaskID) &&
		(owner.WorkerUID == "" || pod.Labels[batchv1.ControllerUidLabel] == string(owner.WorkerUID)))
}

// suspendWorker also records, while the Pod is there to tell, whether anything
// ran. What blocked the worker would block a Job that wipes its directory.
// Its Pod speaks for the task only if this is the task's only Job.
func (c *Cluster) suspendWorker(ctx context.Context, worker *batchv1.Job, only bool) (*batchv1.Job, error) {
	state := workspaceState(worker)
	switch {
	case state == api.WorkspaceNew:
		state = api.WorkspaceUnused
	case suspended(worker):
		return worker, nil
	default:
		pod, err := c.podOf(ctx, worker)
		if err != nil {
			return nil, err
		}
		container := worker.Spec.Template.Annotations[api.AnnotationWorkerContainer]
		switch {
		case only && pod == nil && withoutPod(worker, c.watcher.warning(worker)).Wait != nil,
			only && pod != nil && blocked(pod, container, c.watcher.warning(pod)):
			state = api.WorkspaceUnused
		case jobEnded(worker), pod != nil && podEnded(pod):
			return worker, nil
		}
	}
	// Under the other policy, a deleted Pod that has no node stays until Kubernetes next collects Pods.
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"annotations":{%q:%q}},"spec":{"suspend":true,"podReplacementPolicy":%q}}`,
		worker.ResourceVersion, api.AnnotationWorkspace, state, batchv1.TerminatingOrFailed)
	patched, err := c.client.BatchV1().Jobs(worker.Namespace).Patch(ctx, worker.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil, api.Waitf(api.CauseOther, "the Job %s is changing", worker.Name)
	} else if err != nil {
		return nil, fmt.Errorf("suspend Job %s: %w", worker.Name, err)
	}
	return patched, nil
}
