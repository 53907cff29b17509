package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/task/plan"
)

// Release removes all that a task owns, as far as it can at once. It stops
// short when a Job must save logs, tidy or wipe first. Once deletion has begun
// the worker Job may be gone, so a fault from then on is left for Remove to
// meet again: the PendingRelease must reach the workflow.
func (c *Cluster) Release(ctx context.Context, request payload.ReleaseRequest) (payload.PendingRelease, error) {
	// A release looks for itself at what it changes.
	news := c.watcher.listen(request.Owner.TaskID)
	defer news.stop()
	pending, err := c.stopTask(ctx, request)
	if err == nil && request.TryWipe && pending.Tidy == nil && pending.Wipe != nil && c.tryWipe(ctx, &pending, news) {
		pending.Wipe = nil
	}
	if err != nil || pending.Logs != nil || pending.Tidy != nil || pending.Wipe != nil || pending.Removal != nil {
		return pending, err
	}
	pending.Holdings = pending.Holdings.Union(request.Found)
	if removal, err := c.Remove(ctx, pending); err == nil {
		pending.Removal = &removal
	}
	return pending, nil
}

// stopTask ends every Pod of a task, and then works out what else it has. The
// Pods come first, since that needs no plan: a task whose plan is in doubt is
// stopped, though its storage is kept.
func (c *Cluster) stopTask(ctx context.Context, request payload.ReleaseRequest) (payload.PendingRelease, error) {
	c.watcher.Watch(request.Owner.Namespace)
	pending := payload.PendingRelease{Owner: request.Owner, Roster: request.Roster}
	worker, err := c.stopWork(ctx, request)
	cleanup, used := request.Known, pending.Owner.WorkerUID != ""
	// Storage is made only once the worker Job is known to exist, and the right to remove it may be lacking.
	if err != nil || worker == nil && !used {
		return pending, err
	}
	if worker != nil {
		pending.Owner.WorkerUID, used = worker.UID, workspaceState(worker) != payload.WorkspaceUnused
		if cleanup, err = recoverCleanup(worker, request.Known); err != nil {
			return pending, api.Waitf(api.CauseOther, "%s", keptForPlan(worker, err))
		}
		request.Outcome = cmp.Or(request.Outcome, outcomeOf(worker))
		if workspaceState(worker) == payload.WorkspaceWiped && !request.Wiped {
			request.Wiped, pending.Roster = true, nil // An earlier try has run a Job that the roster lacks.
		}
	}
	// The Job as it is now decides, not the list from which a sweep chose it.
	if until, err := retainedUntil(worker); err != nil {
		return pending, api.Waitf(api.CauseOther, "%v", err)
	} else if time.Now().Before(until) {
		request.RetainUntil = until
	}
	var w workspace
	if cleanup != nil && used && !cleanup.Storage.NoWorkspace {
		if w, err = c.findWorkspace(ctx, pending.Owner, cleanup.Storage, request.Outcome); err != nil {
			return pending, err
		}
	}
	if pending.Logs = logsJob(request, worker, w); pending.Logs != nil {
		pending.Workspace = w.claim.Name
		return pending, nil
	}
	if used && worker != nil && worker.DeletionTimestamp == nil && !request.RetainUntil.IsZero() {
		keep, err := c.canKeep(ctx, pending.Owner, w, cleanup, request.Outcome)
		if keep {
			pending.Removal, err = &payload.Removal{RetainedUntil: request.RetainUntil}, c.retain(ctx, pending, request)
		}
		if keep || err != nil {
			return pending, err
		}
	}
	if cleanup == nil {
		return pending, nil
	}
	pending.Holdings = cleanup.Storage.Holdings()
	if used {
		err = c.planCleanupJobs(ctx, &pending, w, worker, cleanup.Wipe, request)
	}
	return pending, err
}

// stopWork ends a task's Pods and the inspections that it began, and returns its worker Job, or nil.
func (c *Cluster) stopWork(ctx context.Context, request payload.ReleaseRequest) (worker *batchv1.Job, _ error) {
	// The Pods are the only other evidence of an unsaved result, should this release be terminated.
	if request.Outcome != nil && request.Outcome.Unsaved && !request.RetainUntil.IsZero() {
		if err := c.annotate(ctx, request.Owner, request.RetainUntil, request.Outcome); records.IgnoreNotFound(err) != nil && !apierrors.IsInvalid(err) {
			return nil, err
		}
	}
	err := poll(ctx, releaseTimeout, func() (err error) {
		worker, err = c.stopPods(ctx, request.Owner, request.Roster)
		return err
	})
	// A task has no inspection left once its Jobs have finished, or while its first Pod has yet to start.
	if err != nil || len(request.Roster) > 0 || worker != nil && workspaceState(worker) == payload.WorkspaceUnused {
		return worker, err
	}
	return worker, c.abandonInspections(ctx, request.Owner)
}

// logsJob returns nil unless the workspace can be reached, and may hold logs that the archive lacks.
func logsJob(request payload.ReleaseRequest, worker *batchv1.Job, w workspace) *payload.Job {
	if !request.SaveLogs || request.Wiped || w.claim == nil || worker == nil || request.Outcome != nil && request.Outcome.LogsSaved {
		return nil
	}
	return plan.LogsJob(worker, map[string]string{w.Claim: w.claim.Name})
}

// planCleanupJobs says in pending which Jobs must run before the storage is removed.
func (c *Cluster) planCleanupJobs(ctx context.Context, pending *payload.PendingRelease, w workspace, worker *batchv1.Job, wipe *payload.Job, request payload.ReleaseRequest) (err error) {
	var claim string
	if wipe != nil {
		claim, err = c.planWipe(ctx, pending, w, worker, *wipe, request.Wiped)
	} else if w.claim != nil {
		claim = w.claim.Name
	}
	if claim != "" && worker != nil && request.Outcome != nil && request.Outcome.Untidy && !request.Tidied {
		pending.Tidy = plan.TidyJob(worker, map[string]string{w.Claim: claim})
	}
	return err
}

// recoverCleanup reads the plan from the worker Job, and holds it against the
// one in history where there is one. A Job with no finalizer owns all of its
// storage through Kubernetes, and so can do without.
func recoverCleanup(worker *batchv1.Job, known *payload.Cleanup) (*payload.Cleanup, error) {
	cleanup, err := plan.Recover(worker)
	switch {
	case errors.Is(err, plan.ErrNoPlan) && !controllerutil.ContainsFinalizer(worker, api.Finalizer):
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
