package api

import "time"

// PhaseKind is what a task did in a Phase.
type PhaseKind string

// The kinds of Phase. A task is queued for as long as it is in none.
const (
	PhaseStaging PhaseKind = "staging"
	PhaseRunning PhaseKind = "running"
	PhaseUpload  PhaseKind = "upload"
)

// Phase is one run of one of a task's steps.
type Phase struct {
	Kind PhaseKind `json:"kind"`
	// Executor is set for PhaseRunning.
	Executor int `json:"executor,omitempty"`
	// Attempt counts the times that the task had to start a step again before this one.
	Attempt int       `json:"attempt,omitempty"`
	Start   time.Time `json:"start"`
	// End is zero while the phase lasts.
	End time.Time `json:"end,omitzero"`
	// Interrupted is set if the step did not finish, as when its Pod was lost or the task was canceled.
	Interrupted bool `json:"interrupted,omitempty"`
}

// Usage is what a task has used in all of its attempts. A zero stands for what was not measured, too.
type Usage struct {
	// PeakMemoryBytes leaves out the kernel's cache of files.
	PeakMemoryBytes int64 `json:"peakMemoryBytes,omitempty"`
	// PeakDiskBytes is the most that the task's files took in its workspace.
	PeakDiskBytes int64         `json:"peakDiskBytes,omitempty"`
	CPU           time.Duration `json:"cpu,omitempty"`
	// InputBytes counts the inputs once, whether they were downloaded or cached.
	InputBytes  int64 `json:"inputBytes,omitempty"`
	OutputBytes int64 `json:"outputBytes,omitempty"`
	// OutOfMemory is set if the last executor to run needed more memory than it had.
	OutOfMemory bool `json:"outOfMemory,omitempty"`
}

// Times says where a task's time went.
type Times struct{ Queued, Staging, Running, Upload time.Duration }

// Times adds up the task's phases. What has not ended counts until now.
func (s Status) Times(now time.Time) (t Times) {
	if !s.EndTime.IsZero() {
		now = s.EndTime
	}
	for _, phase := range s.Phases {
		if phase.End.IsZero() {
			phase.End = now
		}
		switch length := max(0, phase.End.Sub(phase.Start)); phase.Kind {
		case PhaseStaging:
			t.Staging += length
		case PhaseRunning:
			t.Running += length
		case PhaseUpload:
			t.Upload += length
		}
	}
	if !s.StartTime.IsZero() {
		t.Queued = max(0, now.Sub(s.StartTime)-t.Staging-t.Running-t.Upload)
	}
	return t
}
