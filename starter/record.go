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
	log := tes.TaskLog{
		StartTime:  r.Status.StartTime,
		EndTime:    r.Status.EndTime,
		Logs:       make([]tes.ExecutorLog, len(r.Status.Executors)),
		Outputs:    r.Status.Outputs,
		SystemLogs: r.systemLogs(),
	}
	if log.Outputs == nil {
		log.Outputs = []tes.OutputFileLog{}
	}
	metadata := map[string]string{}
	if r.Archived != nil {
		metadata["archived_inputs"] = strconv.Itoa(r.Archived.Count)
	}
	if cached := r.Status.CachedBytes; cached != nil {
		metadata["cached_bytes"] = strconv.FormatInt(*cached, 10)
	}
	for i, result := range r.Status.Executors {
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
