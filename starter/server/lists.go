package server

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/stowage-dev/stowage/starter"
)

// listLifetime is short, because it adds to the time before a new task is listed.
const listLifetime = 500 * time.Millisecond

type listFunc func(context.Context, starter.ListRequest) (starter.Page, error)

// shareLists gives identical lists one call to Temporal's index, if they
// overlap or follow closely. The client's rate limit bounds how many results it
// holds. A page is shared, so its readers must not change it.
func shareLists(list listFunc, timeout time.Duration) listFunc {
	var calls singleflight.Group
	recent := cache.NewExpiring()
	return func(ctx context.Context, request starter.ListRequest) (starter.Page, error) {
		// Go syntax quotes each string and sorts each map. The owner is part of it.
		key := fmt.Sprintf("%#v", request)
		answer := calls.DoChan(key, func() (any, error) {
			if page, found := recent.Get(key); found {
				return page, nil
			}
			// The first caller may leave while others still wait.
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
			defer cancel()
			page, err := list(ctx, request)
			if err == nil {
				recent.Set(key, page, listLifetime)
			}
			return page, err
		})
		select {
		case result := <-answer:
			return result.Val.(starter.Page), result.Err
		case <-ctx.Done():
			return starter.Page{}, ctx.Err()
		}
	}
}
