package lab

import (
	"context"

	"github.com/stowage-dev/stowage/tests/lab/storagehost"
)

// StorageHost returns the virtual machine that `make lab-up STORAGE=1` adds.
// When there is none, the error is storagehost.ErrAbsent.
func (e *Env) StorageHost(ctx context.Context) (*storagehost.Host, error) {
	return storagehost.Attach(ctx)
}
