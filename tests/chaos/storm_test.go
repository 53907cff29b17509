package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

const (
	tasksAtOnce   = 24
	volumesAtOnce = 3
	// tasksPerRound is how many tasks share one of each outage.
	tasksPerRound = 250
)

// storm runs work through outages. The seed decides the work, the harm done to
// each piece and the order of the outages, and the machine decides the timing.
type storm struct {
	*world
	t       *testing.T
	outages []outage
	// begun counts tasks, and passed counts outages. Each paces the other.
	begun, passed atomic.Int64
	// operated counts volume operations, and skipped those that are still to be made up for.
	operated, skipped atomic.Int64
	// hostOutages counts the outages of the storage host.
	hostOutages atomic.Int64
	// draining keeps a drain from moving a block volume while a test writes to it. The test does
	// that on the host, with no attachment for a move to wait for.
	draining sync.RWMutex
	// struck holds the outages that have begun.
	struck outageLog
	// background holds the volumes that outages start, to have something to interrupt,
	// and the reruns and releases of kept tasks.
	background       sync.WaitGroup
	faults, outcomes tally
}

// dice returns a generator of its own for each piece of work, whenever that runs.
func dice(kind byte, index int) *rand.Rand {
	return rand.New(rand.NewPCG(*seed, uint64(kind)<<32|uint64(index)))
}

func testStorm(t *testing.T, w *world) {
	s, start := &storm{world: w, t: t}, time.Now()
	s.outages = s.deal(max(1, *taskCount/tasksPerRound))
	var work sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer func() {
		stop()
		work.Wait()
		s.background.Wait()
	}()
	work.Go(func() { s.feed(ctx, *taskCount, tasksAtOnce, s.runTask) })
	if w.host != nil {
		lives := (*opCount + operationsPerVolume - 1) / operationsPerVolume
		work.Go(func() { s.feed(ctx, lives, volumesAtOnce, s.runVolume) })
	}
	for i, next := range s.outages {
		waitUntil(ctx, func() bool { return int(s.begun.Load()) > i**taskCount/len(s.outages) })
		t.Logf("%4.0f s, %d tasks begun: %s", time.Since(start).Seconds(), s.begun.Load(), next.name)
		end := s.struck.begin(next)
		next.strike(ctx)
		end()
		s.faults.add(next.name)
		s.passed.Add(1)
	}
	work.Wait()
	s.background.Wait()

	verdict := w.settle(ctx, everything)
	findings := fmt.Sprintf("the checker finds nothing, and %d bystanders are untouched", len(w.bystanders))
	if verdict != nil {
		findings = verdict.Error()
	}
	t.Logf("seed %d, %.0f s\nfaults injected:%s\noutcomes:%s\n%s", *seed, time.Since(start).Seconds(), &s.faults, &s.outcomes, findings)
	require.NoError(t, verdict, "seed %d", *seed)
	assert.Positive(t, s.outcomes.of("task "+string(tes.Complete)))
	if w.host != nil {
		assert.GreaterOrEqual(t, int(s.operated.Load()), *opCount, "volume operations")
	}
}

// feed spreads work over the outages, so that each has some to strike.
func (s *storm) feed(ctx context.Context, count, atOnce int, run func(context.Context, int) error) {
	var group errgroup.Group
	group.SetLimit(atOnce)
	lead := 1 + len(s.outages)/8
	for i := range count {
		waitUntil(ctx, func() bool { return int(s.passed.Load())+lead >= i*len(s.outages)/count })
		group.Go(func() error {
			if ctx.Err() == nil {
				assert.NoError(s.t, run(ctx, i), "seed %d", *seed)
			}
			return nil
		})
	}
	_ = group.Wait() // Each has reported for itself.
}

func waitUntil(ctx context.Context, holds func() bool) {
	for !holds() && ctx.Err() == nil {
		time.Sleep(50 * time.Millisecond)
	}
}

func (s *storm) drawTask(index int, random *rand.Rand) *task {
	profiles := []string{"pair", "pair", "pair", "pair", "existing", "existing", "existing", "class", "jobs", "kept-briefly"}
	oneIn := func(n int) bool { return random.IntN(n) == 0 }
	k := &task{name: fmt.Sprintf("task-%d", index), profile: profiles[random.IntN(len(profiles))], fails: oneIn(12), older: oneIn(3)}
	switch {
	case s.host != nil && index%50 == 5:
		k.profile = "zfs"
	case oneIn(4):
		k.inBucket, k.large = true, oneIn(8)
		if oneIn(7) && !k.fails && !k.hasOwnPolicy() {
			k.refusal = http.StatusForbidden
		}
	}
	k.shares = k.profile != "zfs" && oneIn(2)
	return k
}

func (s *storm) runTask(ctx context.Context, index int) error {
	random, begun := dice('t', index), time.Now()
	k := s.drawTask(index, random)
	harmed, err := s.submitHarmed(ctx, k, index, random)
	s.begun.Add(1)
	if err != nil {
		return err
	}
	status, err := s.finish(ctx, k)
	harm := harmed()
	if err != nil {
		s.outcomes.add("task stuck")
		return fmt.Errorf("after %q: %w", harm.name, err)
	}
	k.update(func() { err = s.judgeEnding(k, status, harm, begun) })
	// Beside the other tasks, since a terminated one must wait for a sweep.
	s.background.Go(func() { assert.NoError(s.t, s.reclaimThroughOutages(ctx, k), "seed %d, after %q", *seed, harm.name) })
	return err
}

// judgeEnding requires a task to end as planned, or for a reason that its harm or
// an outage explains. The caller holds the task's lock.
func (s *storm) judgeEnding(k *task, status api.Status, harm harm, begun time.Time) error {
	s.outcomes.add("task " + string(status.State))
	if status.CachedBytes != nil && *status.CachedBytes > 0 {
		s.outcomes.add("task with a hit in the cache")
	}
	if harm.found != nil && harm.found(k) {
		s.faults.add(harm.name)
	}
	if k.endsAsPlanned(status) || harm.explains(k, status) {
		return nil
	}
	reason := status.Reason
	if status.State == tes.ExecutorError && len(status.Executors) > 0 {
		reason += ": " + string(status.Executors[len(status.Executors)-1].Stderr.Data)
	}
	cause := s.struck.explain(k, begun, reason)
	if cause == "" {
		return fmt.Errorf("%s is %s after %q: %s\n%s", k, status.State, harm.name, reason, harness.Log(status))
	}
	s.t.Logf("%s: %s", k, reason)
	s.outcomes.add(fmt.Sprintf("task %s, of which after %q", status.State, cause))
	return nil
}

// reclaimThroughOutages tries again after a rerun that an outage failed.
func (s *storm) reclaimThroughOutages(ctx context.Context, k *task) error {
	for {
		begun := time.Now()
		err := s.reclaim(ctx, k)
		if k.rerun {
			s.outcomes.add("kept task saved by a rerun")
		}
		if err == nil || s.struck.explain(k, begun, err.Error()) == "" {
			return err
		}
	}
}
