package jobs

import (
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stowage-dev/stowage/api"
)

func isWait(err error) bool {
	_, waiting := errors.AsType[*api.Wait](err)
	return waiting
}

func ignoreNotFound(err error) error { return client.IgnoreNotFound(err) }

func isPermanent(err error) bool {
	_, permanent := errors.AsType[*api.PermanentError](err)
	return permanent
}
