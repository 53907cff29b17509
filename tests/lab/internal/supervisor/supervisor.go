// Package supervisor runs inside the lab's sandbox. It starts each part as
// soon as those it needs are ready, restarts any that exits, and relays the
// host's connections to them. It never cleans up: ending the sandbox does that.
package supervisor

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/kubernetes"

	"github.com/stowage-dev/stowage/tests/lab/internal/control"
	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
	"github.com/stowage-dev/stowage/tests/lab/internal/process"
)

// startTimeout is many times the usual wait, for a machine busy compiling.
const startTimeout = 3 * time.Minute

type supervisor struct {
	ports layout.Ports
	kube  kubernetes.Interface

	// booted is closed once bootErr is set.
	booted  chan struct{}
	bootErr error

	mu    sync.Mutex
	parts map[string]part
}

type part struct {
	spec    process.Spec
	process *process.Process
}

// Run starts the lab and serves it on sockets. It returns only on failure.
func Run(ctx context.Context, sockets Sockets) error {
	s := &supervisor{ports: sockets.Ports(), booted: make(chan struct{}), parts: map[string]part{}}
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
	ctx, cancel := context.WithTimeout(lifetime, startTimeout)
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
	group.Go(func() error { return s.start(groupCtx, s.temporal(), s.seaweedFS()) })
	if err := group.Wait(); err != nil {
		return err
	}
	return s.startProvisioner(lifetime)
}

// start runs specs side by side, each in place of any part of the same name,
// and waits until all are ready.
func (s *supervisor) start(ctx context.Context, specs ...process.Spec) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	for _, spec := range specs {
		group.Go(func() error {
			started, err := s.replace(spec)
			if err != nil {
				return err
			}
			return started.WaitReady(ctx)
		})
	}
	return group.Wait()
}

func (s *supervisor) replace(spec process.Spec) (*process.Process, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if old, running := s.parts[spec.Name]; running {
		old.process.Kill()
	}
	started, err := process.Start(spec, layout.Log(spec.Name))
	if err != nil {
		return nil, err
	}
	s.parts[spec.Name] = part{spec: spec, process: started}
	return started, nil
}

func (s *supervisor) WaitReady(ctx context.Context) error {
	select {
	case <-s.booted:
		return s.bootErr
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *supervisor) Restart(ctx context.Context, name string) error {
	s.mu.Lock()
	parts := maps.Clone(s.parts)
	s.mu.Unlock()

	found, ok := parts[name]
	if !ok {
		return fmt.Errorf("the lab has no part %q; it runs %s", name, strings.Join(slices.Sorted(maps.Keys(parts)), ", "))
	}
	return s.start(ctx, found.spec)
}
