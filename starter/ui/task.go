package ui

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/starter"
)

const (
	maxFileRows = 100
	// partTimeout bounds a question to a worker or to the archive, since the rest of a page must show without them.
	partTimeout = 5 * time.Second
)

type taskPage struct {
	starter.Record
	Took      time.Duration
	Timeline  timeline
	Meters    []meter
	Log       logView
	Executors []executorRow
	Inputs    excerpt[fileRow]
	Outputs   excerpt[fileRow]
	// Kept is nil unless the task's workspace outlives it.
	Kept *api.KeptWorkspace
	// RerunKey is set if the task can be rerun.
	RerunKey    string
	TemporalURL string
}

type executorRow struct {
	tes.Executor
	// Result is nil until the executor has ended.
	Result *api.ExecutorResult
}

type fileRow struct{ Path, URL, Note string }

func (d *dashboard) task(ctx context.Context, v visit) error {
	record, err := v.viewer.Get(ctx, v.taskID())
	if err != nil {
		return err
	}
	log, err := d.viewLog(ctx, v, record)
	if problem, ok := errors.AsType[*ProblemError](err); ok {
		return problem
	} else if err != nil {
		log.Problem = d.explain(v, err).Message
	}
	now := cmp.Or(record.Status.EndTime, time.Now())
	content := taskPage{
		Record: record, Took: now.Sub(record.Created), Timeline: taskTimeline(record, now), Meters: meters(record, now), Log: log,
		Executors: executorRows(record), Inputs: firstOf(inputRows(record), maxFileRows), Outputs: firstOf(outputRows(record), maxFileRows),
	}
	if record.Closed && record.Status.EndTime.IsZero() {
		content.Took = 0
	}
	var resumable bool
	if content.Kept, resumable = d.kept(ctx, record); resumable && content.Failed() {
		content.RerunKey = rand.Text()
	}
	if address, namespace := d.TemporalUI(); address != "" {
		content.TemporalURL = fmt.Sprintf("%s/namespaces/%s/workflows/%s", address, url.PathEscape(namespace), record.ID)
	}
	return v.render(http.StatusOK, "task", page{Title: cmp.Or(record.Task.Name, string(record.ID)), Section: "tasks", Live: !record.Closed, Content: content})
}

// kept returns a task's workspace as it is today, and whether a rerun could start from it.
// If no worker says, the record's word stands, and a rerun may be tried.
func (d *dashboard) kept(ctx context.Context, record starter.Record) (_ *api.KeptWorkspace, resumable bool) {
	until := record.Status.RetainedUntil
	if !record.Closed || record.Status.Released && until.IsZero() {
		return nil, false
	}
	ctx, cancel := context.WithTimeout(ctx, partTimeout)
	defer cancel()
	switch kept, err := d.Client.GetKept(ctx, record.ID); {
	case err == nil:
		return &kept, kept.Outcome.Upload != nil || cmp.Or(kept.Outcome.Checkpoint, record.Status.Checkpoint) != nil
	case errors.Is(err, starter.ErrNotKept), until.IsZero():
		return nil, false
	default:
		return &api.KeptWorkspace{TaskID: record.ID, Until: until}, true
	}
}

// Failed reports whether the task ended in an error.
func (p taskPage) Failed() bool { return stateTone(p.Status.State) == toneBad }

// Cancelable reports whether a cancel would change anything.
func (p taskPage) Cancelable() bool {
	return !p.Status.State.Final() && p.Status.State != tes.Canceling
}

func executorRows(record starter.Record) []executorRow {
	rows := make([]executorRow, len(record.Task.Executors))
	for i, executor := range record.Task.Executors {
		if rows[i].Executor = executor; i < len(record.Status.Executors) {
			rows[i].Result = &record.Status.Executors[i]
		}
	}
	return rows
}

func inputRows(record starter.Record) (rows []fileRow) {
	for _, input := range record.Task.Inputs {
		if input.Inline() {
			rows = append(rows, fileRow{Path: input.Path, Note: "inline, " + byteSize(int64(len(*input.Content)))})
		} else {
			rows = append(rows, fileRow{Path: input.Path, URL: withoutSecrets(input.URL)})
		}
	}
	return rows
}

// outputRows lists the files that were stored or, while there are none, those that the task declares.
func outputRows(record starter.Record) (rows []fileRow) {
	for _, stored := range record.Status.Outputs {
		row := fileRow{Path: stored.Path, URL: withoutSecrets(stored.URL)}
		if size, err := strconv.ParseInt(stored.SizeBytes, 10, 64); err == nil {
			row.Note = byteSize(size)
		}
		rows = append(rows, row)
	}
	if rows != nil {
		return rows
	}
	for _, output := range record.Task.Outputs {
		rows = append(rows, fileRow{Path: output.Path, URL: withoutSecrets(output.URL), Note: "not stored"})
	}
	return rows
}
