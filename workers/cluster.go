package workers

import (
	"context"
	"time"

	"go.temporal.io/sdk/worker"
	"k8s.io/client-go/util/workqueue"

	"github.com/stowage-dev/stowage/activities/doctor"
	tasks "github.com/stowage-dev/stowage/activities/task"
	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/task/jobs"
	"github.com/stowage-dev/stowage/internal/task/plan"
)

const wakeSenders = 8

// clusterPool acts on Kubernetes, and wakes the tasks whose objects change.
func clusterPool(ctx context.Context, p *Process, ready func()) error {
	// The queue merges the wakes of one task that come close together.
	wakes := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedItemBasedRateLimiter[api.TaskID]())
	defer wakes.ShutDown()
	waker := newWaker(p.Temporal, p.Logger)
	for range wakeSenders {
		go waker.send(ctx, wakes)
	}
	watcher := jobs.NewWatcher(ctx, p.Kubernetes, p.Installation, p.Logger, wakes.AddAfter)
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

	p.Metrics.MustRegister(keptCollector(func() ([]api.KeptWorkspace, error) {
		current := p.Config.Current()
		return watcher.Kept(plan.JobsNamespace(current.Document.Policy, current.Namespace))
	}))
	cluster := jobs.New(p.Kubernetes, watcher)
	cluster.StopTimeout = func() time.Duration { return p.Config.Current().Service.StopTimeout }

	options := worker.Options{DisableWorkflowWorker: true, MaxConcurrentActivityTaskPollers: 8}
	return p.poll(ctx, api.PoolCluster.Queue(), options, func(w worker.Worker) {
		w.RegisterActivity(&tasks.Activities{
			Cluster: cluster, Watcher: watcher, Config: p.Config, Temporal: p.Temporal, Installation: p.Installation,
			Records: volumes.Records,
		})
		w.RegisterActivity(&doctor.Activities{Cluster: cluster, Records: volumes.Records, Config: p.Config})
		w.RegisterActivity(volumes)
		w.RegisterActivity(volumeSets)
	}, ready)
}
