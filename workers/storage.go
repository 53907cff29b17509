package workers

import (
	"context"
	"time"

	"go.temporal.io/sdk/worker"

	"github.com/stowage-dev/stowage/activities/host"
	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/agent"
)

// StoragePool returns the Service that is an owner's agent. It takes no work
// until it has rebuilt the exports that the records call for.
func StoragePool(owner string) Service {
	return func(ctx context.Context, p *Process, ready func()) error {
		custom, err := records.New(p.Config.RESTConfig())
		if err != nil {
			return err
		}
		local, err := agent.New(owner, custom, p.Kubernetes, p.keys(), p.Logger.With("owner", owner))
		if err != nil {
			return err
		}
		rebuilt := make(chan struct{})
		go local.Keep(ctx, func() time.Duration { return p.Config.Current().Volumes.InventoryInterval }, func() { close(rebuilt) })
		select {
		case <-ctx.Done():
			return nil
		case <-rebuilt:
		}
		// The SDK would hash the program's file, which is not on the host.
		worker.SetBinaryChecksum(api.Version)
		options := worker.Options{DisableWorkflowWorker: true, MaxConcurrentActivityTaskPollers: 4, MaxHeartbeatThrottleInterval: 10 * time.Second}
		return p.poll(ctx, api.StorageQueue(owner), options, func(w worker.Worker) { w.RegisterActivity(&host.Activities{Agent: local}) }, ready)
	}
}
