// Package status says how a task's status is kept in its workflow's history, so that reading it needs no worker.
//
// The workflow saves what has changed as a mutable side effect, and a reader adds the changes up. On replay,
// such a marker is taken from the history, so a later release may word or time its log differently.
package status

import (
	"reflect"
	"slices"

	"github.com/stowage-dev/stowage/api"
)

const (
	// maxLogEntries helps to keep a status within one payload.
	maxLogEntries = 120
	// SideEffectID names the markers that hold a Change.
	SideEffectID = "status"
)

// AppendLog adds entries to a system log. A full log keeps its start and its end.
func AppendLog(log []api.LogEntry, entries ...api.LogEntry) []api.LogEntry {
	const start = maxLogEntries / 4
	log = append(log, entries...)
	if excess := len(log) - maxLogEntries; excess > 0 {
		log = slices.Delete(log, start, start+excess)
	}
	return log
}

// Change is stored in histories, so a JSON key is never renamed or removed.
type Change struct {
	// Status has no State, which is a search attribute. Its four lists hold only what is new.
	Status api.Status `json:"status"`
	// These count the earlier entries that still stand.
	KeptExecutors int `json:"keptExecutors,omitempty"`
	KeptOutputs   int `json:"keptOutputs,omitempty"`
	KeptPhases    int `json:"keptPhases,omitempty"`
}

// Diff returns what leads from one Snapshot to the next.
func Diff(before, after api.Status) Change {
	c := Change{Status: after, KeptExecutors: commonPrefix(before.Executors, after.Executors), KeptOutputs: commonPrefix(before.Outputs, after.Outputs)}
	c.Status.Executors, c.Status.Outputs = after.Executors[c.KeptExecutors:], after.Outputs[c.KeptOutputs:]
	c.KeptPhases = commonPrefix(before.Phases, after.Phases)
	c.Status.Phases = after.Phases[c.KeptPhases:]
	if len(before.Log) > 0 {
		last := before.Log[len(before.Log)-1].Sequence
		c.Status.Log = slices.DeleteFunc(slices.Clone(after.Log), func(entry api.LogEntry) bool { return entry.Sequence <= last })
	}
	return c
}

// Apply is the reverse of Diff. It may change the log of before.
func (c Change) Apply(before api.Status) api.Status {
	after := c.Status
	after.Executors = slices.Concat(before.Executors[:min(c.KeptExecutors, len(before.Executors))], after.Executors)
	after.Outputs = slices.Concat(before.Outputs[:min(c.KeptOutputs, len(before.Outputs))], after.Outputs)
	after.Phases = slices.Concat(before.Phases[:min(c.KeptPhases, len(before.Phases))], after.Phases)
	after.Log = AppendLog(before.Log, after.Log...)
	return after
}

func commonPrefix[T any](a, b []T) (length int) {
	for length < min(len(a), len(b)) && Same(a[length], b[length]) {
		length++
	}
	return length
}

// Same compares two statuses, or two of their parts.
func Same[T any](a, b T) bool {
	return reflect.DeepEqual(a, b) //workflowcheck:ignore It compares maps, in any order.
}

// Snapshot returns what is saved of a status, in a copy that later changes leave alone.
func Snapshot(status api.Status) api.Status {
	status.State, status.Phases = "", slices.Clone(status.Phases)
	status.Executors, status.Outputs, status.Log = slices.Clone(status.Executors), slices.Clone(status.Outputs), slices.Clone(status.Log)
	return status
}
