// Package guest runs inside the storage host. It brings up ZFS, the NFS server
// and the node, and takes requests from the lab.
package guest

import (
	"context"
	"net"
	"net/http"

	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
	"github.com/stowage-dev/stowage/tests/lab/internal/process"
)

type supervisor struct {
	// booted is closed once bootErr is set.
	booted  chan struct{}
	bootErr error

	parts process.Group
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
	s := &supervisor{booted: make(chan struct{})}
	go func() {
		defer close(s.booted)
		s.bootErr = s.boot(ctx)
	}()
	go copyPodLogs(ctx)
	return http.Serve(listener, s.handler())
}

func (s *supervisor) boot(ctx context.Context) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return startStorage(groupCtx) })
	group.Go(func() error { return s.startNode(groupCtx) })
	return group.Wait()
}
