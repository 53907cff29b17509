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
		return temporal.NewApplicationErrorWithOptions(wait.Message, api.ErrorWaiting, temporal.ApplicationErrorOptions{
			NonRetryable: true, Category: temporal.ApplicationErrorCategoryBenign, Details: []any{wait},
		})
	}
	_, permanent := errors.AsType[*api.PermanentError](err)
	_, faulty := errors.AsType[fault.List](err)
	if permanent || faulty {
		return temporal.NewNonRetryableApplicationError(err.Error(), api.ErrorPermanent, nil)
	}
	return err
}
