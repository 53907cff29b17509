package volume

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/workflows/internal/durable"
)

// RunVolumeSchedule is one run of a VolumeSchedule. It goes on through an outage, until its own timeout.
func RunVolumeSchedule(ctx workflow.Context, ref v1alpha1.Ref) error {
	j, err := durable.NewJournal(ctx)
	if err != nil {
		return err
	}
	run := payload.ScheduledRun{Schedule: ref, Time: workflow.Now(ctx).Truncate(time.Second)}
	return (&durable.Waiter{Journal: j}).Retry(ctx, func() error {
		return durable.Do(durable.InCluster(ctx, "delete the old copies, and ask for new ones"), cluster.RunSchedule, run)
	})
}
