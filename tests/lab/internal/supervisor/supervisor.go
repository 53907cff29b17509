// Package supervisor runs inside the lab's sandbox. It starts each part as
// soon as those it needs are ready, restarts any that exits, and relays the
// host's connections to them. It never cleans up: ending the sandbox does that.
package supervisor

import (
	"context"
	"net/http"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/kubernetes"

	"github.com/stowage-dev/stowage/tests/lab/internal/control"
	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
	"github.com/stowage-dev/stowage/tests/lab/internal/process"
)

type supervisor struct {
	ports layout.Ports
	kube  kubernetes.Interface

	// booted is closed once bootErr is set.
	booted  chan struct{}
	bootErr error

	parts process.Group
}

// Run starts the lab and serves it on sockets. It returns only on failure.
func Run(ctx context.Context, sockets Sockets) error {
	s := &supervisor{ports: sockets.Ports(), booted: make(chan struct{})}
	for _, listener := range sockets.Published {
		go relay(ctx, listener, listener.Addr().String())
	}
	go func() {
		defer close(s.booted)
		s.bootErr = s.boot(ctx)
	}()
	return http.Serve(sockets.Control, control.Handler(s))
}

// boot starts everything but Stowage. lifetime bounds what it leaves running.
func (s *supervisor) boot(lifetime context.Context) error {
	ctx, cancel := context.WithTimeout(lifetime, process.StartTimeout)
	defer cancel()

	if err := reservePorts(s.ports); err != nil {
		return err
	}
	if err := writeNodeConfig(); err != nil {
		return err
	}
	var err error
	if s.kube, err = writeCredentials(s.ports); err != nil {
		return err
	}

	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.startControlPlane(groupCtx) })
	group.Go(func() error { return s.startNode(groupCtx) })
	group.Go(func() error { return s.parts.Start(groupCtx, s.seaweedFS()) })
	group.Go(func() error {
		if layout.OnPostgres() {
			return s.startTemporalOnPostgres(groupCtx)
		}
		return s.parts.Start(groupCtx, s.temporal())
	})
	if err := group.Wait(); err != nil {
		return err
	}
	return s.startProvisioner(lifetime)
}

func (s *supervisor) WaitReady(ctx context.Context) error {
	select {
	case <-s.booted:
		return s.bootErr
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *supervisor) Stop(_ context.Context, name string) error {
	return s.parts.Stop(name)
}

func (s *supervisor) Restart(ctx context.Context, name string) error {
	return s.parts.Restart(ctx, name)
}
