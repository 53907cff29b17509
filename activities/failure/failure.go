// Package failure gives an activity's error the form that tells its workflow
// what to do next. Only the outermost error decides whether Temporal retries,
// so each activity passes its error through Classify last.
package failure

import (
	"errors"

	"go.temporal.io/sdk/temporal"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/fault"
)

// Classify returns err as permanent, as waiting, or unchanged and so transient.
func Classify(err error) error {
	if wait, ok := errors.AsType[*api.Wait](err); ok {
		return Waiting(wait, false)
	}
	_, permanent := errors.AsType[*api.PermanentError](err)
	_, faulty := errors.AsType[fault.List](err)
	if permanent || faulty {
		return temporal.NewNonRetryableApplicationError(err.Error(), api.ErrorPermanent, api.ReasonOf(err).Err())
	}
	return err
}

// Waiting returns the error for a wait. With retry set, Temporal tries the
// activity again by itself, and the workflow hears only when it gives up.
func Waiting(wait *api.Wait, retry bool) error {
	return temporal.NewApplicationErrorWithOptions(wait.Message, api.ErrorWaiting, temporal.ApplicationErrorOptions{
		NonRetryable: !retry, Category: temporal.ApplicationErrorCategoryBenign, Details: []any{wait},
	})
}

// Result is Classify for an activity that returns a value.
func Result[T any](result T, err error) (T, error) { return result, Classify(err) }
