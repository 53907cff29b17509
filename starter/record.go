package starter

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
)

// Record is a task and all that has happened to it.
type Record struct {
	ID api.TaskID `json:"id"`
	// Task is the task as [Prepare] left it, and Warnings say what it dropped.
	Task     tes.Task `json:"task"`
	Warnings []string `json:"warnings,omitempty"`
	// Archived is set in place of the inputs of a large task. [Client.WithInputs] fetches them.
	Archived *api.ArchivedInputs `json:"archived,omitempty"`
	Owner    string              `json:"owner,omitempty"`
	Created  time.Time           `json:"created"`
	Status   api.Status          `json:"status"`
	// Closed is set once the task's workflow has ended, and nothing can change.
	Closed bool `json:"closed,omitempty"`
	// Partial is set when no worker answered, so that Status holds only State
	// and Waiting. A later call returns the rest.
	Partial bool `json:"partial,omitempty"`
}

// TES returns the record as the FULL view of a TES task. It has exactly one
// TaskLog, and shares its maps and slices with r. A Partial record is never final.
func (r Record) TES() tes.Task {
	executors := r.Status.Executors
	if unfinished := r.Status.Unfinished; unfinished != nil {
		executors = append(slices.Clip(executors), *unfinished)
	}
	log := tes.TaskLog{
		StartTime:  r.Status.StartTime,
		EndTime:    r.Status.EndTime,
		Logs:       make([]tes.ExecutorLog, len(executors)),
		Outputs:    r.Status.Outputs,
		SystemLogs: r.systemLogs(),
	}
	if log.Outputs == nil {
		log.Outputs = []tes.OutputFileLog{}
	}
	metadata := r.usage()
	if r.Archived != nil {
		metadata["archived_inputs"] = strconv.Itoa(r.Archived.Count)
	}
	if cached := r.Status.CachedBytes; cached != nil {
		metadata["cached_bytes"] = strconv.FormatInt(*cached, 10)
	}
	for i, result := range executors {
		log.Logs[i] = tes.ExecutorLog{
			StartTime: result.StartTime,
			EndTime:   result.EndTime,
			Stdout:    result.Stdout.Text(),
			Stderr:    result.Stderr.Text(),
			ExitCode:  result.ExitCode,
		}
		if result.ImageDigest != "" {
			metadata[fmt.Sprintf("image_digest:%d", i)] = result.ImageDigest
		}
	}
	if len(metadata) > 0 {
		log.Metadata = metadata
	}
	task := r.Task
	task.ID, task.State, task.CreationTime = string(r.ID), r.Status.State, r.Created
	task.Logs = []tes.TaskLog{log}
	if r.Partial && task.State.Final() {
		// A client reads a final state once, and would take the missing results for none.
		task.State = tes.Running
	}
	return task
}

// usage returns the keys of TES's metadata that say what the task used. Its times come once it has ended, so that two reads of one status agree.
func (r Record) usage() map[string]string {
	metadata, status := map[string]string{}, r.Status
	if len(status.Phases) == 0 {
		return metadata
	}
	seconds := func(key string, length time.Duration) {
		metadata[key+"_seconds"] = strconv.FormatFloat(length.Seconds(), 'f', 3, 64)
	}
	bytes := func(key string, size int64) { metadata[key+"_bytes"] = strconv.FormatInt(size, 10) }
	if !status.EndTime.IsZero() {
		times := status.Times(status.EndTime)
		seconds("queued", times.Queued)
		seconds("staging", times.Staging)
		seconds("running", times.Running)
		seconds("upload", times.Upload)
	}
	bytes("input", status.Usage.InputBytes)
	bytes("cached", 0)
	bytes("output", status.Usage.OutputBytes)
	// Any process takes some memory and time. Of one that was killed with its container, only the memory may be known.
	if status.Usage.PeakMemoryBytes > 0 {
		bytes("peak_memory", status.Usage.PeakMemoryBytes)
	}
	if status.Usage.CPU > 0 {
		bytes("peak_disk", status.Usage.PeakDiskBytes)
		seconds("cpu", status.Usage.CPU)
	}
	return metadata
}

// systemLogs is the only place where a TES client can read a warning or a
// reason, so those that the log lacks are added to it.
func (r Record) systemLogs() []string {
	logged := func(text string) bool {
		return text == "" || slices.ContainsFunc(r.Status.Log, func(entry api.LogEntry) bool {
			return strings.Contains(entry.Message, text)
		})
	}
	lines := slices.DeleteFunc(slices.Clone(r.Warnings), logged)
	for _, entry := range r.Status.Log {
		lines = append(lines, entry.Message)
	}
	if !logged(r.Status.Reason) {
		lines = append(lines, r.Status.Reason)
	}
	if !logged(r.Status.Waiting) {
		lines = append(lines, "waiting: "+r.Status.Waiting)
	}
	return lines
}
