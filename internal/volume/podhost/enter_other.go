//go:build !linux

package podhost

import "errors"

// Enter fails: only Linux has mount namespaces.
func Enter() error { return errors.New("--enter-host works only on Linux") }
