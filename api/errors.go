package api

import (
	"errors"
	"fmt"
)

// The types of the errors that activities return. An error of any other type
// is transient, and is tried again at once.
const (
	// ErrorPermanent stands for a PermanentError, and has its Reason, if any, as its cause.
	ErrorPermanent = "Permanent"
	// ErrorWaiting stands for a Wait, and has it as its details.
	ErrorWaiting = "Waiting"
)

// PermanentError says what a person must change.
type PermanentError struct {
	// Reason may be empty.
	Reason  Reason
	Message string
}

// Reason is a kind of PermanentError, for programs to match with errors.Is.
type Reason string //nolint:errname // It is also a plain value in a PermanentError.

// The reasons for which a request is refused.
//
//nolint:errname // They are named as the values of their type.
const (
	ReasonForbidden Reason = "Forbidden"
	ReasonNotFound  Reason = "NotFound"
	ReasonInvalid   Reason = "Invalid"
	ReasonTooLarge  Reason = "TooLarge"
	// ReasonExpired is for a page token that is too old.
	ReasonExpired Reason = "Expired"
	// ReasonNoRoom is for a snapshot that its pool cannot keep.
	ReasonNoRoom Reason = "NoRoom"
)

// Permanentf returns a PermanentError.
func Permanentf(format string, args ...any) error {
	return &PermanentError{Message: fmt.Sprintf(format, args...)}
}

func (e *PermanentError) Error() string { return e.Message }

// Unwrap returns the reason, if there is one.
func (e *PermanentError) Unwrap() error { return e.Reason.Err() }

func (r Reason) Error() string { return string(r) }

// Err returns nil for the empty reason.
func (r Reason) Err() error {
	if r == "" {
		return nil
	}
	return r
}

// ReasonOf returns the Reason among an error's causes, or "". It also knows one
// that has passed through Temporal, which keeps only its type's name and its text.
func ReasonOf(err error) Reason {
	type encoded interface {
		Type() string
		Message() string
	}
	if reason, ok := errors.AsType[Reason](err); ok {
		return reason
	}
	for ; err != nil; err = errors.Unwrap(err) {
		if cause, ok := err.(encoded); ok && cause.Type() == "Reason" {
			return Reason(cause.Message())
		}
	}
	return ""
}

// Cause is a kind of wait.
type Cause string

// The causes of a wait.
const (
	CauseQuota     Cause = "quota"
	CauseClaim     Cause = "claim"
	CauseSchedule  Cause = "schedule"
	CauseImagePull Cause = "imagePull"
	CauseMount     Cause = "mount"
	// CauseOther has no deadline: a slow pull, a Pod that is stopping, an outage.
	CauseOther Cause = "other"
)

// Wait says what must happen before a step can go on. It is an error, so that
// a step can return it.
type Wait struct { //nolint:errname // It is also a plain value in an Observation.
	Cause   Cause  `json:"cause"`
	Message string `json:"message"`
}

// Waitf returns a Wait.
func Waitf(cause Cause, format string, args ...any) *Wait {
	return &Wait{Cause: cause, Message: fmt.Sprintf(format, args...)}
}

func (w *Wait) Error() string { return w.Message }
