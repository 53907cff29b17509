package tes

// State is where a task stands.
type State string

// The states of TES 1.1. Stowage never reports Paused or Preempted: a Pod that
// is preempted is retried, and most clients would wait on Preempted forever.
const (
	Unknown       State = "UNKNOWN"
	Queued        State = "QUEUED"
	Initializing  State = "INITIALIZING"
	Running       State = "RUNNING"
	Paused        State = "PAUSED"
	Complete      State = "COMPLETE"
	ExecutorError State = "EXECUTOR_ERROR"
	SystemError   State = "SYSTEM_ERROR"
	Canceled      State = "CANCELED"
	Preempted     State = "PREEMPTED"
	Canceling     State = "CANCELING"
)

// States lists every State.
func States() []State {
	return []State{
		Unknown, Queued, Initializing, Running, Paused, Complete,
		ExecutorError, SystemError, Canceled, Preempted, Canceling,
	}
}

// Final reports whether a task in this state will stay in it.
func (s State) Final() bool {
	return s == Complete || s == ExecutorError || s == SystemError || s == Canceled
}
