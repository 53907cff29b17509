package transfer

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/runner/tree"
)

// Untidy reports whether a destination may hold something unfinished, of this
// client or an earlier one. No write may be under way.
func (c *Client) Untidy() bool { return c.journal.untidy() }

// Tidy aborts the uploads in the journal, removes the task's temporary files
// beside and below each file URL, and then removes the journal. Without a
// journal it does nothing. No write may be under way.
func (c *Client) Tidy(ctx context.Context, urls []string) error {
	if !c.journal.exists() {
		return nil
	}
	if err := errors.Join(c.removeTemporaries(ctx, urls), c.abortUploads(ctx)); err != nil {
		return err
	}
	return c.journal.remove()
}

func (c *Client) abortUploads(ctx context.Context) error {
	uploads, err := c.journal.unfinished()
	if err != nil {
		return err
	}
	var group errgroup.Group
	for _, u := range uploads {
		group.Go(func() error {
			if err := c.abort(ctx, u); err != nil {
				return fmt.Errorf("abort the upload to s3://%s/%s: %w", u.Bucket, u.Key, err)
			}
			return nil
		})
	}
	return group.Wait()
}

func (c *Client) abort(ctx context.Context, u upload) error {
	e, err := c.endpoint(tes.Location{Scheme: tes.SchemeS3, Server: u.Server, Host: u.Bucket, Path: u.Key}, protocol.Write)
	if err != nil {
		return err
	}
	store, err := e.store()
	if s3, ok := store.(*s3Store); ok && err == nil {
		return s3.abort(ctx, u)
	}
	return err
}

func (c *Client) removeTemporaries(ctx context.Context, urls []string) error {
	var failures error
	beside := map[string]bool{}
	for _, url := range urls {
		location, err := tes.ParseLocation(url)
		if err != nil || location.Scheme != tes.SchemeFile {
			continue
		}
		place, err := c.local.tree.Locate(location.Path)
		if err != nil {
			if !tree.Unreachable(err) && !errors.Is(err, tree.ErrOutside) {
				failures = errors.Join(failures, err)
			}
			continue
		}
		if dir := place.Parent(); !beside[dir.Path] {
			beside[dir.Path] = true
			failures = errors.Join(failures, dir.RemoveTemporaries(ctx, c.local.task, false))
		}
		failures = errors.Join(failures, place.RemoveTemporaries(ctx, c.local.task, true))
	}
	return failures
}
