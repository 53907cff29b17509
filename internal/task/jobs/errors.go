package jobs

import (
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/stowage-dev/stowage/api"
)

// refused classifies the API server's answer to a request that builds something.
func refused(action string, err error) error {
	switch {
	case err == nil:
		return nil
	case apierrors.IsForbidden(err) && overQuota(err.Error()):
		return api.Waitf(api.CauseQuota, "%s: %v", action, err)
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err), apierrors.IsBadRequest(err),
		apierrors.IsNotFound(err), apierrors.IsRequestEntityTooLargeError(err):
		return api.Permanentf("%s: %v", action, err)
	}
	return fmt.Errorf("%s: %w", action, err)
}

// overQuota tells a full quota, which empties, from one whose rules a request breaks.
func overQuota(message string) bool {
	return strings.Contains(message, "exceeded quota") || strings.Contains(message, "status unknown for quota")
}

func isWait(err error) bool {
	_, waiting := errors.AsType[*api.Wait](err)
	return waiting
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func isPermanent(err error) bool {
	_, permanent := errors.AsType[*api.PermanentError](err)
	return permanent
}
