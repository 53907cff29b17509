package ui

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/sync/singleflight"

	"github.com/stowage-dev/stowage/starter"
)

const (
	// runWait is how long a page waits for a run to be read, before it shows what is known.
	runWait        = 3 * time.Second
	runReadTimeout = 5 * time.Minute
	// A run is not read again until restFactor times as long as its last read took has passed.
	restFactor     = 4
	rememberedRuns = 64
)

// runCache keeps the page of a run quick, though reading the run takes time for each of its tasks.
type runCache struct {
	reads singleflight.Group
	last  *otter.Cache[string, runRead]
}

// runRead is the outcome of reading a run. The zero value stands for a first read that is still under way.
type runRead struct {
	summary *runSummary
	err     error
	at      time.Time
	rest    time.Duration
}

func newRunCache() *runCache {
	return &runCache{last: otter.Must(&otter.Options[string, runRead]{MaximumSize: rememberedRuns})}
}

// get returns a fresh read of a run if that comes soon, and else the last.
func (c *runCache) get(ctx context.Context, viewer Viewer, name, owner string) runRead {
	key := fmt.Sprintf("%#v %q %q", viewer.Identity(), name, owner)
	last, _ := c.last.GetIfPresent(key)
	if time.Since(last.at) < last.rest {
		return last
	}
	fresh := c.reads.DoChan(key, func() (any, error) {
		// A later request picks up what this one does not wait for.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), runReadTimeout)
		defer cancel()
		read := readRun(ctx, viewer, name, owner)
		c.last.Set(key, read)
		return read, nil
	})
	select {
	case result := <-fresh:
		return result.Val.(runRead)
	case <-time.After(runWait):
	case <-ctx.Done():
	}
	return last
}

func readRun(ctx context.Context, viewer Viewer, name, owner string) runRead {
	began := time.Now()
	records, err := viewer.RunRecords(ctx, name, owner)
	summary := summarize(records)
	if errors.Is(err, starter.ErrPartialRun) {
		summary.Warning = starter.ErrPartialRun.Error()
	} else if err != nil {
		return runRead{err: err}
	}
	return runRead{summary: summary, at: time.Now(), rest: restFactor * time.Since(began)}
}
