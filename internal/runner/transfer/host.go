package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

const (
	// maxGivenUp is the number of requests in a row that are given up before the
	// next ones fail untried. One is too few: its URL alone may be at fault.
	maxGivenUp = 32
	// forgetAfter is for how long a host's last failure counts once nothing asks.
	forgetAfter = time.Minute
	// notableWait is the shortest wait that notes tells of.
	notableWait = 3 * time.Second
)

// hosts is what a client has learnt of the servers that it talks to.
type hosts struct {
	window, firstPause, maxPause time.Duration
	waits                        func(string)

	// mu also guards each host and each request.
	mu      sync.Mutex
	known   []*host
	message string
}

func newHosts(window time.Duration, waits func(string)) *hosts {
	return &hosts{
		window: cmp.Or(window, protocol.DefaultRetryWindow), firstPause: 200 * time.Millisecond, maxPause: 15 * time.Second,
		waits: waits,
	}
}

func (all *hosts) named(name string) *host {
	all.mu.Lock()
	defer all.mu.Unlock()
	i, found := slices.BinarySearchFunc(all.known, name, func(h *host, name string) int { return strings.Compare(h.name, name) })
	if !found {
		all.known = slices.Insert(all.known, i, &host{hosts: all, name: name, freed: make(chan struct{})})
	}
	return all.known[i]
}

// announce must be called under mu, which keeps the messages in order.
func (all *hosts) announce() {
	var parts []string
	for _, h := range all.known {
		if h.waiting > 0 {
			parts = append(parts, fmt.Sprintf("waiting for %s: %s", h.name, h.cause))
		}
	}
	if message := strings.Join(parts, "; "); message != all.message && all.waits != nil {
		all.message = message
		all.waits(message)
	}
}

func (all *hosts) notes() []string {
	all.mu.Lock()
	defer all.mu.Unlock()
	var lines []string
	for _, h := range all.known {
		waited := h.waited
		if h.waiting > 0 {
			waited += time.Since(h.waitingSince)
		}
		if waited > notableWait {
			lines = append(lines, fmt.Sprintf("waited %s for %s: %s", waited.Round(time.Second), h.name, h.cause))
		}
	}
	return lines
}

// host is one server.
type host struct {
	*hosts
	name string

	// active counts the tries under way. A limit of zero is none.
	active, limit int
	// served counts the successes since limit changed.
	served int
	// freed is closed and replaced whenever a try ends.
	freed chan struct{}

	// failingSince is the first failure since the last progress, or zero.
	failingSince, failedAt time.Time
	givenUp                int
	verdict                error

	// waiting counts the requests that have failed and will be tried again.
	waiting      int
	waitingSince time.Time
	waited       time.Duration
	cause        string
}

func (h *host) giveUp(err error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.givenUp++
	h.verdict = fmt.Errorf("%w (gave up on %s after %s)", err, h.name, h.window)
	return h.verdict
}

// request is the tries of one request to a host.
type request struct {
	*host
	counted bool
}

// begin waits until a try may start.
func (r *request) begin(ctx context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.limit > 0 && r.active >= r.limit && ctx.Err() == nil {
		freed := r.freed
		r.mu.Unlock()
		select {
		case <-freed:
		case <-ctx.Done():
		}
		r.mu.Lock()
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case r.waiting == 0 && r.active == 0 && time.Since(r.failedAt) > forgetAfter:
		r.failingSince, r.givenUp = time.Time{}, 0
	case r.givenUp >= maxGivenUp && time.Since(r.failedAt) < forgetAfter:
		return r.verdict
	}
	r.active++
	return nil
}

// end takes the result of a try, and returns when the host's window runs out.
func (r *request) end(err error, kind outcome) time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.active--
	close(r.freed)
	r.freed = make(chan struct{})
	now := time.Now()
	switch {
	case err == nil || errors.Is(err, errProgress):
		r.failingSince, r.givenUp = time.Time{}, 0
		if r.served++; r.limit > 0 && r.served >= 2*r.limit {
			r.limit, r.served = r.limit+1, 0
		}
	case kind == pushback && r.active > 0:
		// The host may be busy with our other requests, so those are all it gets.
		r.limit, r.served = r.active, 0
	case kind == pushback:
		// It refuses even one, so the number of connections is not the cause.
		r.limit = 0
		fallthrough
	case kind == outage:
		r.failingSince, r.failedAt = cmp.Or(r.failingSince, now), now
	}
	return cmp.Or(r.failingSince, now).Add(r.window)
}

// setWaiting says that the request waits because of a failure or, with nil,
// that it does not. A host keeps its first cause for as long as any waits.
func (r *request) setWaiting(cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.counted == (cause != nil) {
		return
	}
	if r.counted = !r.counted; r.counted {
		if r.waiting++; r.waiting == 1 {
			r.waitingSince, r.cause = time.Now(), brief(cause)
		}
	} else if r.waiting--; r.waiting == 0 {
		r.waited += time.Since(r.waitingSince)
	}
	r.announce()
}
