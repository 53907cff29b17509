package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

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
	// hostOutages rises as each outage of the storage host begins and as it ends.
	hostOutages atomic.Int64
	// errands holds the volumes that outages start, to have something to interrupt.
	errands          sync.WaitGroup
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
		s.errands.Wait()
	}()
	work.Go(func() { s.feed(ctx, *taskCount, tasksAtOnce, s.runTask) })
	if w.host != nil {
		lives := (*opCount + operationsPerVolume - 1) / operationsPerVolume
		work.Go(func() { s.feed(ctx, lives, volumesAtOnce, s.runVolume) })
	}
	for i, next := range s.outages {
		waitUntil(ctx, func() bool { return int(s.begun.Load()) > i**taskCount/len(s.outages) })
		t.Logf("%4.0f s, %d tasks begun: %s", time.Since(start).Seconds(), s.begun.Load(), next.name)
		next.strike(ctx)
		s.faults.add(next.name)
		s.passed.Add(1)
	}
	work.Wait()
	s.errands.Wait()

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

// refusedRights matches the one reason for which an outage may fail a task that nothing else
// harmed: that it lacks, or cannot confirm, the rights to its PVs.
var refusedRights = regexp.MustCompile(`cannot \w+ resource "persistentvolumes"|may not \w+ persistentvolumes|permission check is unavailable`)

func (s *storm) runTask(ctx context.Context, index int) error {
	random := dice('t', index)
	profiles := []string{"pair", "pair", "pair", "pair", "existing", "existing", "existing", "class", "jobs", "kept-briefly"}
	k := &task{name: fmt.Sprintf("task-%d", index), profile: profiles[random.IntN(len(profiles))], fails: random.IntN(12) == 0}
	onHost := s.host != nil && index%50 == 5
	if onHost {
		k.profile = "zfs"
	}
	before := s.hostOutages.Load()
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
	s.outcomes.add("task " + string(status.State))
	hostFailed := onHost && (before%2 == 1 || s.hostOutages.Load() != before)
	switch {
	case status.State == k.expected(), status.State == harm.mayEnd:
	case status.State == tes.SystemError && hostFailed:
		s.t.Logf("task %s: %s", k.id, status.Reason)
		s.outcomes.add("task " + string(status.State) + ", of which as its storage host failed")
	case status.State == tes.SystemError && refusedRights.MatchString(status.Reason):
		s.t.Logf("task %s: %s", k.id, status.Reason)
		s.outcomes.add("task " + string(status.State) + ", of which for want of PV rights")
	default:
		return fmt.Errorf("task %s (%s, %s) is %s after %q:\n%s", k.id, k.name, k.profile, status.State, harm.name, harness.Log(status))
	}
	return nil
}
