package durable

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/clip"
	"github.com/stowage-dev/stowage/workflows/metric"
)

// Pace spaces out the tries of a wait. The pause grows with the time waited,
// so a short wait ends promptly and a long one adds little to the history.
type Pace struct {
	least, most time.Duration
	// share is the part of the time waited that the next pause takes.
	share time.Duration
}

var (
	// Unwatched suits a wait that only trying again can end.
	Unwatched = Pace{least: time.Second, most: 15 * time.Minute, share: 8}
	// Watched suits a wait whose end an informer will signal.
	Watched = Pace{least: time.Minute, most: time.Hour, share: 1}
	// Attended is Unwatched for a wait whose end must be noticed soon, however long it has lasted.
	Attended = Pace{least: time.Second, most: time.Minute, share: 8}
	// Transferring suits a running transfer, which says only in its log that it waits for a host.
	Transferring = Pace{least: 4 * time.Second, most: 2 * time.Minute, share: 4}
	// Queued suits a Pod that waits for a node, as thousands may at once. Each step of its start sends a wake, so all of those must be lost for the timer to matter.
	Queued = Pace{least: time.Hour, most: time.Hour, share: 1}
	// Expectant suits a Pod that should be about to start. A Pod that nothing
	// acts on makes no news, and must still be explained within seconds.
	Expectant = Pace{least: 4 * time.Second, most: time.Hour, share: 1}
)

// undoOverdue is longer than an undo waits for anything that ends by itself.
const undoOverdue = 10 * time.Minute

// Waiter makes sure that no wait is silent or endless.
type Waiter struct {
	Journal   *Journal
	Deadlines map[api.Cause]time.Duration
	// Undoing marks work that must not give up. Its waits are counted, since nobody may be watching.
	Undoing bool
	// Pace is that of Retry, if not Unwatched.
	Pace Pace

	began time.Time
	since map[api.Cause]time.Time
}

// Pause records a wait and pauses, until a wake signal at the latest. It fails when the wait has outlasted its cause's deadline.
func (w *Waiter) Pause(ctx workflow.Context, wait *api.Wait, p Pace) error {
	return w.PauseFor(ctx, "the next try", wait, p)
}

// PauseFor is Pause where nothing need be wrong. With no wait, its timer is named after what is awaited.
func (w *Waiter) PauseFor(ctx workflow.Context, awaited string, wait *api.Wait, p Pace) error {
	now := workflow.Now(ctx)
	if w.since == nil {
		w.began, w.since = now, map[api.Cause]time.Time{}
	}
	pause := min(max(now.Sub(w.began)/p.share, p.least), p.most<<backoffDoublings(ctx))
	if wait == nil {
		w.Journal.ShowWait(ctx, "")
		return w.sleep(ctx, pause, "wait for "+awaited)
	}
	w.Journal.ShowWait(ctx, wait.Message)
	if w.Undoing && now.Sub(w.began) >= undoOverdue {
		workflow.GetMetricsHandler(ctx).Counter(metric.UndoOverdue).Inc(1)
	}
	if _, known := w.since[wait.Cause]; !known {
		w.since[wait.Cause] = now
	}
	if limit, limited := w.Deadlines[wait.Cause]; limited {
		left := w.since[wait.Cause].Add(limit).Sub(now)
		if left <= 0 {
			return api.Permanentf("gave up after %s: %s", limit, wait.Message)
		}
		pause = min(pause, left)
	}
	return w.sleep(ctx, pause, "wait: "+wait.Message)
}

// backoffDoublings is how often the longest pause has doubled: once for each twelfth of
// Temporal's limits, 51,200 events and 50 MiB, that the history has taken. A
// wait so lasts thousands of times as long before it fills its history, and no
// workflow has to hand its undos over to a new run.
func backoffDoublings(ctx workflow.Context) int {
	const events, bytes, most = 4 << 10, 4 << 20, 12
	info := workflow.GetInfo(ctx)
	return min(max(info.GetCurrentHistoryLength()/events, info.GetCurrentHistorySize()/bytes), most)
}

// Done ends the current wait.
func (w *Waiter) Done(ctx workflow.Context) {
	w.since = nil
	w.Journal.ShowWait(ctx, "")
}

