package payload

import (
	"time"

	"github.com/stowage-dev/stowage/api"
)

// Roster names every Job that a task has had, and spares its release a search.
// It is empty unless the first Pod of each was seen to finish its steps, since
// only then can there be no other.
type Roster []FinishedJob

// FinishedJob is a Job and its only Pod.
type FinishedJob struct {
	Job string `json:"job"`
	Pod string `json:"pod"`
}

// ReleaseRequest asks for all that a task owns to be removed.
type ReleaseRequest struct {
	Owner  Owner  `json:"owner"`
	Roster Roster `json:"roster,omitempty"`
	// Known is the task's plan where its history has one. It serves when the
	// worker Job is gone.
	Known *Cleanup `json:"known,omitempty"`
	// Found is what a sweep saw of the task.
	Found Holdings `json:"found,omitzero"`
	// Outcome is how the task ended, where that is known. It is stored with storage that is kept.
	Outcome *api.Outcome `json:"outcome,omitempty"`
	// SaveLogs is set while the workspace may hold logs that the archive lacks.
	SaveLogs bool `json:"saveLogs,omitempty"`
	// Tidied is set once the removal of an upload's unfinished files has been tried.
	Tidied bool `json:"tidied,omitempty"`
	// Wiped is set once the task's directory has been removed.
	Wiped bool `json:"wiped,omitempty"`
	// TryWipe lets the release run the first attempt at that removal itself, and wait a little for it.
	TryWipe bool `json:"tryWipe,omitempty"`
	// RetainUntil asks for storage that has been used to be kept until then.
	RetainUntil time.Time `json:"retainUntil,omitzero"`
}

// PendingRelease is what is left of a task whose Pods have ended.
type PendingRelease struct {
	Owner    Owner    `json:"owner"`
	Roster   Roster   `json:"roster,omitempty"`
	Holdings Holdings `json:"holdings,omitzero"`
	// Logs, Tidy or Wipe is set when it must run before anything else is removed. Logs mounts the claim Workspace.
	Logs      *Job   `json:"logs,omitempty"`
	Workspace string `json:"workspace,omitempty"`
	Tidy      *Job   `json:"tidy,omitempty"`
	Wipe      *Job   `json:"wipe,omitempty"`
	// Kept says what is known already to be out of reach.
	Kept []string `json:"kept,omitempty"`
	// Removal is set when nothing is left to remove.
	Removal *Removal `json:"removal,omitempty"`
}

// Removal is the result of removing what a PendingRelease lists.
type Removal struct {
	// RetainedUntil is set when nothing but the Pods was removed.
	RetainedUntil time.Time `json:"retainedUntil,omitzero"`
	// Kept says which objects were left alone, and why.
	Kept []string `json:"kept,omitempty"`
}

// OrphanedTask is an Orphan with what its release needs. It is the argument of WorkflowRelease.
type OrphanedTask struct {
	Orphan   api.Orphan `json:"orphan"`
	Owner    Owner      `json:"owner"`
	Holdings Holdings   `json:"holdings,omitzero"`
	// RetainUntil is set when the task's policy keeps what it has left, and Outcome if its Pods tell that.
	RetainUntil time.Time    `json:"retainUntil,omitzero"`
	Outcome     *api.Outcome `json:"outcome,omitempty"`
	// Limits are those of today's configuration.
	Limits Limits `json:"patience"`
}

// OrphanedTasks is what a search for orphans found.
type OrphanedTasks struct {
	Found    []OrphanedTask `json:"found,omitempty"`
	Warnings []string       `json:"warnings,omitempty"`
	// Volumes is set when there are storage owners to search too.
	Volumes bool `json:"volumes,omitempty"`
}

// KeepRequest asks for a kept workspace to expire at another time.
type KeepRequest struct {
	TaskID api.TaskID `json:"taskId"`
	Until  time.Time  `json:"until"`
	// Namespace is the workspace's, if that is known.
	Namespace string `json:"namespace,omitempty"`
}

// WorkspaceState says whether anything may have been written for a task.
type WorkspaceState string

// The states of a workspace.
const (
	// WorkspaceNew lasts until the worker Job is allowed to start.
	WorkspaceNew WorkspaceState = "new"
	// WorkspaceUsed follows WorkspaceNew.
	WorkspaceUsed WorkspaceState = "used"
	// WorkspaceUnused marks a task that was stopped before any container ran.
	WorkspaceUnused WorkspaceState = "unused"
	// WorkspaceWiped tells a later release that the files went before their claim did.
	WorkspaceWiped WorkspaceState = "wiped"
)
