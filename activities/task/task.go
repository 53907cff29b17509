// Package task holds the activities that plan tasks, and that act on Kubernetes
// for them. Each can run twice, and can finish late. None treats the end of its
// context as a reason to undo anything, since a worker's shutdown ends it too.
package task

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"

	"github.com/stowage-dev/stowage/activities/failure"
	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/config"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/task/jobs"
)

const (
	// logAttempts is how often a log is tried before a result goes without it.
	logAttempts = 4
	// checkAttempts is how often the permission check is tried before a task is refused.
	checkAttempts = 5
)

// Activities are the cluster pool's activities for tasks.
type Activities struct {
	Cluster      *jobs.Cluster
	Config       *config.Live
	Temporal     client.Client
	Installation string
	Records      *records.Client
}

// CheckPermissions makes sure that a task's storage can be used and removed. Only plans of version 1 ask for it alone.
func (a *Activities) CheckPermissions(ctx context.Context, storage payload.StoragePlan) error {
	return failure.Classify(a.Cluster.CheckAccess(ctx, storage, time.Now()))
}

// CreateWorker is CheckPermissions and then CreateJob. It also refuses a new task if an API server that answers
// other requests keeps failing the check: a PV that might not be removable must not be created.
func (a *Activities) CreateWorker(ctx context.Context, request payload.WorkerRequest) (payload.JobRef, error) {
	var err error
	// A wait with a cause comes only after the check has passed.
	if cmp.Or(request.Cause, api.CauseOther) == api.CauseOther {
		err = a.Cluster.CheckAccess(ctx, request.Storage, request.Submitted)
	}
	if err == nil {
		return a.CreateJob(ctx, request.JobRequest)
	}
	_, denied := errors.AsType[*api.PermanentError](err)
	if !denied && !request.Patient && activity.GetInfo(ctx).Attempt >= checkAttempts && a.Cluster.Answers(ctx, request.Owner) {
		err = api.Permanentf("the permission check is unavailable, so nothing was created: %v", err)
	}
	return payload.JobRef{}, failure.Classify(err)
}

// CreateJob creates one attempt at a Job.
func (a *Activities) CreateJob(ctx context.Context, request payload.JobRequest) (payload.JobRef, error) {
	job, err := a.Cluster.CreateJob(ctx, request)
	if wait, ok := errors.AsType[*api.Wait](err); ok && request.Patient && wait.Cause == cmp.Or(request.Cause, wait.Cause) {
		return job, failure.Waiting(wait, true)
	}
	return job, failure.Classify(err)
}

// CheckAdmission returns where a task's queue has admitted it, or says why it has not.
func (a *Activities) CheckAdmission(ctx context.Context, request payload.AdmissionRequest) (payload.Placement, error) {
	return failure.Result(a.Cluster.CheckAdmission(ctx, request))
}

// ProvisionStorage creates a task's PVs and claims, starts its worker, and may take a first look at that.
func (a *Activities) ProvisionStorage(ctx context.Context, request payload.ProvisionRequest) (*payload.Observation, error) {
	return failure.Result(a.Cluster.Provision(ctx, request))
}

// ObserveJob reads where a Job's steps stand.
func (a *Activities) ObserveJob(ctx context.Context, job payload.RunningJob) (payload.Observation, error) {
	return failure.Result(a.Cluster.Observe(ctx, job, activity.GetInfo(ctx).Attempt >= logAttempts))
}

// StopSidecars ends the Pod of a Job whose steps are over.
func (a *Activities) StopSidecars(ctx context.Context, job payload.RunningJob) error {
	return failure.Classify(a.Cluster.StopJob(ctx, job))
}

// ReleaseTask ends every Pod of a task and removes its objects, or returns what is left to do.
func (a *Activities) ReleaseTask(ctx context.Context, request payload.ReleaseRequest) (payload.PendingRelease, error) {
	return failure.Result(a.Cluster.Release(ctx, request))
}

// DeleteObjects removes a stopped task's Jobs, claims and PVs.
func (a *Activities) DeleteObjects(ctx context.Context, pending payload.PendingRelease) (payload.Removal, error) {
	return failure.Result(a.Cluster.Remove(ctx, pending))
}

// ReadExecutorOutput returns a part of what an executor's container has in its log.
func (a *Activities) ReadExecutorOutput(ctx context.Context, request api.OutputRequest) (api.OutputPage, error) {
	return failure.Result(a.Cluster.ReadOutput(ctx, request))
}
