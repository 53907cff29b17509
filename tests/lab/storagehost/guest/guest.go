// Package guest runs inside the storage host. It brings up ZFS, the NFS server
// and the node, keeps Stowage's agents running, and takes requests from the lab.
package guest

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
	"github.com/stowage-dev/stowage/tests/lab/internal/process"
)

type supervisor struct {
	// booted is closed once bootErr is set.
	booted  chan struct{}
	bootErr error

	mu      sync.Mutex
	running map[string]*process.Process
}

// Run boots the machine and serves the lab. It returns only on failure.
func Run(ctx context.Context) error {
	if err := configureNetwork(ctx); err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", layout.StorageControl)
	if err != nil {
		return err
	}
	s := &supervisor{booted: make(chan struct{}), running: map[string]*process.Process{}}
	go func() {
		defer close(s.booted)
		s.bootErr = s.boot(ctx)
	}()
	return http.Serve(listener, s.handler())
}

func (s *supervisor) boot(ctx context.Context) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return startStorage(groupCtx) })
	group.Go(func() error { return s.startNode(groupCtx) })
	if err := group.Wait(); err != nil {
		return err
	}
	if !installed(stowageProgram) {
		return nil
	}
	// The machine is up even if Stowage is not, so nothing waits for these.
	for _, spec := range stowageParts() {
		if _, err := s.replace(spec); err != nil {
			return err
		}
	}
	return nil
}

// start runs specs side by side, each in place of any part of the same name,
// and waits until all are ready.
func (s *supervisor) start(ctx context.Context, specs ...process.Spec) error {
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
	if old, running := s.running[spec.Name]; running {
		old.Kill()
	}
	started, err := process.Start(spec, layout.Log(spec.Name))
	if err != nil {
		return nil, err
	}
	s.running[spec.Name] = started
	return started, nil
}

func (s *supervisor) stop(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if old, running := s.running[name]; running {
		old.Kill()
		delete(s.running, name)
	}
}

func partNamed(name string) (process.Spec, error) {
	parts := map[string]process.Spec{}
	for _, spec := range append(stowageParts(), containerd(), kubelet()) {
		parts[spec.Name] = spec
	}
	spec, known := parts[name]
	if !known {
		return spec, fmt.Errorf("the storage host has no part %q; it has %s", name, strings.Join(slices.Sorted(maps.Keys(parts)), ", "))
	}
	return spec, nil
}
