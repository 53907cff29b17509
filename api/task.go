package api

import (
	"fmt"
	"regexp"
	"time"

	"github.com/stowage-dev/stowage/api/tes"
)

// TaskID names a task, its workflow and its worker Job.
type TaskID string

// The length leaves room for a suffix in a Job's 63 characters.
var taskID = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,38}[a-z0-9])?$`)

// Validate reports whether the ID can name Kubernetes objects.
func (id TaskID) Validate() error {
	if !taskID.MatchString(string(id)) {
		return fmt.Errorf("task ID %q must be 1 to 40 lower-case letters, digits and inner hyphens", id)
	}
	return nil
}

var generatedID = regexp.MustCompile(`^t[0-9a-z]{19}$`)

// Generated reports whether the ID has the form of those that the client gives tasks.
func (id TaskID) Generated() bool { return generatedID.MatchString(string(id)) }

// OutputID returns the ID of the task's WorkflowFollowOutput.
func (id TaskID) OutputID() string { return "output/" + string(id) }

// ReleaseID returns the ID of the task's WorkflowRelease. No TaskID has a slash.
func (id TaskID) ReleaseID() string { return "release/" + string(id) }

// Submission is the argument of WorkflowTask.
type Submission struct {
	Task tes.Task `json:"task"`
	// Owner is who submitted the task, or empty.
	Owner string `json:"owner,omitempty"`
	// Warnings open the task's system log.
	Warnings []string `json:"warnings,omitempty"`
	// Resume makes the task a rerun, from a failed task's Status.Checkpoint.
	Resume *Checkpoint `json:"resume,omitempty"`
	// Upload makes the task a rerun that only uploads, from a kept workspace.
	Upload *PendingUpload `json:"upload,omitempty"`
	// Archived is set in place of the inputs of a large task.
	Archived *ArchivedInputs `json:"archived,omitempty"`
	// Operation makes the task one of Stowage's own. Task then has only a name and resources.
	Operation *Operation `json:"operation,omitempty"`
}

// Status is all that has happened to a task so far. It stays below 1 MiB.
type Status struct {
	State tes.State `json:"state"`
	// Waiting says what the task or its cleanup is waiting for, if anything.
	Waiting string `json:"waiting,omitempty"`
	// Reason says why the task ended in an error.
	Reason    string    `json:"reason,omitempty"`
	StartTime time.Time `json:"startTime,omitzero"`
	EndTime   time.Time `json:"endTime,omitzero"`
	// Executors holds the executors that have finished, in order.
	Executors []ExecutorResult `json:"executors,omitempty"`
	// Unfinished is the executor after those, if it was stopped before it ended. Its ExitCode is NoExitCode.
	Unfinished *ExecutorResult `json:"unfinished,omitempty"`
	// TailBytes is the most that an ExecutorResult holds of each stream.
	TailBytes int `json:"tailBytes,omitempty"`
	// Phases holds the steps that have begun, in order, those of earlier attempts too.
	Phases []Phase `json:"phases,omitempty"`
	Usage  Usage   `json:"usage,omitzero"`
	// Logs is nil for a task of which only the tails are kept.
	Logs *ArchivedLogs `json:"logs,omitempty"`
	// CachedBytes is how much of the inputs came from the cache. It is nil for a task that had none.
	CachedBytes *int64 `json:"cachedBytes,omitempty"`
	// CacheEntries lists the files that an Operation found, added or removed; the log says so when it is cut short.
	CacheEntries []CacheEntry `json:"cacheEntries,omitempty"`
	// Live is where the next executor runs, while it does.
	Live *Container `json:"live,omitempty"`
	// Outputs lists the uploaded files; the log says so when it is cut short.
	Outputs []tes.OutputFileLog `json:"outputs,omitempty"`
	Log     []LogEntry          `json:"log,omitempty"`
	// Released is set once all that the task owned is gone, or is retained.
	Released bool `json:"released,omitempty"`
	// RetainedUntil is set when the task's storage is kept until then.
	RetainedUntil time.Time `json:"retainedUntil,omitzero"`
	// Checkpoint is the latest state from which the task could be rerun.
	Checkpoint *Checkpoint `json:"checkpoint,omitempty"`
}

// LogEntry is one line of a task's system log. A full log drops entries from
// its middle, so Sequence may skip.
type LogEntry struct {
	Sequence int       `json:"sequence"`
	Time     time.Time `json:"time"`
	Message  string    `json:"message"`
}

// NoExitCode stands for that of an executor which has not ended by itself. TES demands one, and zero would be a success.
const NoExitCode = -1

// ExecutorResult is how an executor ended, with the tails of its streams.
type ExecutorResult struct {
	ExitCode  int32       `json:"exitCode"`
	StartTime time.Time   `json:"startTime,omitzero"`
	EndTime   time.Time   `json:"endTime,omitzero"`
	Stdout    tes.Excerpt `json:"stdout,omitzero"`
	Stderr    tes.Excerpt `json:"stderr,omitzero"`
	// ImageDigest is the digest by which the node knew the image.
	ImageDigest string `json:"imageDigest,omitempty"`
	// Container is where the command ran, if that is known.
	Container Container `json:"container,omitzero"`
	// Logged is how much of each stream was kept for the archive, if that is known.
	Logged *Offsets `json:"logged,omitempty"`
}

// NoOwner selects the tasks that have no owner, where the owner "" selects every task.
const NoOwner = "-"
