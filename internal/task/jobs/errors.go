package jobs

import (
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/stowage-dev/stowage/api"
)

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
