package starter

import (
	"context"
	"iter"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/serviceerror"
	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/tests/standin"
)

// awaitPolls waits until the fixture's client has polled twice more.
func (f *fixture) awaitPolls() {
	f.t.Helper()
	before := f.temporal.Calls("DescribeWorkflowExecution")
	standin.Eventually(f.t, func(c *assert.CollectT) {
		assert.GreaterOrEqual(c, f.temporal.Calls("DescribeWorkflowExecution"), before+2)
	})
}

func TestWaitReturnsAtTheFinalStateAndWaitReleasedWhenStorageIsGone(t *testing.T) {
	f := parallel(t)
	id := f.submit(hello())
	var final, released Record
	var waits, releases errgroup.Group
	waits.Go(func() (err error) { final, err = f.Wait(t.Context(), id); return err })
	releases.Go(func() (err error) { released, err = f.WaitReleased(t.Context(), id); return err })

	failed := api.Status{State: tes.ExecutorError, Executors: []api.ExecutorResult{{ExitCode: 1}}}
	f.set(id, api.Status{State: tes.Running})
	f.set(id, failed)
	require.NoError(t, waits.Wait())
	assert.Equal(t, failed, final.Status)

	failed.Released = true
	f.set(id, failed)
	require.NoError(t, releases.Wait())
	assert.Equal(t, failed, released.Status)
}

func TestWaitReleasedSaysWhenATerminatedTaskLeftItsStorage(t *testing.T) {
	f := parallel(t)
	id := f.submit(hello())
	f.terminate(id)

	record, err := f.WaitReleased(t.Context(), id)
	assert.ErrorIs(t, err, ErrNotReleased)
	assert.Equal(t, tes.SystemError, record.Status.State)
}

func TestWaitOutlastsAnOutageOfTemporal(t *testing.T) {
	f := parallel(t)
	id := f.submit(hello())
	var waits errgroup.Group
	waits.Go(func() error { _, err := f.Wait(t.Context(), id); return err })
	f.awaitPolls()

	f.temporal.Fail(serviceerror.NewUnavailable("restarting"))
	f.awaitPolls()
	f.temporal.Fail(nil)
	f.set(id, api.Status{State: tes.Complete, Released: true})
	assert.NoError(t, waits.Wait())
}

func TestWaitEndsWithItsContextAndLeavesTheTaskRunning(t *testing.T) {
	f := parallel(t)
	id := f.submit(hello())
	ctx, cancel := context.WithCancel(t.Context())
	var waits errgroup.Group
	waits.Go(func() error { _, err := f.Wait(ctx, id); return err })
	f.awaitPolls()
	cancel()

	assert.ErrorIs(t, waits.Wait(), context.Canceled)
	assert.Equal(t, tes.Queued, f.get(id).Status.State)
}

// pull returns a function that gives each status of a watch, and false at its end.
func (f *fixture) pull(id api.TaskID) func() (api.Status, bool) {
	next, stop := iter.Pull2(f.Watch(f.t.Context(), id))
	f.t.Cleanup(stop)
	return func() (api.Status, bool) {
		for {
			status, err, ok := next()
			require.NoError(f.t, err)
			// A busy machine can make any query late.
			if status.Waiting != waitingForWorker {
				return status, ok
			}
		}
	}
}

func TestWatchYieldsEachChangeUntilTheTaskIsReleased(t *testing.T) {
	f := parallel(t)
	id := f.submit(hello())
	next := f.pull(id)
	for _, want := range []api.Status{
		{State: tes.Initializing, Waiting: "a node"},
		{State: tes.Initializing, Waiting: "the image"},
		{State: tes.Complete},
		{State: tes.Complete, Released: true},
	} {
		f.set(id, want)
		got, _ := next()
		assert.Equal(t, want, got)
	}
	_, more := next()
	assert.False(t, more)
}

func TestWatchOfATerminatedTaskEndsAndKeepsWhatItSaw(t *testing.T) {
	f := parallel(t)
	id := f.submit(hello())
	seen := api.Status{State: tes.Running, Executors: []api.ExecutorResult{{}}, Log: []api.LogEntry{{Sequence: 1, Message: "started"}}}
	f.set(id, seen)
	next := f.pull(id)
	next()
	f.terminate(id)

	last, _ := next()
	assert.Equal(t, tes.SystemError, last.State)
	assert.Equal(t, seen.Executors, last.Executors)
	require.Len(t, last.Log, 2)
	assert.Greater(t, last.Log[1].Sequence, last.Log[0].Sequence)
	_, more := next()
	assert.False(t, more)
}

func TestWatchAsksNoWorkerWhileNothingHappens(t *testing.T) {
	f := parallel(t)
	id := f.submit(hello())
	f.set(id, api.Status{State: tes.Running})
	p := poller{source: f.Client, id: id, onlyChanges: true}
	standin.Eventually(t, func(c *assert.CollectT) {
		_, skipped, err := p.turn(t.Context())
		require.NoError(c, err)
		require.True(c, skipped)
	})
}

func TestProgressDoesNotGoBackwardsWhileWorkersRestart(t *testing.T) {
	last := api.Status{State: tes.Running, Executors: []api.ExecutorResult{{}}}
	got := carryOver(last, Record{Partial: true, Status: api.Status{State: tes.Running, Waiting: waitingForWorker}})
	assert.Equal(t, last.Executors, got.Executors)
	assert.Equal(t, waitingForWorker, got.Waiting)
}
