package workers

import (
	"context"
	"fmt"
	"time"

	"go.temporal.io/sdk/client"

	sets "github.com/stowage-dev/stowage/activities/volumeset"
	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volumeset/apply"
)

// A change to a set touches several objects in quick succession, and should cost one wake.
const setWakeDelay = 250 * time.Millisecond

// volumeSets returns the activities of VolumeSets and, if those are turned on,
// watches them until ctx ends. Turned off, it asks nothing of Kubernetes.
func (p *Process) volumeSets(ctx context.Context, custom *records.Client) *sets.Activities {
	current := p.Config.Current()
	activities := &sets.Activities{Namespace: current.Namespace}
	if !current.VolumeSets.Enabled {
		return activities
	}
	wake := startQueue(ctx, p, api.WorkflowVolumeSet, func(ctx context.Context, set api.SetRef) (time.Duration, error) {
		options := client.StartWorkflowOptions{
			TaskQueue:     api.PoolControl.Queue(),
			StaticSummary: fmt.Sprintf("Bring VolumeSet %s/%s to rest", set.Namespace, set.Name),
		}
		_, err := p.Temporal.SignalWithStartWorkflow(ctx, set.WorkflowID(), api.SignalWake, nil, options, api.WorkflowVolumeSet, set)
		return 0, err
	})
	activities.Cluster = &apply.Cluster{Kubernetes: p.Kubernetes, Records: custom}
	activities.Cluster.Watch(ctx, func(set api.SetRef) { wake(set, setWakeDelay) })
	return activities
}
