package workers

import (
	"context"
	"time"

	"github.com/stowage-dev/stowage/internal/volume/apply"
)

const (
	// Each placement changes the room, and a burst of them should cost one write.
	capacityDelay = time.Second
	// A new claim is no news to the caches of the capacity, so it is found by this.
	capacityResync = 5 * time.Second
)

// publishCapacity keeps the scheduler told where there is room, until ctx ends.
func (p *Process) publishCapacity(ctx context.Context, cluster *apply.Cluster) {
	capacity := cluster.NewCapacity(p.Config.Current().Namespace)
	add := startQueue(ctx, p, "CSIStorageCapacity", func(ctx context.Context, _ struct{}) (time.Duration, error) {
		return capacityResync, capacity.Publish(ctx)
	})
	capacity.Watch(ctx, func() { add(struct{}{}, capacityDelay) })
}
