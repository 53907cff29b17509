package server

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/sync/singleflight"

	"github.com/stowage-dev/stowage/starter"
)

const (
	// listLifetime is short, because it adds to the time before a change is listed.
	listLifetime = 500 * time.Millisecond
	// A page up to staleLifetime old stands in for one that Temporal has not given within slowList.
	staleLifetime = 2 * time.Minute
	slowList      = time.Second

	listCacheBytes = 16 << 20
	// summaryOverhead is about what a summary takes beyond its text.
	summaryOverhead = 256
)

type listFunc func(context.Context, starter.ListRequest) (starter.Page, error)

type fetchedPage struct {
	starter.Page
	at time.Time
}

// shareLists gives identical lists one call to Temporal's index, if they overlap or follow
// closely, and keeps them answered while it is overloaded. A page is shared, so its readers must not change it.
func shareLists(list listFunc, timeout time.Duration) listFunc {
	var calls singleflight.Group
	pages := otter.Must(&otter.Options[string, fetchedPage]{MaximumWeight: listCacheBytes, Weigher: weighPage})
	return func(ctx context.Context, request starter.ListRequest) (starter.Page, error) {
		// Go syntax quotes each string and sorts each map. The owner is part of it.
		key := fmt.Sprintf("%#v", request)
		last, _ := pages.GetIfPresent(key)
		answer := calls.DoChan(key, func() (any, error) {
			if recent, _ := pages.GetIfPresent(key); time.Since(recent.at) < listLifetime {
				return recent.Page, nil
			}
			// The first caller may leave while others still wait.
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
			defer cancel()
			page, err := list(ctx, request)
			if err == nil {
				pages.Set(key, fetchedPage{page, time.Now()})
			}
			return page, err
		})
		var slow <-chan time.Time
		if time.Since(last.at) < staleLifetime {
			slow = time.After(slowList)
		}
		select {
		case result := <-answer:
			if slow == nil || !errors.Is(result.Err, starter.ErrUnavailable) {
				return result.Val.(starter.Page), result.Err
			}
		case <-slow:
		case <-ctx.Done():
			return starter.Page{}, ctx.Err()
		}
		return last.Page, nil
	}
}

func weighPage(key string, page fetchedPage) uint32 {
	bytes := len(key) + len(page.NextPageToken) + summaryOverhead
	for _, task := range page.Tasks {
		bytes += weigh(task) + summaryOverhead // A page also holds each task as a candidate.
	}
	return uint32(bytes)
}

func weigh(task starter.Summary) int {
	bytes := len(task.Name) + len(task.Owner) + summaryOverhead
	for name, value := range task.Tags {
		bytes += len(name) + len(value) + summaryOverhead/4
	}
	return bytes
}
