package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/task/plan"
)

// Release removes all that a task owns, as far as it can at once. It stops
// short when a Job must tidy or wipe first. Once deletion has begun
// the worker Job may be gone, so a fault from then on is left for Remove to
// meet again: the Remains must reach the workflow.
func (c *Cluster) Release(ctx context.Context, request payload.ReleaseRequest) (payload.Remains, error) {
	remains, err := c.stopTask(ctx, request)
	if err != nil || remains.Tidy != nil || remains.Wipe != nil || remains.Removal != nil {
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
func (c *Cluster) stopTask(ctx context.Context, request payload.ReleaseRequest) (payload.Remains, error) {
	c.watcher.Watch(request.Owner.Namespace)
	remains := payload.Remains{Owner: request.Owner, Roster: request.Roster}
	// The Pods are the only other evidence of an unsaved result, should this release be terminated.
	if request.Outcome != nil && request.Outcome.Unsaved && !request.RetainUntil.IsZero() {
		if err := c.annotate(ctx, request.Owner, request.RetainUntil, request.Outcome); ignoreNotFound(err) != nil && !apierrors.IsInvalid(err) {
			return remains, err
		}
	}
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
		remains.Owner.WorkerUID, used = worker.UID, workspaceState(worker) != payload.WorkspaceUnused
		if cleanup, err = recoverCleanup(worker, request.Known); err != nil {
			return remains, api.Waitf(api.CauseOther, "%s", keptForPlan(worker, err))
		}
		request.Outcome = cmp.Or(request.Outcome, outcomeOf(worker))
	}
	// The Job as it is now decides, not the list from which a sweep chose it.
	if until, err := retainedUntil(worker); err != nil {
		return remains, api.Waitf(api.CauseOther, "%v", err)
	} else if time.Now().Before(until) {
		request.RetainUntil = until
	}
	var w workspace
	if cleanup != nil && used {
		if w, err = c.findWorkspace(ctx, remains.Owner, cleanup.Storage, request.Outcome); err != nil {
			return remains, err
		}
	}
	if used && worker != nil && worker.DeletionTimestamp == nil && !request.RetainUntil.IsZero() {
		keep, err := c.canKeep(ctx, remains.Owner, w, cleanup, request.Outcome)
		if keep {
			remains.Removal, err = &payload.Removal{RetainedUntil: request.RetainUntil}, c.retain(ctx, remains, request)
		}
		if keep || err != nil {
			return remains, err
		}
	}
	if cleanup == nil {
		return remains, nil
	}
	remains.Holdings = cleanup.Storage.Holdings()
	if used {
		err = c.planCleanupJobs(ctx, &remains, w, worker, cleanup.Wipe, request)
	}
	return remains, err
}

// planCleanupJobs says in remains which Jobs must run before the storage is removed.
func (c *Cluster) planCleanupJobs(ctx context.Context, remains *payload.Remains, w workspace, worker *batchv1.Job, wipe *payload.Job, request payload.ReleaseRequest) (err error) {
	var claim string
	if wipe != nil {
		claim, err = c.planWipe(ctx, remains, w, *wipe, request.Wiped)
	} else if w.claim != nil {
		claim = w.claim.Name
	}
	if claim != "" && worker != nil && request.Outcome != nil && request.Outcome.Untidy && !request.Tidied {
		remains.Tidy = plan.TidyJob(worker, map[string]string{w.Claim: claim})
	}
	return err
}

// recoverCleanup reads the plan from the worker Job, and holds it against the
// one in history where there is one. A Job with no finalizer owns all of its
// storage through Kubernetes, and so can do without.
func recoverCleanup(worker *batchv1.Job, known *payload.Cleanup) (*payload.Cleanup, error) {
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
