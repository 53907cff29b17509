// Package sweep holds the workflow that finds and releases what ended workflows have left.
package sweep

import (
	"strings"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	tasks "github.com/stowage-dev/stowage/activities/task"
	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/workflows/internal/durable"
	"github.com/stowage-dev/stowage/workflows/metric"
	"github.com/stowage-dev/stowage/workflows/task"
	"github.com/stowage-dev/stowage/workflows/volume"
)

// A sweep that hung would suppress the Schedule's later ones, so it waits only
// so long for the releases that it starts. They go on without it.
const releaseTimeout = time.Minute

// clusterPool is nil, and serves only to name activities.
var clusterPool *tasks.Activities

// Sweep releases what ended tasks have left, and meanwhile brings the archive up to date.
func Sweep(ctx workflow.Context, request api.SweepRequest) (api.SweepReport, error) {
	if request.DryRun || workflow.GetVersion(ctx, "sweep the archive", workflow.DefaultVersion, 1) == workflow.DefaultVersion {
		return sweepOrphans(ctx, request)
	}
	archiving := startArchiveSweep(ctx)
	report, err := sweepOrphans(ctx, request)
	report.Warnings = append(report.Warnings, awaitArchiveSweep(ctx, archiving)...)
	return report, err
}

// sweepOrphans finds the objects of tasks whose workflows have ended, and starts a
// Release for each task.
func sweepOrphans(ctx workflow.Context, request api.SweepRequest) (api.SweepReport, error) {
	search := workflow.WithHeartbeatTimeout(workflow.WithStartToCloseTimeout(durable.InCluster(ctx, "find orphans"), 5*time.Minute), time.Minute)
	var found payload.OrphanedTasks
	if err := workflow.ExecuteActivity(search, clusterPool.FindOrphans).Get(ctx, &found); err != nil {
		return api.SweepReport{}, err
	}
	report := api.SweepReport{Orphans: make([]api.Orphan, len(found.Found)), Warnings: found.Warnings}
	pending := 0
	for i, orphaned := range found.Found {
		report.Orphans[i] = orphaned.Orphan
		if request.DryRun || orphaned.Orphan.Outcome == api.SweepKept {
			continue
		}
		pending++
		workflow.Go(ctx, func(ctx workflow.Context) {
			releaseOrphan(ctx, orphaned, &report.Orphans[i])
			pending--
		})
	}
	if _, err := workflow.AwaitWithTimeout(ctx, releaseTimeout, func() bool { return pending == 0 }); err != nil {
		return report, err
	}
	if found.Volumes {
		leaks := volume.Sweep(ctx, request)
		report.Orphans, report.Warnings = append(report.Orphans, leaks.Orphans...), append(report.Warnings, leaks.Warnings...)
	}
	for _, orphan := range report.Orphans {
		workflow.GetMetricsHandler(ctx).WithTags(map[string]string{"outcome": string(orphan.Outcome)}).Counter(metric.Orphans).Inc(1)
	}
	return report, nil
}

func releaseOrphan(ctx workflow.Context, orphaned payload.OrphanedTask, orphan *api.Orphan) {
	orphan.Outcome = api.SweepReleasing
	var removal payload.Removal
	switch err := task.StartRelease(ctx, orphaned).Get(ctx, &removal); {
	case err == nil && !removal.RetainedUntil.IsZero():
		orphan.Outcome, orphan.Reason = api.SweepRetained, "until "+removal.RetainedUntil.UTC().Format(time.RFC3339)
	case err == nil:
		orphan.Outcome, orphan.Reason = api.SweepReleased, strings.Join(removal.Kept, "; ")
	case !temporal.IsWorkflowExecutionAlreadyStartedError(err):
		orphan.Reason = err.Error()
	}
}
