package api

import (
	"time"

	"github.com/stowage-dev/stowage/api/tes"
)

// AnnotationOutcome holds an Outcome, on the worker Job of a task whose workspace is kept.
const AnnotationOutcome = "stowage.dev/outcome"

// The workflow types for kept workspaces.
const (
	// WorkflowListKept takes a KeptQuery and returns a list of KeptWorkspace.
	WorkflowListKept = "ListKept"
	// WorkflowReleaseKept takes a TaskID, and ends when that task's kept workspace is gone.
	WorkflowReleaseKept = "ReleaseKept"
)

// Attempt is one try at a task. Each lost Pod begins another.
type Attempt struct {
	// Number counts from zero.
	Number int `json:"number,omitempty"`
	// Files is the number of the attempt that staged the files which this one uses.
	Files int `json:"files,omitempty"`
}

// Outcome is what a kept workspace says about its task. It serves a rerun after
// Temporal has dropped the task's history.
type Outcome struct {
	State tes.State `json:"state,omitempty"`
	// Owner is who submitted the task, or empty.
	Owner string `json:"owner,omitempty"`
	// Unsaved is set when the workspace holds the only copy of a result.
	Unsaved bool `json:"unsaved,omitempty"`
	// Claim is the one that holds the workspace. A retry may have replaced the planned one.
	Claim string `json:"claim,omitempty"`
	// Untidy is set when an upload may have left unfinished files at the outputs' URLs.
	Untidy bool `json:"untidy,omitempty"`
	// LogsSaved is set when the workspace holds no log that is still to be archived.
	LogsSaved bool `json:"logsSaved,omitempty"`
	// At most one of Upload and Checkpoint is set. It is where a rerun starts.
	Upload     *PendingUpload `json:"upload,omitempty"`
	Checkpoint *Checkpoint    `json:"checkpoint,omitempty"`
}

// PendingUpload locates the files of a task whose executors have all succeeded.
type PendingUpload struct {
	// TaskID is the task that keeps the files.
	TaskID    TaskID `json:"taskId"`
	Namespace string `json:"namespace"`
	Claim     string `json:"claim"`
	// Dir is the name of the task's directory on the claim.
	Dir     string  `json:"dir"`
	Attempt Attempt `json:"attempt,omitzero"`
	// Executors is how they ended. On a worker Job it lacks their streams.
	Executors []ExecutorResult `json:"executors,omitempty"`
}

// KeptWorkspace is the storage of a task that has ended.
type KeptWorkspace struct {
	TaskID TaskID `json:"taskId"`
	// Created is when the task's worker Job was.
	Created time.Time `json:"created"`
	// Until is when the sweep may release it.
	Until time.Time `json:"until"`
	// Outcome is set in full only in the answer about one task, and Task only there.
	Outcome Outcome  `json:"outcome,omitzero"`
	Task    tes.Task `json:"task,omitzero"`
	// Archived is set in place of the inputs of a large task.
	Archived *ArchivedInputs `json:"archived,omitempty"`
}

// KeptPageSize is the length of every page of kept workspaces but the last.
const KeptPageSize = 2000

// KeptQuery is the argument of WorkflowListKept.
type KeptQuery struct {
	// TaskID asks about one task. Without it, the answer is a page of the list.
	TaskID TaskID `json:"taskId,omitempty"`
	// Owner narrows the list to the tasks that one user submitted.
	Owner string `json:"owner,omitempty"`
	// After is the last task of the page before.
	After TaskID `json:"after,omitempty"`
}

// AnnotationRetainUntil holds, on the worker Job of a task that has ended, the
// RFC 3339 time after which the sweep releases the task's storage.
const AnnotationRetainUntil = "stowage.dev/retain-until"

// Checkpoint is a task's datasets as they were before one of its steps.
type Checkpoint struct {
	// Executor is the next executor to run, or their number before the upload.
	Executor int `json:"executor"`
	// Dir is the name of the task's directory in the workspace. A rerun keeps it.
	Dir string `json:"dir"`
	// Namespace is that of the Snapshots.
	Namespace string `json:"namespace,omitempty"`
	// Snapshots holds the name of a Snapshot for each volume that is a dataset.
	Snapshots map[string]string `json:"snapshots"`
	// Attempt is the one whose files the Snapshots hold.
	Attempt Attempt `json:"attempt,omitzero"`
}
