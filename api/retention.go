package api

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api/tes"
)

// AnnotationRetainUntil holds, on the worker Job of a task that has ended, the
// RFC 3339 time after which the sweep releases the task's storage.
const AnnotationRetainUntil = "stowage.dev/retain-until"

// RetentionPolicy says when a task's storage outlives the task.
type RetentionPolicy string

// The retention policies. A configuration that names none gets
// RetentionKeepUnsaved, and a plan that names none has RetentionDelete.
const (
	RetentionKeepUnsaved   RetentionPolicy = "KeepUnsaved"
	RetentionDelete        RetentionPolicy = "Delete"
	RetentionKeepOnFailure RetentionPolicy = "KeepOnFailure"
	RetentionKeep          RetentionPolicy = "Keep"
)

// Retention is a policy, and for how long it keeps storage.
type Retention struct {
	Policy RetentionPolicy `json:"policy,omitempty"`
	Expiry time.Duration   `json:"expiry,omitempty"`
}

// Keeps reports whether a task that ends in this state keeps its storage.
// unsaved says that the storage holds the only copy of a result. A canceled
// task keeps nothing.
func (r Retention) Keeps(state tes.State, unsaved bool) bool {
	switch state {
	case tes.Complete:
		return r.Policy == RetentionKeep
	case tes.ExecutorError, tes.SystemError:
		return r.Policy == RetentionKeep || r.Policy == RetentionKeepOnFailure || r.Policy == RetentionKeepUnsaved && unsaved
	default:
		return false
	}
}

// Dataset is a ZFS volume that is made for a task, with the PV and the claim
// through which its Pods reach it. Those lack what only placement can tell.
type Dataset struct {
	Request          VolumeRequest                `json:"request"`
	PersistentVolume corev1.PersistentVolume      `json:"persistentVolume"`
	Claim            corev1.PersistentVolumeClaim `json:"claim"`
}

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

// Maker returns the VolumeRequest.Maker of the records that are made for a task.
func (o Owner) Maker() string { return "task/" + o.Installation + "/" + string(o.TaskID) }
