package workflows

import (
	"fmt"
	"slices"
	"strings"

	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/clip"
)

// The bounds that keep a status within one payload.
const (
	maxLogEntries   = 120
	maxMessageBytes = 1200
	maxReasonBytes  = 16 << 10
)

// journal is a workflow's account of itself, for its query and the web UI.
type journal struct {
	api.Status
	written int
}

func newJournal(ctx workflow.Context) (*journal, error) {
	j := &journal{}
	return j, workflow.SetQueryHandler(ctx, api.QueryStatus, func() (api.Status, error) { return j.Status, nil })
}

// note adds to the system log. A full log keeps its start and its end.
func (j *journal) note(ctx workflow.Context, format string, args ...any) {
	message := clip.To(fmt.Sprintf(format, args...), maxMessageBytes)
	if len(j.Log) == maxLogEntries {
		j.Log = slices.Delete(j.Log, maxLogEntries/4, maxLogEntries/4+1)
	}
	j.Log = append(j.Log, api.LogEntry{Sequence: j.written, Time: workflow.Now(ctx), Message: message})
	j.written++
	workflow.GetLogger(ctx).Debug(message)
}

// waitFor records what the workflow waits for; "" is nothing.
func (j *journal) waitFor(ctx workflow.Context, message string) {
	if message = clip.To(message, maxMessageBytes); message == j.Waiting {
		return
	}
	if j.Waiting = message; message != "" {
		j.note(ctx, "waiting: %s", message)
	}
	j.publish(ctx)
}

// publish shows the status on the workflow's page in the web UI.
func (j *journal) publish(ctx workflow.Context) {
	var page []string
	if j.State != "" {
		page = append(page, "**"+string(j.State)+"**")
	}
	if j.Waiting != "" {
		page = append(page, "Waiting for:", quote(j.Waiting))
	}
	if j.Reason != "" {
		page = append(page, "Reason:", quote(j.Reason))
	}
	for i, executor := range j.Executors {
		page = append(page, fmt.Sprintf("- executor %d exited with code %d", i, executor.ExitCode))
	}
	workflow.SetCurrentDetails(ctx, strings.Join(page, "\n\n"))
}

// quote makes a message an indented code block, in which Markdown is inert.
func quote(message string) string {
	return "    " + strings.NewReplacer("\n", "\n    ", "\r", " ").Replace(message)
}