// sleep returns after pause, on a wake signal, or on cancellation.
func (w *Waiter) sleep(ctx workflow.Context, pause time.Duration, name string) error {
	w.Journal.Save(ctx)
	wakes := workflow.GetSignalChannel(ctx, api.SignalWake)
	// A timer that is left to fire costs the history four more events.
	timed, stopTimer := workflow.WithCancel(ctx)
	defer stopTimer()
	_, err := workflow.AwaitWithOptions(timed,
		workflow.AwaitOptions{Timeout: pause, TimerOptions: workflow.TimerOptions{Summary: summary(name)}},
		func() bool { return wakes.Len() > 0 })
	if err == nil {
		err = ctx.Err()
	}
	DropWakes(ctx)
	return err
}

// Sleep is workflow.Sleep with a name in the web UI.
func Sleep(ctx workflow.Context, pause time.Duration, name string) error {
	return workflow.NewTimerWithOptions(ctx, pause, workflow.TimerOptions{Summary: name}).Get(ctx, nil)
}

// summary makes one short line of a message, which may hold users' text, in which the web UI finds no Markdown or HTML.
func summary(message string) string {
	const maxBytes = 200
	inert := strings.NewReplacer("[", "(", "]", ")", "<", "(", ">", ")", "`", "'", "*", "", "\\", "", "://", ": //")
	return clip.To(inert.Replace(strings.Join(strings.Fields(message), " ")), maxBytes)
}

// DropWakes drops the hints that the next look at the cluster will answer.
func DropWakes(ctx workflow.Context) {
	wakes := workflow.GetSignalChannel(ctx, api.SignalWake)
	for wakes.Len() > 0 {
		wakes.ReceiveAsync(nil)
	}
}

// Retry calls try until it succeeds, is canceled or fails for good, and says
// meanwhile what it waits for.
func (w *Waiter) Retry(ctx workflow.Context, try func() error) error {
	for waited := false; ; waited = true {
		w.Journal.Save(ctx)
		err := try()
		if err != nil && ctx.Err() != nil {
			return ctx.Err()
		}
		wait := WaitOf(err)
		if wait == nil {
			if waited {
				w.Done(ctx)
			}
			return Unwrap(err)
		}
		if w.Undoing {
			workflow.GetMetricsHandler(ctx).Counter(metric.UndoFailures).Inc(1)
		}
		if err := w.Pause(ctx, wait, cmp.Or(w.Pace, Unwatched)); err != nil {
			return err
		}
	}
}

// WaitOf returns the wait that an error stands for, or nil for success and for
// a permanent error. A transient error that outlasts its retries is a wait too.
func WaitOf(err error) *api.Wait {
	if wait, ok := errors.AsType[*api.Wait](err); ok {
		return wait
	}
	if err == nil || IsPermanent(err) {
		return nil
	}
	if failed, ok := errors.AsType[*temporal.ApplicationError](err); ok && failed.Type() == api.ErrorWaiting {
		var wait api.Wait
		if failed.Details(&wait) == nil {
			return &wait
		}
	}
	if NotTaken(err) {
		return api.Waitf(api.CauseOther, "no worker has taken the step; check that the pools are running")
	}
	return api.Waitf(api.CauseOther, "%v", Unwrap(err))
}

// IsPermanent reports whether an error says what a person must change, so that no retry can help.
func IsPermanent(err error) bool {
	failed, ok := errors.AsType[*temporal.ApplicationError](err)
	_, own := errors.AsType[*api.PermanentError](err)
	return own || ok && failed.Type() == api.ErrorPermanent
}

// Unwrap strips what Temporal wraps around an activity's message.
func Unwrap(err error) error {
	failed, ok := errors.AsType[*temporal.ApplicationError](err)
	switch {
	case !ok:
		return err
	case failed.Type() == api.ErrorPermanent:
		return &api.PermanentError{Reason: api.ReasonOf(err), Message: failed.Message()}
	}
	return errors.New(failed.Message())
}

// RetryForever repeats an undo until it succeeds. For an undo, even a permanent
// error is only something to wait for. ctx must be disconnected.
func RetryForever(ctx workflow.Context, j *Journal, try func() error) {
	w := Waiter{Journal: j, Undoing: true}
	// With no deadline, no cancellation and no permanent error, Retry cannot fail.
	_ = w.Retry(ctx, func() error {
		err := try()
		if IsPermanent(err) {
			return api.Waitf(api.CauseOther, "%v", Unwrap(err))
		}
		return err
	})
}

// Prefix says which step a permanent error belongs to.
func Prefix(name string, err error) error {
	if IsPermanent(err) {
		return &api.PermanentError{Reason: api.ReasonOf(err), Message: name + ": " + err.Error()}
	}
	return err
}
