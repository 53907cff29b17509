package workers

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.temporal.io/sdk/worker"

	archiving "github.com/stowage-dev/stowage/activities/archive"
	"github.com/stowage-dev/stowage/activities/doctor"
	tasks "github.com/stowage-dev/stowage/activities/task"
	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/task/archive"
	"github.com/stowage-dev/stowage/internal/task/jobs"
)

// callsPerActivity is about how many calls to the API server one activity makes.
const callsPerActivity = 12

// clusterPool acts on Kubernetes, and wakes the tasks whose objects change.
func clusterPool(ctx context.Context, p *Process, ready func()) error {
	custom, err := records.New(p.Config.RESTConfig())
	if err != nil {
		return err
	}
	waker := newWaker(p.Temporal)
	wake := startQueue(ctx, p, api.WorkflowTask, func(ctx context.Context, id api.TaskID) (time.Duration, error) { return 0, waker.wake(ctx, id) })
	watcher := jobs.NewWatcher(ctx, p.Kubernetes, p.Installation, wake)
	for _, namespace := range p.Config.Current().JobsNamespaces() {
		watcher.Watch(namespace)
	}
	volumes, volumeSets := p.volumes(ctx, custom), p.volumeSets(ctx, custom)

	cluster := jobs.New(p.Kubernetes, watcher)
	cluster.Inspections = tasks.NewInspections(p.Temporal)
	cluster.ArchivedInputs = archive.Archive(p.Config.Current().Archive.Archive).HoldInputs
	cluster.StopTimeout = func() time.Duration { return p.Config.Current().Service.StopTimeout }
	p.Metrics.MustRegister(prometheus.CollectorFunc(func(metrics chan<- prometheus.Metric) {
		reportKept(ctx, cluster, p.Config.Current().JobsNamespaces(), metrics)
	}))

	tuner, err := heldBy(cluster.AwaitRoom)
	if err != nil {
		return err
	}
	options := worker.Options{
		DisableWorkflowWorker: true, MaxConcurrentActivityTaskPollers: 8, Tuner: tuner,
		// A backlog then waits in Temporal, which is fair to users, and not at the Kubernetes client's rate limit, which is not.
		// Below one a second, those that the pollers hold would time out.
		WorkerActivitiesPerSecond: max(1, float64(p.Config.Current().Kubernetes.QPS)/callsPerActivity),
	}
	return p.poll(ctx, api.PoolCluster.Queue(), options, func(w worker.Worker) {
		w.RegisterActivity(&tasks.Activities{
			Cluster: cluster, Config: p.Config, Temporal: p.Temporal, Installation: p.Installation,
			Records: custom,
		})
		w.RegisterActivity(&doctor.Activities{Cluster: cluster, Kubernetes: p.Kubernetes, Records: custom, Config: p.Config})
		w.RegisterActivity(&archiving.Activities{Config: p.Config, Temporal: p.Temporal, Installation: p.Installation, ArchiveRecord: p.ArchiveRecord})
		w.RegisterActivity(volumes)
		w.RegisterActivity(volumeSets)
	}, ready)
}
