// Package export serves a storage host's volumes to the network: filesystems
// through the kernel's NFS server, and block devices through its NVMe-TCP target.
//
// Each call states the whole of one export and makes the host match it, so it
// may be repeated, killed, or run beside any other. Whatever a client remembers
// about an export is derived from the export's ID. It is therefore the same
// after a reboot or a reinstall, and mounts carry on.
package export

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/google/uuid"
)

// Errors that trying again cannot cure. Find them with errors.Is.
var (
	// ErrInvalid reports a request that could never be met.
	ErrInvalid = errors.New("invalid export")
	// ErrConflict reports a clash with an export that is not this one.
	ErrConflict = errors.New("conflicts with another export")
)

// ErrNotReady reports a volume or a kernel service that is not there yet.
var ErrNotReady = errors.New("not ready to export")

// Permanent reports whether err will recur until the request or the host is changed.
func Permanent(err error) bool {
	return errors.Is(err, ErrInvalid) || errors.Is(err, ErrConflict)
}

// An ID or an owner becomes part of a file name and of an NQN, which has room
// for 223 bytes.
var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,94}$`)

func validateName(what, name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("%w: the %s %q must be 1 to 95 letters, digits, '_', '.' or '-', and start with a letter or digit",
			ErrInvalid, what, name)
	}
	return nil
}

// derive returns a UUID that depends only on its arguments. Changing how would
// break every mount at its server's next reboot.
func derive(purpose, name string) uuid.UUID {
	return uuid.NewSHA1(uuid.NameSpaceDNS, []byte(name+"."+purpose+".stowage.dev"))
}

// NQNPrefix starts each NQN of Stowage's.
const NQNPrefix = "nqn.2026-01.dev.stowage:"
