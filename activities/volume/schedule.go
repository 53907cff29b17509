package volume

import (
	"context"

	"github.com/stowage-dev/stowage/internal/payload"
)

// RunSchedule deletes a schedule's old snapshots or backups, and asks for new ones.
func (a *Activities) RunSchedule(ctx context.Context, run payload.ScheduledRun) error {
	if !a.Enabled {
		return classify(errDisabled)
	}
	return classify(a.Cluster.RunSchedule(ctx, run))
}
