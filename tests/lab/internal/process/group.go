package process

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
)

// StartTimeout is many times the usual wait for a part, for a machine busy compiling.
const StartTimeout = 3 * time.Minute

// Group is one machine's parts, by name. The zero value is ready for use.
type Group struct {
	mu    sync.Mutex
	parts map[string]*Process
}

// Start runs specs side by side, each in place of any part of the same name,
// and waits until all are ready.
func (g *Group) Start(ctx context.Context, specs ...Spec) error {
	ctx, cancel := context.WithTimeout(ctx, StartTimeout)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	for _, spec := range specs {
		group.Go(func() error {
			started, err := g.replace(spec)
			if err != nil {
				return err
			}
			return started.WaitReady(ctx)
		})
	}
	return group.Wait()
}

func (g *Group) replace(spec Spec) (*Process, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if old, known := g.parts[spec.Name]; known {
		old.Kill()
	}
	started, err := Start(spec, layout.Log(spec.Name))
	if err != nil {
		return nil, err
	}
	if g.parts == nil {
		g.parts = map[string]*Process{}
	}
	g.parts[spec.Name] = started
	return started, nil
}

// Stop kills a part, and leaves it stopped until Restart.
func (g *Group) Stop(name string) error {
	part, err := g.find(name)
	if err == nil {
		part.Kill()
	}
	return err
}

// Restart starts a part again, whether or not it is running.
func (g *Group) Restart(ctx context.Context, name string) error {
	part, err := g.find(name)
	if err != nil {
		return err
	}
	return g.Start(ctx, part.spec)
}

func (g *Group) find(name string) (*Process, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	part, known := g.parts[name]
	if !known {
		return nil, fmt.Errorf("there is no part %q; the processes are %s", name, strings.Join(slices.Sorted(maps.Keys(g.parts)), ", "))
	}
	return part, nil
}
