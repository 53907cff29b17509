package transfer

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"time"
)

// maxDamaged is the number of tries for data that arrives damaged. Waiting
// does not mend a file that is wrong at its source.
const maxDamaged = 4

// errProgress marks a failed try that still got further than the one before,
// and so starts the retry window again.
var errProgress = errors.New("the transfer broke off")

func brokeOff(err error, gotFurther bool) error {
	if gotFurther {
		return fmt.Errorf("%w: %w", errProgress, withoutURL(err))
	}
	return err
}

// retry makes a request, and repeats it while it fails in a way that may pass,
// until its own retry window or that of the host has run out. It
// waits its turn when the host takes only a few at a time.
func (h *host) retry(ctx context.Context, try func(context.Context) error) error {
	r := &request{host: h}
	defer r.setWaiting(nil)
	var deadline time.Time
	pause, damaged := h.firstPause, 0
	for {
		queued := time.Now()
		if err := r.begin(ctx); err != nil {
			return err
		}
		inQueue := time.Since(queued)
		err := r.attempt(ctx, try)
		kind := classify(err)
		if ctx.Err() != nil {
			kind = final
		}
		hostDeadline := r.end(err, kind)
		if kind == damage {
			damaged++
		}
		switch {
		case kind == final:
			return err
		case damaged == maxDamaged:
			return fmt.Errorf("%w (tried %d times)", err, damaged)
		case deadline.IsZero() || errors.Is(err, errProgress):
			deadline, pause = time.Now().Add(h.window), h.firstPause
		default:
			// Waiting for its turn is no failure of this request.
			deadline = deadline.Add(inQueue)
		}
		left := min(time.Until(deadline), time.Until(hostDeadline))
		if left <= 0 {
			return h.giveUp(err)
		}
		r.setWaiting(err)
		if stop := sleep(ctx, min(left, retryAfter(err)+pause*3/4+rand.N(pause/2))); stop != nil {
			return fmt.Errorf("%w while waiting for %s: %s", stop, h.name, brief(err))
		}
		pause = min(2*pause, h.maxPause)
	}
}

// attempt makes one try, which watchedTransport can end and report on.
func (r *request) attempt(ctx context.Context, try func(context.Context) error) error {
	trying, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	err := try(context.WithValue(trying, watchKey{}, watch{request: r, fail: fail}))
	if err != nil && ctx.Err() == nil && trying.Err() != nil && !errors.Is(err, errProgress) {
		err = context.Cause(trying)
	}
	return withoutURL(err)
}

type watchKey struct{}

type watch struct {
	request *request
	fail    context.CancelCauseFunc
}

// watchedTransport ends a try at its first failure. The S3 library would
// otherwise drop Retry-After, and ask again without regard to it.
type watchedTransport struct{ *http.Transport }

func (t watchedTransport) RoundTrip(sent *http.Request) (*http.Response, error) {
	response, err := t.Transport.RoundTrip(sent)
	if err == nil && classifyStatus(response.StatusCode) != final {
		_ = response.Body.Close() // The status says all that is needed.
		response, err = nil, newStatusError(response)
	}
	switch w, watched := sent.Context().Value(watchKey{}).(watch); {
	case !watched:
	case err != nil:
		w.fail(err)
	case sent.Method == http.MethodGet && response.StatusCode < http.StatusMultipleChoices:
		w.request.setWaiting(nil) // The body may take hours, and that is no wait.
	}
	return response, err
}

func retryAfter(err error) time.Duration {
	status, _ := errors.AsType[StatusError](err)
	return status.retryAfter
}

// withoutURL drops the URL that net/http quotes, query and all.
func withoutURL(err error) error {
	if request, ok := errors.AsType[*url.Error](err); ok {
		return request.Err
	}
	return err
}

func sleep(ctx context.Context, pause time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(pause):
		return nil
	}
}
