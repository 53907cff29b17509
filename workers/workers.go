// Package workers wires Stowage's pools: their connections, task queues,
// informers and Schedules, and their health and metrics endpoints. The control
// and cluster pools run active-active at any replica count.
package workers

import (
	"context"
	"fmt"
	"time"

	"go.temporal.io/sdk/worker"
	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/api"
)

const (
	// stopTimeout is longer than a step takes, so that a rolling update fails none.
	stopTimeout = 20 * time.Second
	// cachedWorkflows bounds the control pool's memory. A task that has left the cache is replayed when it next has news.
	cachedWorkflows = 600
)

// Service is something that a Process runs until ctx ends: a pool or a server.
// It calls ready once it is at work.
type Service func(ctx context.Context, p *Process, ready func()) error

// Pool returns the Service of a pool that runs on any node. StoragePool and
// NodePool return the others.
func Pool(pool api.Pool) (Service, error) {
	switch pool {
	case api.PoolControl:
		return controlPool, nil
	case api.PoolCluster:
		return clusterPool, nil
	case api.PoolStorage, api.PoolNode:
		return nil, fmt.Errorf("the pool %q runs in a process of its own", pool)
	}
	return nil, fmt.Errorf("there is no pool %q; the pools are %q", pool, append(api.Pools(), api.PoolStorage, api.PoolNode))
}

// Run runs services until ctx ends or one of them fails. ready, if not nil, is
// called once all are at work.
func (p *Process) Run(ctx context.Context, ready func(), services ...Service) error {
	worker.SetStickyWorkflowCacheSize(cachedWorkflows) // It is the whole process's, and must come before any pool.
	group, ctx := errgroup.WithContext(ctx)
	started := make(chan struct{}, len(services))
	for _, service := range services {
		group.Go(func() error { return service(ctx, p, func() { started <- struct{}{} }) })
	}
	group.Go(func() error { return p.health.serve(ctx, p) })
	group.Go(func() error {
		for range services {
			select {
			case <-started:
			case <-ctx.Done():
				return nil
			}
		}
		p.health.started.Store(true)
		p.Logger.InfoContext(ctx, "ready", "version", api.Version, "namespace", p.Config.Current().Namespace)
		if ready != nil {
			ready()
		}
		return nil
	})
	return group.Wait()
}

// poll serves a task queue until ctx ends, and lets work in progress finish.
func (p *Process) poll(ctx context.Context, queue string, options worker.Options, register func(worker.Worker), ready func()) error {
	fatal := make(chan error, 1)
	options.WorkerStopTimeout = stopTimeout
	options.OnFatalError = func(err error) { fatal <- err }
	w := worker.New(p.Temporal, queue, options)
	register(w)
	if err := w.Start(); err != nil {
		return fmt.Errorf("poll the queue %s: %w", queue, err)
	}
	defer w.Stop()
	ready()
	select {
	case <-ctx.Done():
		return nil
	case err := <-fatal:
		return fmt.Errorf("poll the queue %s: %w", queue, err)
	}
}
