package task

import (
	"context"
	"maps"
	"time"

	"github.com/stowage-dev/stowage/activities/failure"
	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/config"
	"github.com/stowage-dev/stowage/internal/doctor"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/task/archive"
	"github.com/stowage-dev/stowage/internal/task/plan"
)

// Planner holds the activities that read the configuration. They run in the control pool, and change nothing.
type Planner struct {
	Config       *config.Live
	Installation string
	// OwnImage returns the image of this process's Pod, or "" outside one.
	OwnImage func(context.Context) (string, error)
}

// PlanTask freezes today's configuration into a task's plan.
func (a *Planner) PlanTask(ctx context.Context, request payload.PlanRequest) (payload.Plan, error) {
	ctx, release := context.WithCancel(ctx)
	defer release()
	current := a.Config.Current()
	build := current.PlanRequest(request.ID, request.Task)
	build.Resume, build.Upload, build.Installation, build.Limits = request.Resume, request.Upload, a.Installation, Limits(current.Service)
	if build.Archived, build.Operation = request.Archived, request.Operation; request.Archived != nil {
		var err error
		if build.Task.Inputs, err = archive.Archive(current.Archive.Archive).HoldInputs(ctx, *request.Archived); err != nil {
			return payload.Plan{}, failure.Classify(err)
		}
	}
	if current.Document.Kubernetes.WorkerImage == "" {
		var err error
		if build.WorkerImage, err = a.OwnImage(ctx); err != nil {
			return payload.Plan{}, failure.Classify(err)
		}
	}
	return failure.Result(plan.Build(build))
}

// PlanSamples plans a trivial task under each policy, for the doctor.
func (a *Planner) PlanSamples(ctx context.Context) (payload.Samples, error) {
	return doctor.PlanSamples(a.Config.Current().Document, func(request payload.PlanRequest) (payload.Plan, error) { return a.PlanTask(ctx, request) }), nil
}

// ReportConfig explains the configuration that this worker runs on.
func (a *Planner) ReportConfig(context.Context) (config.Report, error) {
	return a.Config.Report(), nil
}

// Limits returns the deadlines and the retries that the settings allow.
func Limits(service config.Service) payload.Limits {
	deadlines := map[api.Cause]time.Duration{
		api.CauseQuota:     service.QuotaTimeout,
		api.CauseClaim:     service.VolumeBindTimeout,
		api.CauseSchedule:  service.ScheduleTimeout,
		api.CauseImagePull: service.ImagePullTimeout,
		api.CauseMount:     service.MountTimeout,
	}
	maps.DeleteFunc(deadlines, func(_ api.Cause, limit time.Duration) bool { return limit == 0 })
	return payload.Limits{Deadlines: deadlines, Retries: service.MaxRetries, Cancel: service.StopTimeout}
}
