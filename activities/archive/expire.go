package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/api/serviceerror"
	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/internal/task/archive"
)

// expire deletes all that the archive has of the tasks that ended before a time.
func (a *Activities) expire(ctx context.Context, store archive.Archive, limit time.Time) (stopped error) {
	ctx, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	var failed failures
	var group errgroup.Group
	group.SetLimit(concurrentTasks)
	for key, err := range store.EndedBefore(ctx, limit) {
		if stopped = cmp.Or(err, ctx.Err()); stopped != nil {
			break
		}
		group.Go(func() error {
			reused, err := a.reused(ctx, store, key)
			if err == nil {
				err = store.Delete(ctx, key, reused)
			}
			failed.add(key.Closed, err)
			return nil
		})
	}
	_ = group.Wait()
	return cmp.Or(failed.err(), stopped)
}

// reused reports whether a later task has the same ID, and so the same directory of logs.
func (a *Activities) reused(ctx context.Context, store archive.Archive, key archive.Key) (bool, error) {
	described, err := a.Temporal.DescribeWorkflowExecution(ctx, string(key.ID), "")
	if err == nil {
		return described.GetWorkflowExecutionInfo().GetExecution().GetRunId() != key.RunID, nil
	} else if _, missing := errors.AsType[*serviceerror.NotFound](err); !missing {
		return false, fmt.Errorf("describe the workflow of task %s: %w", key.ID, err)
	}
	keys, err := store.KeysOfTask(ctx, key.ID)
	return slices.ContainsFunc(keys, func(other archive.Key) bool { return other.Closed.After(key.Closed) }), err
}
