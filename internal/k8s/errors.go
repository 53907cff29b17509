// Package k8s says what the answers of the API server mean, and keeps caches of its objects.
package k8s

import (
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/stowage-dev/stowage/api"
)

var permanent = []struct {
	reason api.Reason
	is     func(error) bool
}{
	{api.ReasonForbidden, apierrors.IsForbidden},
	{api.ReasonNotFound, apierrors.IsNotFound},
	{api.ReasonInvalid, apierrors.IsInvalid},
	{api.ReasonInvalid, apierrors.IsBadRequest},
	{api.ReasonTooLarge, apierrors.IsRequestEntityTooLargeError},
	{api.ReasonExpired, apierrors.IsResourceExpired},
}

// Classify returns an error of the API server as an api.Wait, as an
// api.PermanentError, or unchanged and so transient.
func Classify(err error) error {
	if apierrors.IsForbidden(err) && OverQuota(err.Error()) {
		return api.Waitf(api.CauseQuota, "%v", err)
	}
	for _, kind := range permanent {
		if kind.is(err) {
			return &api.PermanentError{Reason: kind.reason, Message: err.Error()}
		}
	}
	return err
}

// Failed is Classify, with the action that failed at the start of the message. It returns nil for nil.
func Failed(action string, err error) error {
	if err == nil {
		return nil
	}
	return Classify(fmt.Errorf("%s: %w", action, err))
}

// OverQuota tells a full quota, which empties, from one whose rules a request breaks.
func OverQuota(message string) bool {
	return strings.Contains(message, "exceeded quota") || strings.Contains(message, "status unknown for quota")
}
