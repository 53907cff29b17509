package zfs

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
)

// Errors that trying again cannot cure. Find them with errors.Is.
var (
	// ErrInvalid reports a request that could never be met.
	ErrInvalid = errors.New("invalid request")
	// ErrNotFound reports a dataset that does not exist, or has been deleted.
	ErrNotFound = errors.New("not found")
	// ErrNotOwned reports a pool or dataset that is not provably the caller's.
	ErrNotOwned = errors.New("no proof of ownership")
	// ErrConflict reports a dataset that is the caller's, but not as described.
	ErrConflict = errors.New("exists with another specification")
	// ErrShrink reports a size below what a volume or its source already has.
	ErrShrink = errors.New("a volume cannot shrink")
	// ErrKey reports an encryption key that is missing or wrong.
	ErrKey = errors.New("unusable encryption key")
)

// Errors that may pass.
var (
	// ErrBusy reports a dataset that is still in use, or not yet ready.
	ErrBusy = errors.New("busy")
	// ErrPoolUnavailable reports a pool that is not imported, or takes no writes.
	ErrPoolUnavailable = errors.New("pool unavailable")
	// ErrSuspended is the ErrPoolUnavailable of a pool that has lost its disks.
	// Whatever touches its datasets or their devices hangs until it is cleared.
	ErrSuspended = fmt.Errorf("%w", ErrPoolUnavailable)
	// ErrNoSpace reports a full pool.
	ErrNoSpace = errors.New("out of space")
)

// Refusals that the operations expect, and settle for themselves.
var (
	errExists      = errors.New("already exists")
	errNoParent    = errors.New("no parent dataset")
	errAlreadyDone = errors.New("already done")
	errNotNewest   = errors.New("a snapshot or bookmark is newer")
)

// Permanent reports whether err will recur until the request or the host is
// changed. An unrecognised error counts as transient.
func Permanent(err error) bool {
	permanent := []error{ErrInvalid, ErrNotFound, ErrNotOwned, ErrConflict, ErrShrink, ErrKey}
	return slices.ContainsFunc(permanent, func(kind error) bool { return errors.Is(err, kind) })
}

// The tools exit with 1 whatever went wrong, so only their words tell.
var complaints = []struct {
	phrase string
	kind   error
}{
	{"is busy", ErrBusy},
	{"dataset does not exist", ErrNotFound},
	{"could not find any snapshots", ErrNotFound},
	{"dataset already exists", errExists},
	{"bookmark exists", errExists},
	{"parent does not exist", errNoParent},
	{"already mounted", errAlreadyDone},
	{"Key already loaded", errAlreadyDone},
	{"more recent", errNotNewest},
	{"Incorrect key", ErrKey},
	{"key not loaded", ErrKey},
	{"out of space", ErrNoSpace},
	{"currently suspended", ErrSuspended},
	{"no such pool", ErrPoolUnavailable},
	{"size is less than", ErrShrink},
	{"name is too long", ErrInvalid},
	{"invalid character", ErrInvalid},
	{"in name", ErrInvalid},
	{"must be one of", ErrInvalid},
}

// commandError is a failure of zfs or zpool.
type commandError struct {
	command string
	stderr  string
	exit    error
}

func (e *commandError) Error() string {
	if e.stderr == "" {
		return fmt.Sprintf("%s: %v", e.command, e.exit)
	}
	return fmt.Sprintf("%s: %s", e.command, strings.Join(strings.Fields(e.stderr), " "))
}

// Unwrap returns the kind of failure that the command's complaint shows.
func (e *commandError) Unwrap() error {
	for _, complaint := range complaints {
		if strings.Contains(e.stderr, complaint.phrase) {
			return complaint.kind
		}
	}
	return e.exit
}

// unexplained reports whether a command has failed by itself, with a complaint of no known kind.
func unexplained(err error) bool {
	exit, failed := errors.AsType[*exec.ExitError](err)
	return failed && exit.Exited()
}

// ignore returns nil in place of an error of the given kind.
func ignore(kind, err error) error {
	if errors.Is(err, kind) {
		return nil
	}
	return err
}
