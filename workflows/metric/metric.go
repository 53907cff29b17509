// Package metric names the metrics that workflows emit.
package metric

// The names, to which the exporter adds a unit or "_total".
const (
	// TaskStates counts the tasks that have entered each state.
	TaskStates = "stowage_task_states"
	// StepTime times each kind of step, from the end of the one before.
	StepTime = "stowage_step_time"
	// CacheFiles and CacheBytes count the inputs' files that the cache could hold, by whether it did.
	CacheFiles = "stowage_cache_files"
	CacheBytes = "stowage_cache_bytes"
	// UndoFailures counts the tries of an undo that did not finish it.
	UndoFailures = "stowage_undo_failures"
	// UndoOverdue counts each time that an undo is found still blocked, after ten minutes.
	UndoOverdue = "stowage_undo_overdue"
	// Refusals counts the steps that Kubernetes refused, by their api.Reason.
	Refusals = "stowage_refusals"
	// Orphans counts what sweeps have found, by outcome.
	Orphans = "stowage_orphans"
	// ArchiveFailures counts the failed tries to archive a record, and the sweeps that left work in the archive undone.
	ArchiveFailures = "stowage_archive_failures"
)
