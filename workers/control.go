package workers

import (
	"context"
	"os"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/worker"

	tasks "github.com/stowage-dev/stowage/activities/task"
	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/task/jobs"
	"github.com/stowage-dev/stowage/workflows"
)

// controlPool runs the workflows. Of Kubernetes it needs only its ConfigMaps
// and its own Pod. It also archives the records of the tasks that end.
func controlPool(ctx context.Context, p *Process, ready func()) error {
	if err := p.outlastSlowness(ctx, p.registerSearchAttributes); err != nil {
		return err
	}
	go p.keepSweepScheduled(ctx)
	p.primeCounters()
	go p.countTasks(ctx)
	// A burst on a busy node can hold a workflow up for longer than the default second.
	options := worker.Options{LocalActivityWorkerOnly: true, MaxConcurrentWorkflowTaskPollers: 8, DeadlockDetectionTimeout: 8 * time.Second}
	options.Interceptors = p.startArchiving(ctx)
	return p.poll(ctx, api.PoolControl.Queue(), options, func(w worker.Worker) {
		workflows.Register(w)
		w.RegisterActivity(&tasks.Planner{Config: p.Config, Installation: p.Installation, OwnImage: p.ownImage()})
	}, ready)
}

// ownImage returns a function that finds the image of this process's Pod, the
// first time that it is needed.
func (p *Process) ownImage() func(context.Context) (string, error) {
	var known atomic.Pointer[string]
	return func(ctx context.Context) (string, error) {
		if image := known.Load(); image != nil {
			return *image, nil
		}
		pod, err := os.Hostname()
		if err != nil || os.Getenv("KUBERNETES_SERVICE_HOST") == "" {
			return "", err
		}
		image, err := jobs.ImageOf(ctx, p.Kubernetes, p.Config.Current().Namespace, pod)
		if err == nil {
			known.Store(&image)
		}
		return image, err
	}
}
