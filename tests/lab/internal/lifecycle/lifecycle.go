// Package lifecycle brings the lab up and down, from the host's side.
//
// A machine has at most one lab, and commands that change it take turns. None
// of them relies on the last having finished: a lab whose sandbox is not
// running is a leftover, and is removed before a new one starts.
package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/stowage-dev/stowage/deploy/image"
	"github.com/stowage-dev/stowage/tests/lab/internal/control"
	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
	"github.com/stowage-dev/stowage/tests/lab/internal/process"
	"github.com/stowage-dev/stowage/tests/lab/internal/sandbox"
)

var supervisorClient = control.Client{Socket: layout.ControlSocket}

// Checkout is the top folder of a source tree. It supplies Stowage's binaries, CRDs
// and chart, and gets a .lab folder of links to the lab's environment and logs.
type Checkout string

// Options say which of the lab's optional parts Up is to start or refresh.
type Options struct {
	// Bare leaves out Stowage and its image.
	Bare bool
	// Storage adds the storage host. Without it, one that is running is left as it is.
	Storage bool
	// Postgres gives a new lab a Temporal on PostgreSQL, with mutual TLS, in place of the dev server.
	Postgres bool
}

// Up starts the lab unless it is running, and then runs the checkout's Stowage in it.
func (c Checkout) Up(ctx context.Context, options Options) error {
	return exclusively(ctx, func() error {
		if err := c.ensureRunning(ctx, options); err != nil {
			return err
		}
		if err := c.link(); err != nil {
			return err
		}
		switch {
		case options.Storage && options.Bare:
			_, err := c.addStorageHost(ctx)
			return err
		case options.Storage:
			return c.upWithStorage(ctx)
		case options.Bare:
			return nil
		}
		return c.reload(ctx)
	})
}

// Reload replaces the lab's Stowage, image included, with the checkout's.
func (c Checkout) Reload(ctx context.Context) error {
	return exclusively(ctx, func() error {
		if _, err := sandbox.PID(); err != nil {
			return err
		}
		return c.reload(ctx)
	})
}

// Down removes the lab, or whatever a crash left of it.
func (c Checkout) Down(ctx context.Context) error {
	return exclusively(ctx, func() error {
		if err := sandbox.Remove(ctx); err != nil {
			return err
		}
		return os.RemoveAll(c.linkDir())
	})
}

func (c Checkout) ensureRunning(ctx context.Context, options Options) error {
	_, err := sandbox.PID()
	if errors.Is(err, sandbox.ErrDown) {
		err = c.launch(ctx, options.Postgres)
	}
	switch {
	case err != nil:
		return err
	case options.Postgres && !layout.OnPostgres():
		return errors.New("the running lab has Temporal's dev server; take it down first")
	}

	err = supervisorClient.WaitReady(ctx)
	if err == nil {
		return nil
	}
	// Half a lab is of no use, but its logs are: they stay until the next command.
	stopErr := sandbox.Stop(context.WithoutCancel(ctx))
	if errors.Is(err, control.ErrUnreachable) {
		err = fmt.Errorf("%w\n%s", err, process.Tail(supervisorLog))
	}
	return errors.Join(err, stopErr)
}

// reload gives the lab its own copy of the binaries and the CRDs, so that it is
// unaffected when the checkout is rebuilt or deleted.
func (c Checkout) reload(ctx context.Context) error {
	for _, name := range image.Programs {
		program, err := os.ReadFile(filepath.Join(string(c), "bin", name))
		if err != nil {
			return fmt.Errorf("%w; run `make build`", err)
		}
		// A running program cannot be written to, but it can be replaced.
		target := filepath.Join(layout.Bin, name)
		if err := os.WriteFile(target+".new", program, 0o755); err != nil {
			return err
		}
		if err := os.Rename(target+".new", target); err != nil {
			return err
		}
	}
	if err := os.RemoveAll(layout.CRDs); err != nil {
		return err
	}
	if err := os.CopyFS(layout.CRDs, os.DirFS(filepath.Join(string(c), "deploy", "crds"))); err != nil {
		return fmt.Errorf("copy the CRDs: %w", err)
	}
	if err := supervisorClient.Reload(ctx); err != nil {
		return err
	}
	return c.applyScalePolicy(ctx)
}

// link fills the checkout's .lab folder. Links, unlike copies, cannot go on
// describing a lab that another checkout has removed.
func (c Checkout) link() error {
	dir := c.linkDir()
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, target := range []string{layout.EnvFile, layout.Logs} {
		err := os.Symlink(target, filepath.Join(dir, filepath.Base(target)))
		if err != nil && !errors.Is(err, os.ErrExist) {
			return err
		}
	}
	return nil
}

func (c Checkout) linkDir() string {
	return filepath.Join(string(c), filepath.Dir(layout.EnvLink))
}
