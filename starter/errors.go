package starter

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"go.temporal.io/api/serviceerror"

	"github.com/stowage-dev/stowage/api"
)

// The errors that callers act on. Test for them with [errors.Is].
var (
	// ErrNotFound means that no task has the ID, or that its record has
	// expired both in Temporal and in the archive.
	ErrNotFound = errors.New("no such task")
	// ErrKeyReused means that an idempotency key already names another task.
	ErrKeyReused = errors.New("the idempotency key was already used for a different task")
	// ErrNotReleased means that a task's workflow was stopped before it had
	// released the task's storage.
	ErrNotReleased = errors.New("the workflow closed before it released the task's storage, which the next sweep collects")
	// ErrUnavailable means that the same call may succeed later: Temporal or the archive is
	// down or overloaded, or no Stowage worker has set up the namespace yet.
	ErrUnavailable = errors.New("the service is unavailable")
)

// classify turns an error of Temporal's into one of this package's, where one fits.
func classify(ctx context.Context, err error) error {
	switch {
	case err == nil, errors.Is(err, ErrUnavailable):
		return err
	case ctx.Err() != nil:
		// gRPC's account of an ended context does not match the context's own errors.
		return ctx.Err()
	case is[*serviceerror.NotFound](err):
		return ErrNotFound
	case is[*serviceerror.Unavailable](err), is[*serviceerror.ResourceExhausted](err),
		is[*serviceerror.DeadlineExceeded](err), errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	case is[*serviceerror.InvalidArgument](err) && strings.Contains(err.Error(), "search attribute"):
		return fmt.Errorf("%w: start Stowage's workers, which register its search attributes: %w", ErrUnavailable, err)
	default:
		return err
	}
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func taskError(id api.TaskID, err error) error {
	return fmt.Errorf("task %q: %w", id, err)
}

func interrupted(err error) bool {
	return errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}
