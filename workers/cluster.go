package workers

import (
	"context"
	"errors"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/worker"
	"k8s.io/client-go/util/workqueue"

	"github.com/stowage-dev/stowage/activities/cluster"
	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/kube"
	"github.com/stowage-dev/stowage/internal/plan"
)

const (
	wakeSenders  = 8
	wakeAttempts = 10
)

// clusterPool acts on Kubernetes, and wakes the tasks whose objects change.
func clusterPool(ctx context.Context, p *Process, ready func()) error {
	// The queue merges the wakes of one task that come close together.
	wakes := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedItemBasedRateLimiter[api.TaskID]())
	defer wakes.ShutDown()
	for range wakeSenders {
		go p.sendWakes(ctx, wakes)
	}
	watcher := kube.NewWatcher(ctx, p.Kubernetes, p.Installation, p.Logger, wakes.AddAfter)
	current := p.Config.Current()
	watcher.Watch(plan.JobsNamespace(current.Document.Policy, current.Namespace))
	volumes, err := p.volumes(ctx)
	if err != nil {
		return err
	}
	volumeSets, err := p.volumeSets(ctx)
	if err != nil {
		return err
	}

	options := worker.Options{DisableWorkflowWorker: true, MaxConcurrentActivityTaskPollers: 8}
	return p.poll(ctx, api.PoolCluster.Queue(), options, func(w worker.Worker) {
		w.RegisterActivity(&cluster.Activities{
			Cluster: kube.New(p.Kubernetes, watcher), Config: p.Config, Temporal: p.Temporal, Installation: p.Installation,
			Records: volumes.Records,
		})
		w.RegisterActivity(volumes)
		w.RegisterActivity(volumeSets)
	}, ready)
}

// sendWakes may drop a wake in the end: it is a hint, and the workflow's timer stands behind it.
func (p *Process) sendWakes(ctx context.Context, wakes workqueue.TypedRateLimitingInterface[api.TaskID]) {
	for {
		id, stopped := wakes.Get()
		if stopped {
			return
		}
		if err := p.wake(ctx, id); err != nil && wakes.NumRequeues(id) < wakeAttempts {
			p.Logger.DebugContext(ctx, "cannot wake the task", "task", id, "error", err)
			wakes.AddRateLimited(id)
		} else {
			wakes.Forget(id)
		}
		wakes.Done(id)
	}
}

// wake signals the task's workflow or, once that has closed, its release.
func (p *Process) wake(ctx context.Context, id api.TaskID) error {
	for _, workflowID := range []string{string(id), id.ReleaseID()} {
		err := p.Temporal.SignalWorkflow(ctx, workflowID, "", api.SignalWake, nil)
		if _, closed := errors.AsType[*serviceerror.NotFound](err); !closed {
			return err
		}
	}
	return nil
}
