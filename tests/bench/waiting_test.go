package bench

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/temporal"
	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/starter"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

const (
	samples = 21
	// sweepInterval is the default one.
	sweepInterval = 5 * time.Minute
	// recheck is how often the timer of a task that waits for a node fires, at most.
	recheck = time.Hour
	cancels = 2000
)

// BenchmarkWaiting measures a crowd of tasks that no node can fit, over one sweep. Their timers
// need not fire in that window, so it wakes as many tasks as timers would if they were spread evenly.
func BenchmarkWaiting(b *testing.B) {
	c := newCrowd(b)
	idle := c.respond(c.queue(samples))

	// The oldest come first, and are the likeliest to have left the workers' caches.
	ids := c.queue(*crowdSize + samples)
	before, over := takeProfile(b), time.After(sweepInterval)
	each(b, ids[samples:][:*crowdSize/int(recheck/sweepInterval)], func(ctx context.Context, id api.TaskID) error {
		return c.Temporal.SignalWorkflow(ctx, string(id), "", api.SignalWake, nil)
	})
	<-over
	used := profile{}
	used.add(before, takeProfile(b))
	crowded := c.respond(ids[:samples])

	share, mebibytes := 100*used.workers().seconds/sweepInterval.Seconds(), used.workers().resident>>20
	b.Logf("workers: %.1f%% of a core; %d MiB, of which the control pool has %d", share, mebibytes, used["stowage control"].resident>>20)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(share, "%core")
	b.ReportMetric(float64(mebibytes), "MiB")
	for _, request := range []string{"get", "cancel", "canceled"} {
		b.Logf("%s: idle %s; crowded %s", request, spread(idle[request]), spread(crowded[request]))
		b.ReportMetric(median(crowded[request]).Seconds()/median(idle[request]).Seconds(), request+"/idle")
	}
	cancelAll(b, c.Stowage, ids[samples:])
}

// BenchmarkCanceling times the cancellation of tasks that no node can fit, until all are released.
func BenchmarkCanceling(b *testing.B) {
	c := newCrowd(b)
	ids := c.queue(cancels)
	awaitQuiet(b)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(cancelAll(b, c.Stowage, ids), "cancels/s")
}

func (p profile) workers() usage {
	control, cluster := p["stowage control"], p["stowage cluster"]
	return usage{control.seconds + cluster.seconds, control.resident + cluster.resident}
}

// crowd is an installation with a task that no node can fit.
type crowd struct {
	b *testing.B
	*harness.Installation
	task tes.Task
}

func newCrowd(b *testing.B) crowd {
	b.Helper()
	in, task := installPools(b)
	task.Resources.CPUCores = 10000
	return crowd{b: b, Installation: in, task: task}
}

// queue submits the task n times, and waits until each says that it fits nowhere.
func (c crowd) queue(n int) []api.TaskID {
	c.b.Helper()
	ids := make([]api.TaskID, n)
	group, ctx := errgroup.WithContext(c.b.Context())
	group.SetLimit(inFlight)
	for i := range ids {
		group.Go(func() (err error) {
			ids[i], err = c.Client.Submit(ctx, c.task)
			for waiting := ""; err == nil && !strings.Contains(waiting, "Insufficient cpu"); {
				time.Sleep(2 * time.Second)
				var record starter.Record
				record, err = c.Client.Get(ctx, ids[i])
				waiting = record.Status.Waiting
			}
			return err
		})
	}
	require.NoError(c.b, group.Wait())
	return ids
}

// respond times a full read of each task by a client that has not seen it, its cancellation, and the wait for CANCELED.
func (c crowd) respond(ids []api.TaskID) map[string][]time.Duration {
	c.b.Helper()
	ctx, fresh, times := c.b.Context(), starter.New(c.Temporal), map[string][]time.Duration{}
	for _, id := range ids {
		start := time.Now()
		_, err := fresh.Get(ctx, id)
		require.NoError(c.b, err)
		times["get"] = append(times["get"], time.Since(start))
	}
	for _, id := range ids {
		start := time.Now()
		require.NoError(c.b, fresh.Cancel(ctx, id))
		times["cancel"] = append(times["cancel"], time.Since(start))
		require.NoError(c.b, awaitCanceled(ctx, c.Stowage, id))
		times["canceled"] = append(times["canceled"], time.Since(start))
	}
	return times
}

// awaitCanceled returns once a task's storage is gone too.
func awaitCanceled(ctx context.Context, s *harness.Stowage, id api.TaskID) error {
	if err := s.Temporal.GetWorkflow(ctx, string(id), "").Get(ctx, nil); !temporal.IsCanceledError(err) {
		return fmt.Errorf("task %s was not canceled: %w", id, err)
	}
	return nil
}

// cancelAll returns how many tasks were canceled and released in a second.
func cancelAll(b *testing.B, s *harness.Stowage, ids []api.TaskID) float64 {
	b.Helper()
	before, start := takeProfile(b), time.Now()
	each(b, ids, s.Client.Cancel)
	each(b, ids, func(ctx context.Context, id api.TaskID) error { return awaitCanceled(ctx, s, id) })
	took, used := time.Since(start), profile{}
	used.add(before, takeProfile(b))
	fmt.Println(used.beside(profile{}, "", 1, len(ids)))
	return float64(len(ids)) / took.Seconds()
}

func each(b *testing.B, ids []api.TaskID, do func(context.Context, api.TaskID) error) {
	b.Helper()
	group, ctx := errgroup.WithContext(b.Context())
	group.SetLimit(8)
	for _, id := range ids {
		group.Go(func() error { return do(ctx, id) })
	}
	require.NoError(b, group.Wait())
}

// awaitQuiet waits until the control pool has run out of work.
func awaitQuiet(b *testing.B) {
	b.Helper()
	last := 0.0
	assert.Eventually(b, func() bool {
		before := last
		last = takeProfile(b)["stowage control"].seconds
		return last-before < 0.05
	}, longWait, 3*time.Second)
}
