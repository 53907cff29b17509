package jobs

import (
	"errors"

	"github.com/stowage-dev/stowage/api"
)

func isWait(err error) bool {
	_, waiting := errors.AsType[*api.Wait](err)
	return waiting
}

func isPermanent(err error) bool {
	_, permanent := errors.AsType[*api.PermanentError](err)
	return permanent
}
