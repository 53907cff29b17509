package bench

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
)

const (
	crowdSize = 2000
	samples   = 21
	// window spans three of the lab's sweeps.
	window = 90 * time.Second
	// recheck is how often the timer of a task that waits for a node fires, at most.
	recheck = 15 * time.Minute
)

// BenchmarkTwoThousandWaiting measures a crowd of tasks that no node can fit.
// Their timers fire too seldom for the window to be sure of one, so it wakes
// them all once, and adds what that costs for each period of the timer.
func BenchmarkTwoThousandWaiting(b *testing.B) {
	r := newRace(b)
	idle := r.respond(r.queue(samples))
	r.awaitNothingLeft()

	crowd := r.queue(crowdSize + samples)
	r.awaitQuiet()
	before := takeProfile(b)
	time.Sleep(window)
	resting := profile{}
	resting.add(before, takeProfile(b))

	// The oldest are the likeliest to have left the workers' caches.
	crowded := r.respond(crowd[:samples])
	crowd = crowd[samples:]
	before = takeProfile(b)
	r.each(crowd, func(ctx context.Context, id string) error {
		return r.floor.Temporal.SignalWorkflow(ctx, id, "", api.SignalWake, nil)
	})
	r.awaitQuiet()
	woken := profile{}
	woken.add(before, takeProfile(b))

	rest, wake := 100*resting.workers().seconds/window.Seconds(), 100*woken.workers().seconds/recheck.Seconds()
	mebibytes := float64(max(resting.workers().resident, woken.workers().resident)) / (1 << 20)
	b.Logf("workers: %.1f%% of a core at rest, and %.1f%% for the timers; %.0f MiB, of which the control pool has %d",
		rest, wake, mebibytes, woken["stowage control"].resident>>20)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(rest+wake, "%core")
	b.ReportMetric(mebibytes, "MiB")
	for _, request := range []string{"get", "cancel", "canceled"} {
		b.Logf("%s: idle %s; crowded %s", request, spread(idle[request]), spread(crowded[request]))
		b.ReportMetric(median(crowded[request]).Seconds()/median(idle[request]).Seconds(), request+"/idle")
	}
	b.Cleanup(func() {
		r.each(crowd, func(ctx context.Context, id string) error { return r.floor.Client.Cancel(ctx, api.TaskID(id)) })
		r.awaitNothingLeft()
	})
}

func (p profile) workers() usage {
	control, cluster := p["stowage control"], p["stowage cluster"]
	return usage{control.seconds + cluster.seconds, control.resident + cluster.resident}
}

// queue submits tasks that no node can fit, and waits until each says so.
func (r race) queue(n int) []string {
	r.b.Helper()
	ids, task := make([]string, n), copyTask(r.server.image, r.server.outputs)
	task.Resources = tes.Resources{CPUCores: 10000}
	group, ctx := errgroup.WithContext(r.b.Context())
	group.SetLimit(25)
	for i := range ids {
		group.Go(func() (err error) {
			ids[i], err = r.server.submit(ctx, task)
			for queued := false; err == nil && !queued; {
				time.Sleep(time.Second)
				var read tes.Task
				read, err = r.server.call(ctx, http.MethodGet, "/"+ids[i]+"?view=FULL", nil)
				queued = err == nil && len(read.Logs) > 0 && slices.ContainsFunc(read.Logs[0].SystemLogs, func(line string) bool {
					return strings.Contains(line, "Insufficient cpu")
				})
			}
			return err
		})
	}
	require.NoError(r.b, group.Wait())
	return ids
}

// respond times a full read of each task, its cancellation, and the wait for CANCELED.
func (r race) respond(ids []string) map[string][]time.Duration {
	r.b.Helper()
	ctx, times := r.b.Context(), map[string][]time.Duration{}
	for _, id := range ids {
		start := time.Now()
		_, err := r.server.call(ctx, http.MethodGet, "/"+id+"?view=FULL", nil)
		require.NoError(r.b, err)
		times["get"] = append(times["get"], time.Since(start))
	}
	for _, id := range ids {
		start := time.Now()
		_, err := r.server.call(ctx, http.MethodPost, "/"+id+":cancel", nil)
		require.NoError(r.b, err)
		times["cancel"] = append(times["cancel"], time.Since(start))
		require.NoError(r.b, r.server.await(ctx, id, tes.Canceled))
		times["canceled"] = append(times["canceled"], time.Since(start))
	}
	return times
}

func (r race) each(ids []string, do func(ctx context.Context, id string) error) {
	r.b.Helper()
	group, ctx := errgroup.WithContext(context.WithoutCancel(r.b.Context()))
	group.SetLimit(8)
	for _, id := range ids {
		group.Go(func() error { return do(ctx, id) })
	}
	require.NoError(r.b, group.Wait())
}

// awaitQuiet waits until the control pool has run out of work.
func (r race) awaitQuiet() {
	r.b.Helper()
	last := 0.0
	assert.Eventually(r.b, func() bool {
		before := last
		last = takeProfile(r.b)["stowage control"].seconds
		return last-before < 0.05
	}, longWait, 3*time.Second)
}
