package server

import (
	"context"
	"io"
	"math"
	"net/http"
	"sync"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
	"k8s.io/utils/lru"

	"github.com/stowage-dev/stowage/api/tes"
)

const (
	// The bodies in memory at once may be as large as this many of the largest.
	// One user gets half of that, so that stalled requests leave room for others'.
	bodiesInFlight = 8
	// maxInFlight bounds that, as long as it leaves room for two.
	maxInFlight = 64 << 20
	// burstSeconds is for how long a user may save up their rate.
	burstSeconds = 2
	// rememberedUsers bounds the limits that are kept. A user who is forgotten starts afresh.
	rememberedUsers = 4096
	// A run is read whole, so few are at once, and one user may have only so many waiting their turn.
	concurrentRuns, runsPerUser = 2, 4
)

// limits keeps one user from taking all of a replica's time or memory.
type limits struct {
	rate     rate.Limit
	maxBytes int64
	bytes    *semaphore.Weighted
	// parsing admits one body at a time, since parsing one can take a hundred times its size.
	parsing *semaphore.Weighted
	// replies counts the archived inputs that are on their way to clients.
	replies *semaphore.Weighted
	runs    *semaphore.Weighted

	mu    sync.Mutex
	users *lru.Cache
}

type userLimits struct {
	requests, pages *rate.Limiter
	bytes, runs     *semaphore.Weighted
}

func newLimits(options Options) *limits {
	maxBytes := min(bodiesInFlight*options.MaxBodyBytes, max(maxInFlight, 2*options.MaxBodyBytes))
	return &limits{
		rate: rate.Limit(options.RequestsPerSecond), maxBytes: maxBytes, bytes: semaphore.NewWeighted(maxBytes),
		parsing: semaphore.NewWeighted(1), replies: semaphore.NewWeighted(tes.MaxLargeTaskBytes), users: lru.New(rememberedUsers),
		runs: semaphore.NewWeighted(concurrentRuns),
	}
}

func (l *limits) of(name string) userLimits {
	l.mu.Lock()
	defer l.mu.Unlock()
	known, _ := l.users.Get(name)
	user, found := known.(userLimits)
	if !found {
		burst := int(math.Ceil(burstSeconds * float64(l.rate)))
		user = userLimits{rate.NewLimiter(l.rate, burst), rate.NewLimiter(l.rate, burst), semaphore.NewWeighted(l.maxBytes / 2), semaphore.NewWeighted(runsPerUser)}
		l.users.Add(name, user)
	}
	return user
}

// admit counts a request against its user's rate, and has its body count as it is read, until release.
func (l *limits) admit(r *http.Request, who caller) (release func(), _ error) {
	user := l.of(who.name)
	if !user.requests.Allow() {
		return nil, tryLater(http.StatusTooManyRequests, "you have sent more than %g requests a second", l.rate)
	}
	body := &countedBody{ReadCloser: r.Body, user: user.bytes, all: l.bytes}
	r.Body = body
	return func() {
		body.user.Release(body.held)
		body.all.Release(body.held)
	}, nil
}

// admitPage counts a request of the dashboard. Those have a rate of their own, so that
// a user's open pages take nothing from their engine, and a busy engine does not lock them out.
func (l *limits) admitPage(who caller) error {
	if !l.of(who.name).pages.Allow() {
		return tryLater(http.StatusTooManyRequests, "you have asked for more than %g pages a second", l.rate)
	}
	return nil
}

// admitRun waits for a turn to read a run.
func (l *limits) admitRun(ctx context.Context, who caller) (release func(), _ error) {
	waiting := l.of(who.name).runs
	if !waiting.TryAcquire(1) {
		return nil, tryLater(http.StatusTooManyRequests, "you are reading %d runs already", runsPerUser)
	}
	if err := l.runs.Acquire(ctx, 1); err != nil {
		waiting.Release(1)
		return nil, err
	}
	return func() {
		l.runs.Release(1)
		waiting.Release(1)
	}, nil
}

// holdReply waits for room for a large task's inputs, and keeps that until the request's reply has been written.
func (l *limits) holdReply(ctx context.Context, r *http.Request, bytes int64) error {
	bytes = min(bytes, tes.MaxLargeTaskBytes)
	if err := l.replies.Acquire(ctx, bytes); err != nil {
		return err
	}
	context.AfterFunc(r.Context(), func() { l.replies.Release(bytes) })
	return nil
}

// countedBody counts the bytes that have arrived, and not those that were
// announced. A small request is then cheap even if its length is not known.
type countedBody struct {
	io.ReadCloser
	user, all *semaphore.Weighted
	held      int64
}

func (b *countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if !b.user.TryAcquire(int64(n)) {
		return 0, tryLater(http.StatusTooManyRequests, "you are sending too many large tasks at once")
	}
	if !b.all.TryAcquire(int64(n)) {
		b.user.Release(int64(n))
		return 0, tryLater(http.StatusServiceUnavailable, "the server is receiving too many large tasks at once")
	}
	b.held += int64(n)
	return n, err
}
