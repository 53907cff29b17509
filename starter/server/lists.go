package server

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/stowage-dev/stowage/starter"
)

// listLifetime is short, because it adds to the time before a new task is listed.
const listLifetime = 500 * time.Millisecond

type listFunc func(context.Context, starter.ListRequest) (starter.Page, error)

// sharedLists gives identical lists one call to Temporal's index, if they
// overlap or follow closely. The client's rate limit bounds how many results it
// holds. A page is shared, so its readers must not change it.
type sharedLists struct {
	list    listFunc
	timeout time.Duration

	mu    sync.Mutex
	calls map[string]*listCall
}

type listCall struct {
	done chan struct{}
	page starter.Page
	err  error
}

func newSharedLists(list listFunc, timeout time.Duration) *sharedLists {
	return &sharedLists{list: list, timeout: timeout, calls: map[string]*listCall{}}
}

func (s *sharedLists) get(ctx context.Context, request starter.ListRequest) (starter.Page, error) {
	// Go syntax quotes each string and sorts each map. The owner is part of it.
	key := fmt.Sprintf("%#v", request)
	s.mu.Lock()
	call, shared := s.calls[key]
	if !shared {
		call = &listCall{done: make(chan struct{})}
		s.calls[key] = call
		// The first caller may leave while others still wait.
		go s.run(context.WithoutCancel(ctx), key, call, request)
	}
	s.mu.Unlock()

	select {
	case <-call.done:
		return call.page, call.err
	case <-ctx.Done():
		return starter.Page{}, ctx.Err()
	}
}

func (s *sharedLists) run(ctx context.Context, key string, call *listCall, request starter.ListRequest) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	defer close(call.done)
	forget := func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.calls, key)
	}
	if call.page, call.err = s.list(ctx, request); call.err != nil {
		forget()
		return
	}
	time.AfterFunc(listLifetime, forget)
}
