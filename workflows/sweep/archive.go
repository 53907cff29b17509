package sweep

import (
	"fmt"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/activities/archive"
	"github.com/stowage-dev/stowage/workflows/internal/durable"
	"github.com/stowage-dev/stowage/workflows/metric"
)

// archiver is nil, and serves only to name an activity.
var archiver *archive.Activities

func startArchiveSweep(ctx workflow.Context) workflow.Future {
	ctx = workflow.WithStartToCloseTimeout(durable.InCluster(ctx, "archive missing records and delete expired ones"), 5*time.Minute)
	return workflow.ExecuteActivity(workflow.WithHeartbeatTimeout(ctx, 30*time.Second), archiver.SweepArchive)
}

// awaitArchiveSweep turns a failure into a warning, since it stops no other part of the sweep.
func awaitArchiveSweep(ctx workflow.Context, sweep workflow.Future) (warnings []string) {
	if err := sweep.Get(ctx, &warnings); err != nil {
		warnings = []string{fmt.Sprintf("the archive was not swept: %v", durable.Unwrap(err))}
	}
	if len(warnings) > 0 {
		workflow.GetLogger(ctx).Warn("the sweep left work in the archive undone", "warnings", warnings)
		workflow.GetMetricsHandler(ctx).Counter(metric.ArchiveFailures).Inc(1)
	}
	return warnings
}
