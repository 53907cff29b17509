package cli

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/starter"
)

// A table is a glance; -o json has it all.
const (
	maxCommandRunes = 60
	maxOutputRows   = 20
)

func (s taskSession) drawResult(t *Table, record starter.Record) {
	status := record.Status
	t.field("Task", string(record.ID))
	t.field("Name", record.Task.Name)
	t.field("State", string(status.State))
	t.field("Reason", status.Reason)
	t.field("Waiting", status.Waiting)
	t.field("Owner", record.Owner)
	for _, key := range slices.Sorted(maps.Keys(record.Task.Tags)) {
		t.field("Tag", key+"="+record.Task.Tags[key])
	}
	t.field("Created", record.Created.Local().Format(time.DateTime))
	t.field("Took", took(record.Created, status.EndTime))
	if !status.RetainedUntil.IsZero() {
		t.field("Storage", "retained until "+status.RetainedUntil.Local().Format(time.DateTime))
	} else if status.Released {
		t.field("Storage", "released")
	}
	t.field("Web UI", s.link(record.ID))
	drawExecutors(t, record)
	drawTaskUsage(t, record)
	drawOutputs(t, status)
}

func drawExecutors(t *Table, record starter.Record) {
	t.Row()
	t.Row("EXECUTOR", "EXIT", "TOOK", "IMAGE", "COMMAND")
	for i, executor := range record.Task.Executors {
		exit, duration := "-", "-"
		if i < len(record.Status.Executors) {
			result := record.Status.Executors[i]
			exit, duration = strconv.Itoa(int(result.ExitCode)), took(result.StartTime, result.EndTime)
		} else if stopped := record.Status.Unfinished; stopped != nil && i == len(record.Status.Executors) {
			exit, duration = "stopped", took(stopped.StartTime, stopped.EndTime)
		}
		command := []rune(strings.Join(executor.Command, " "))
		if len(command) > maxCommandRunes {
			command = append(command[:maxCommandRunes], []rune("...")...)
		}
		t.Row(strconv.Itoa(i), exit, duration, executor.Image, string(command))
	}
}

func drawOutputs(t *Table, status api.Status) {
	if len(status.Outputs) == 0 {
		return
	}
	t.Row()
	t.Row("OUTPUT", "BYTES", "URL")
	for _, output := range status.Outputs[:min(len(status.Outputs), maxOutputRows)] {
		t.Row(output.Path, output.SizeBytes, output.URL)
	}
	if more := len(status.Outputs) - maxOutputRows; more > 0 {
		t.Row(fmt.Sprintf("and %d more, which -o json lists", more))
	}
}

func drawLog(t *Table, log []api.LogEntry) {
	if len(log) == 0 {
		return
	}
	t.Row()
	t.Row("TIME", "SYSTEM LOG")
	for _, entry := range log {
		t.Row(entry.Time.Local().Format(time.TimeOnly), entry.Message)
	}
}

// took is empty for something that has not both started and ended.
func took(start, end time.Time) string {
	if start.IsZero() || end.IsZero() {
		return ""
	}
	return rounded(end.Sub(start))
}
