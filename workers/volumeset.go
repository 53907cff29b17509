package workers

import (
	"context"
	"fmt"
	"time"

	"go.temporal.io/sdk/client"
	"k8s.io/client-go/util/workqueue"

	sets "github.com/stowage-dev/stowage/activities/volumeset"
	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volumeset/apply"
)

const (
	setWakeSenders = 4
	// A change to a set touches several objects in quick succession, and should cost one wake.
	setWakeDelay      = 250 * time.Millisecond
	setWakeRetryLimit = 30 * time.Second
)

// volumeSets returns the activities of VolumeSets and, if those are turned on,
// watches them until ctx ends. Turned off, it asks nothing of Kubernetes.
func (p *Process) volumeSets(ctx context.Context) (*sets.Activities, error) {
	current := p.Config.Current()
	activities := &sets.Activities{Namespace: current.Namespace}
	if !current.VolumeSets.Enabled {
		return activities, nil
	}
	custom, err := records.New(p.Config.RESTConfig())
	if err != nil {
		return nil, err
	}
	activities.Cluster = apply.New(p.Kubernetes, custom)

	wakes := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[api.SetRef](setWakeDelay, setWakeRetryLimit))
	context.AfterFunc(ctx, wakes.ShutDown)
	for range setWakeSenders {
		go p.sendSetWakes(ctx, wakes)
	}
	if err := activities.Cluster.Watch(ctx, func(set api.SetRef) { wakes.AddAfter(set, setWakeDelay) }); err != nil {
		return nil, fmt.Errorf("watch VolumeSets: %w", err)
	}
	return activities, nil
}

// sendSetWakes never drops a wake: a set at rest has no workflow, and so no timer.
func (p *Process) sendSetWakes(ctx context.Context, wakes workqueue.TypedRateLimitingInterface[api.SetRef]) {
	for {
		set, stopped := wakes.Get()
		if stopped {
			return
		}
		options := client.StartWorkflowOptions{
			TaskQueue:     api.PoolControl.Queue(),
			StaticSummary: fmt.Sprintf("Bring VolumeSet %s/%s to rest", set.Namespace, set.Name),
		}
		_, err := p.Temporal.SignalWithStartWorkflow(ctx, set.WorkflowID(), api.SignalWake, nil, options, api.WorkflowVolumeSet, set)
		if err != nil && ctx.Err() == nil {
			p.Logger.WarnContext(ctx, "cannot wake the set yet", "namespace", set.Namespace, "set", set.Name, "error", err)
			wakes.AddRateLimited(set)
		} else {
			wakes.Forget(set)
		}
		wakes.Done(set)
	}
}
