package workflows

import (
	"errors"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
)

// pace spaces out the tries of a wait. The pause grows with the time waited,
// so a short wait ends promptly and a long one adds little to the history.
type pace struct {
	least, most time.Duration
	// share is the part of the time waited that the next pause takes.
	share time.Duration
}

var (
	// unwatched suits a wait that only trying again can end.
	unwatched = pace{least: time.Second, most: 15 * time.Minute, share: 8}
	// watched suits a wait whose end an informer will signal.
	watched = pace{least: time.Minute, most: time.Hour, share: 1}
	// transferring suits a running transfer, which says only in its log that it waits for a host.
	transferring = pace{least: 4 * time.Second, most: 2 * time.Minute, share: 4}
	// queued suits a Pod that waits for a node, as thousands may at once.
	queued = pace{least: 15 * time.Minute, most: time.Hour, share: 1}
	// expectant suits a Pod that should be about to start. A Pod that nothing
	// acts on makes no news, and must still be explained within seconds.
	expectant = pace{least: 4 * time.Second, most: time.Hour, share: 1}
)

// undoOverdue is longer than an undo waits for anything that ends by itself.
const undoOverdue = 10 * time.Minute

// waiter makes sure that no wait is silent or endless.
type waiter struct {
	journal   *journal
	deadlines map[api.Cause]time.Duration
	// undo marks work that must not give up. Its waits are counted, since nobody may be watching.
	undo bool

	began time.Time
	since map[api.Cause]time.Time
}

// hold records a wait and pauses, until a wake signal at the latest. wait may
// be nil. It fails when the wait has outlasted its cause's deadline.
func (w *waiter) hold(ctx workflow.Context, wait *api.Wait, p pace) error {
	now := workflow.Now(ctx)
	if w.since == nil {
		w.began, w.since = now, map[api.Cause]time.Time{}
	}
	pause := min(max(now.Sub(w.began)/p.share, p.least), p.most<<crowding(ctx))
	if wait == nil {
		w.journal.waitFor(ctx, "")
		return sleep(ctx, pause)
	}
	w.journal.waitFor(ctx, wait.Message)
	if w.undo && now.Sub(w.began) >= undoOverdue {
		workflow.GetMetricsHandler(ctx).Counter(MetricUndoOverdue).Inc(1)
	}
	if _, known := w.since[wait.Cause]; !known {
		w.since[wait.Cause] = now
	}
	if limit, limited := w.deadlines[wait.Cause]; limited {
		left := w.since[wait.Cause].Add(limit).Sub(now)
		if left <= 0 {
			return api.Permanentf("gave up after %s: %s", limit, wait.Message)
		}
		pause = min(pause, left)
	}
	return sleep(ctx, pause)
}

// crowding is how often the longest pause has doubled: once for each twelfth of
// Temporal's limits, 51,200 events and 50 MiB, that the history has taken. A
// wait so lasts thousands of times as long before it fills its history, and no
// workflow has to hand its undos over to a new run.
func crowding(ctx workflow.Context) int {
	const events, bytes, most = 4 << 10, 4 << 20, 12
	info := workflow.GetInfo(ctx)
	return min(max(info.GetCurrentHistoryLength()/events, info.GetCurrentHistorySize()/bytes), most)
}

// done ends the current wait.
func (w *waiter) done(ctx workflow.Context) {
	w.since = nil
	w.journal.waitFor(ctx, "")
}

// sleep returns after pause, on a wake signal, or on cancellation.
func sleep(ctx workflow.Context, pause time.Duration) error {
	wakes := workflow.GetSignalChannel(ctx, api.SignalWake)
	// A timer that is left to fire costs the history four more events.
	timed, stopTimer := workflow.WithCancel(ctx)
	defer stopTimer()
	_, err := workflow.AwaitWithOptions(timed,
		workflow.AwaitOptions{Timeout: pause, TimerOptions: workflow.TimerOptions{Summary: "wait for news"}},
		func() bool { return wakes.Len() > 0 })
	if err == nil {
		err = ctx.Err()
	}
	forgetWakes(ctx)
	return err
}

// forgetWakes drops the hints that the next look at the cluster will answer.
func forgetWakes(ctx workflow.Context) {
	wakes := workflow.GetSignalChannel(ctx, api.SignalWake)
	for wakes.Len() > 0 {
		wakes.ReceiveAsync(nil)
	}
}

// insist calls try until it succeeds, is canceled or fails for good, and says
// meanwhile what it waits for.
func (w *waiter) insist(ctx workflow.Context, try func() error) error {
	for waited := false; ; waited = true {
		err := try()
		if err != nil && ctx.Err() != nil {
			return ctx.Err()
		}
		wait := waitOf(err)
		if wait == nil {
			if waited {
				w.done(ctx)
			}
			return plain(err)
		}
		if w.undo {
			workflow.GetMetricsHandler(ctx).Counter(MetricUndoFailures).Inc(1)
		}
		if err := w.hold(ctx, wait, unwatched); err != nil {
			return err
		}
	}
}

// waitOf returns the wait that an error stands for, or nil for success and for
// a permanent error. A transient error that outlasts its retries is a wait too.
func waitOf(err error) *api.Wait {
	if wait, ok := errors.AsType[*api.Wait](err); ok {
		return wait
	}
	if err == nil || permanent(err) {
		return nil
	}
	if failed, ok := errors.AsType[*temporal.ApplicationError](err); ok && failed.Type() == api.ErrorWaiting {
		var wait api.Wait
		if failed.Details(&wait) == nil {
			return &wait
		}
	}
	if unattended(err) {
		return api.Waitf(api.CauseOther, "no worker has taken the step; check that the pools are running")
	}
	return api.Waitf(api.CauseOther, "%v", plain(err))
}

func permanent(err error) bool {
	failed, ok := errors.AsType[*temporal.ApplicationError](err)
	_, own := errors.AsType[*api.PermanentError](err)
	return own || ok && failed.Type() == api.ErrorPermanent
}

// plain strips what Temporal wraps around an activity's message.
func plain(err error) error {
	failed, ok := errors.AsType[*temporal.ApplicationError](err)
	switch {
	case !ok:
		return err
	case failed.Type() == api.ErrorPermanent:
		return &api.PermanentError{Message: failed.Message()}
	}
	return errors.New(failed.Message())
}
