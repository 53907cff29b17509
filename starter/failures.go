package starter

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/stowage-dev/stowage/api/tes"
)

// particulars matches what differs between tasks that fail alike: URLs and paths, the names of a
// task's objects, places in a list, and sizes and times. An exit code or an image is part of the cause.
var particulars = regexp.MustCompile(`\b[a-z][a-z0-9+]*://[^\s"]*[^\s":,;)]|\B/[^\s"]*[^\s":,;)]|\bt[0-9a-z]{19}[-a-z0-9]*|\[\d+\]|\b\d+(\.\d+)? ?([kKMGT]i?B?|bytes)\b`)

// groupFailures keeps the order of the records within each group.
func groupFailures(records []Record) []Failure {
	type key struct {
		step, cause string
		state       tes.State
	}
	failures, places := []Failure{}, map[key]int{}
	for _, record := range records {
		reason := failureReason(record)
		if reason == "" {
			continue
		}
		firstLine, _, _ := strings.Cut(reason, "\n")
		k := key{step: record.Task.Step(), cause: particulars.ReplaceAllString(firstLine, "…"), state: record.Status.State}
		if _, found := places[k]; !found {
			places[k] = len(failures)
			failures = append(failures, Failure{Step: k.step, State: k.state, Cause: firstLine, Example: reason})
		}
		failure := &failures[places[k]]
		if failure.Cause != firstLine {
			failure.Cause = k.cause
		}
		failure.Tasks = append(failure.Tasks, record.ID)
	}
	slices.SortStableFunc(failures, func(a, b Failure) int { return len(b.Tasks) - len(a.Tasks) })
	return failures
}

// failureReason returns "" for a task that has not failed.
func failureReason(record Record) string {
	status := record.Status
	last := len(status.Executors) - 1
	switch {
	case status.State == tes.ExecutorError || status.State == tes.SystemError:
		return cmp.Or(status.Reason, "no reason was recorded")
	case status.State != tes.Complete || last < 0 || status.Executors[last].ExitCode == 0:
		return ""
	case status.Usage.OutOfMemory:
		return fmt.Sprintf("executor %d ran out of memory, which ignore_error allows", last)
	default:
		return fmt.Sprintf("executor %d exited with code %d, which ignore_error allows", last, status.Executors[last].ExitCode)
	}
}
