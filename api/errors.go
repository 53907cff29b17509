package api

import "fmt"

// The types of the errors that activities return. An error of any other type
// is transient, and is tried again at once.
const (
	// ErrorPermanent stands for a PermanentError.
	ErrorPermanent = "Permanent"
	// ErrorWaiting stands for a Wait, and has it as its details.
	ErrorWaiting = "Waiting"
)

// PermanentError says what a person must change.
type PermanentError struct{ Message string }

// Permanentf returns a PermanentError.
func Permanentf(format string, args ...any) error {
	return &PermanentError{Message: fmt.Sprintf(format, args...)}
}

func (e *PermanentError) Error() string { return e.Message }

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
