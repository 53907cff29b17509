package payload

import (
	"time"

	"github.com/stowage-dev/stowage/api/tes"
)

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
