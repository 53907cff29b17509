package ui

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/starter"
)

// logView is one window on one of a task's logs, with the tabs of the others.
type logView struct {
	Task  api.TaskID
	Tabs  []logTab
	Chunk chunk
	// Problem says why the logs cannot be shown.
	Problem string
}

type logTab struct {
	link
	Size int64
}

// logName stands for a log in an address.
func logName(file starter.LogFile) string {
	return fmt.Sprintf("%d.%d.%s", file.Executor, file.Attempt, file.Stream)
}

// logLabel names a log with no more than tells it from the task's others.
func logLabel(file starter.LogFile, all []starter.LogFile) string {
	label := string(file.Stream)
	if slices.ContainsFunc(all, func(other starter.LogFile) bool {
		return other.Executor == file.Executor && other.Attempt != file.Attempt
	}) {
		label = fmt.Sprintf("attempt %d · %s", file.Attempt+1, label)
	}
	if slices.ContainsFunc(all, func(other starter.LogFile) bool { return other.Executor != file.Executor }) {
		label = fmt.Sprintf("executor %d · %s", file.Executor, label)
	}
	return label
}

func findLog(logs []starter.LogFile, name string) (int, error) {
	i := slices.IndexFunc(logs, func(file starter.LogFile) bool { return logName(file) == name })
	if i < 0 {
		return 0, problemf(http.StatusNotFound, "the task has no log %.40q; a log is named EXECUTOR.ATTEMPT.STREAM, such as 0.0.stdout", name)
	}
	return i, nil
}

// likeliestLog picks the log that says most: of the last attempt that printed anything,
// stderr if the task failed and stdout otherwise.
func likeliestLog(logs []starter.LogFile, failed bool) int {
	best := -1
	for i, file := range logs {
		if file.Size() == 0 {
			continue
		}
		if best < 0 || file.Executor != logs[best].Executor || file.Attempt != logs[best].Attempt || (file.Stream == api.Stderr) == failed {
			best = i
		}
	}
	return max(0, best)
}

// offset reads a parameter that is a place in a log. One that is absent is zero.
func offset(query url.Values, name string) (int64, error) {
	if !query.Has(name) {
		return 0, nil
	}
	n, err := strconv.ParseInt(query.Get(name), 10, 64)
	if err != nil || n < 0 {
		return 0, problemf(http.StatusBadRequest, "%s: %.40q must be a number of bytes from the start of the log", name, query.Get(name))
	}
	return n, nil
}

// viewLog reads the window that a request asks for. A fault in the request is a *ProblemError.
func (d *dashboard) viewLog(ctx context.Context, v visit, record starter.Record) (logView, error) {
	ctx, cancel := context.WithTimeout(ctx, partTimeout)
	defer cancel()
	view, query := logView{Task: record.ID}, v.URL.Query()
	logs, err := d.Client.OpenLogs(ctx, record)
	if err != nil || len(logs) == 0 {
		return view, err
	}
	chosen := likeliestLog(logs, stateTone(record.Status.State) == toneBad)
	if query.Has("log") {
		if chosen, err = findLog(logs, query.Get("log")); err != nil {
			return view, err
		}
	}
	for i, file := range logs {
		view.Tabs = append(view.Tabs, logTab{link{logLabel(file, logs), taskURL(record.ID) + "?log=" + logName(file) + "#log", i == chosen}, file.Size()})
	}
	file := logs[chosen]
	wanted, err := windowOf(query, logName(file))
	if err != nil {
		return view, err
	}
	view.Chunk, err = wanted.read(file.SectionReader, !record.Status.State.Final())
	view.Chunk.Log = logName(file)
	return view, err
}

// windowOf reads which part of a log is wanted. The default is its end.
func windowOf(query url.Values, log string) (window, error) {
	for _, kind := range []anchor{anchorFollow, anchorBefore, anchorFrom, anchorAt} {
		// The page may have moved on from the log that the script was following.
		if query.Has(string(kind)) && (kind != anchorFollow || query.Get("shown") == log) {
			at, err := offset(query, string(kind))
			return window{kind, at, query.Get("checksum")}, err
		}
	}
	return window{}, nil
}

// lines gives the script one more window, without the rest of the page.
func (d *dashboard) lines(ctx context.Context, v visit) error {
	record, err := v.viewer.Get(ctx, v.taskID())
	if err != nil {
		return err
	}
	view, err := d.viewLog(ctx, v, record)
	if err != nil {
		return err
	}
	return v.render(http.StatusOK, "lines", page{Content: view.Chunk})
}
