package starter

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/task/archive"
)

// This file turns the pieces of a task's output into pages that hold each byte once.

const (
	logPageBytes = 4 << 20
	// busyPageBytes is the size from which a page of a container's log is likely to have another behind it.
	busyPageBytes = 64 << 10
	// A follower tries the archive for archiveTries pages in a row before it goes on without.
	archiveTries = 5
	// savingTime is for how long after a task's end a reader who does not follow waits for its log.
	savingTime = time.Minute
)

// LogCursor says how much of a task's output a reader has had. The zero cursor is its start.
type LogCursor struct {
	// Follow waits for bytes that the archive is about to get, and for the task's end.
	Follow bool `json:"follow,omitempty"`
	// The rest is for [Client.ReadLogs] alone.
	Runs map[string]runCursor `json:"runs,omitempty"`
	// Current is the run that the last bytes were of.
	Current string `json:"current,omitempty"`
	// MidLine is set while the last byte of stderr is not a line feed.
	MidLine bool `json:"midLine,omitempty"`
	// Asked is set once a container's log has been read, and Failing while that fails.
	Asked   bool `json:"asked,omitempty"`
	Failing bool `json:"failing,omitempty"`
	// Unread counts the pages in a row for which the archive could not be read.
	Unread int `json:"unread,omitempty"`
}

type runCursor struct {
	api.Offsets
	Executor int `json:"executor"`
	// Exhausted is set once the run's container has nothing more to give.
	Exhausted bool `json:"exhausted,omitempty"`
}

// LogPage is a part of a task's output.
type LogPage struct {
	Chunks []LogChunk `json:"chunks,omitempty"`
	Next   LogCursor  `json:"next"`
	// More is set when the next page is ready, and Done when none follows.
	More bool `json:"more,omitempty"`
	Done bool `json:"done,omitempty"`
}

// LogChunk is output of one stream.
type LogChunk struct {
	Stream api.Stream `json:"stream"`
	Data   tes.Bytes  `json:"data"`
}

type pager struct {
	*taskOutput
	LogPage
	read func(api.OutputRequest) (api.OutputPage, error)
	size int
}

func nextLogPage(o *taskOutput, cursor LogCursor, read func(api.OutputRequest) (api.OutputPage, error)) (LogPage, error) {
	p := pager{taskOutput: o, LogPage: LogPage{Next: cursor}, read: read}
	p.Next.Runs = map[string]runCursor{}
	maps.Copy(p.Next.Runs, cursor.Runs)
	if p.Next.Unread++; o.unread == nil || errors.Is(o.unread, archive.ErrNotSet) {
		p.Next.Unread = 0
	}
	for _, run := range o.runs {
		at := p.Next.Runs[run.key()]
		at.Executor = run.executor
		caughtUp, err := p.catchUp(run, &at)
		if p.Next.Runs[run.key()] = at; err != nil || !caughtUp {
			return p.LogPage, err
		}
	}
	p.Done = !p.More && !p.expectsMore() && (o.record.Status.State.Final() || !cursor.Follow)
	return p.LogPage, nil
}

// expectsMore reports whether this reader should wait for what the archive is soon to give.
func (p *pager) expectsMore() bool {
	if status := p.record.Status; !p.Next.Follow {
		return p.pending() && status.State.Final() && time.Since(status.EndTime) < savingTime
	}
	return p.pending() || p.Next.Unread > 0 && p.Next.Unread < archiveTries
}

// catchUp adds what is new of a run to the page, and reports whether that was all.
func (p *pager) catchUp(run *executorRun, at *runCursor) (bool, error) {
	for asked, askedForNew := false, false; p.size < logPageBytes; {
		before := at.Offsets
		for _, stream := range streams {
			if err := p.copy(run, at, stream); err != nil {
				return false, err
			}
		}
		gap := slices.ContainsFunc(streams, func(s api.Stream) bool { return run.streams[s].after(*at.Of(s)) > *at.Of(s) })
		switch {
		case at.Offsets != before:
			asked = false
		case !asked && (gap || run.live && !askedForNew) && p.mayAsk(run, *at):
			p.ask(run, at, !gap)
			asked, askedForNew = true, true
		case !gap:
			return true, nil
		case p.awaits(run, *at):
			at.Exhausted = at.Exhausted || asked && !p.Next.Failing // Its log has been rotated.
			return false, nil
		default:
			p.skipGaps(run, at)
		}
	}
	p.More, at.Exhausted = true, false // The container's last page may not have fitted.
	return false, nil
}

// copy adds the piece that holds the next byte of a stream, if one does.
func (p *pager) copy(run *executorRun, at *runCursor, stream api.Stream) error {
	offset, all := at.Of(stream), run.streams[stream]
	var data []byte
	for p.size+len(data) < logPageBytes {
		from := *offset + int64(len(data))
		next, found := all.at(from)
		if !found {
			break
		}
		more := make([]byte, next.end()-from)
		if n, err := next.ReadAt(more, from-next.offset); n < len(more) {
			return err
		}
		data = append(data, more...)
	}
	// A page that is full ends with a line, so that the other stream cannot split one.
	if end := bytes.LastIndexByte(data, '\n') + 1; end > 0 && p.size+len(data) >= logPageBytes {
		data, p.size = data[:end], logPageBytes
	}
	if len(data) > 0 {
		p.announce(run, *at)
		p.emit(stream, data)
		*offset += int64(len(data))
	}
	return nil
}

// announce says so when the output goes on with another attempt at an executor.
func (p *pager) announce(run *executorRun, at runCursor) {
	if p.Next.Current == run.key() {
		return
	}
	p.Next.Current = run.key()
	begun := func(r *executorRun) bool {
		return r.executor == run.executor && p.Next.Runs[r.key()].Offsets != api.Offsets{}
	}
	if slices.ContainsFunc(p.runs[slices.Index(p.runs, run)+1:], begun) {
		p.say("this is more output of an earlier attempt at executor %d", run.executor)
		return
	}
	for key, other := range p.Next.Runs {
		if key != run.key() && other.Executor == run.executor && other.Offsets != (api.Offsets{}) && at.Offsets == (api.Offsets{}) {
			p.say("executor %d was retried, and its output starts again", run.executor)
			return
		}
	}
}

// mayAsk reports whether the run's container may have what the archive is not getting.
func (p *pager) mayAsk(run *executorRun, at runCursor) bool {
	status := p.record.Status
	return run.container.Name != "" && !at.Exhausted && !p.archivedLive() && !p.record.Closed && !status.Released &&
		(run.live || p.Next.Follow) && (status.Logs == nil || status.Logs.Progress != api.LogsSaved)
}

// ask adds the next page of a container's log to its run.
func (p *pager) ask(run *executorRun, at *runCursor, forNew bool) {
	page, err := p.read(api.OutputRequest{Container: run.container, From: at.Offsets, Wait: forNew && p.Next.Follow && len(p.Chunks) == 0})
	// The next page tries again, and the recorded tail comes in any case.
	if err != nil && !p.Next.Failing && !interrupted(err) {
		p.say("cannot read the live output of executor %d: %v", run.executor, err)
	}
	p.Next.Asked, p.Next.Failing, at.Exhausted = true, err != nil, page.Done
	p.More = p.More || len(page.Stdout.Data)+len(page.Stderr.Data) >= busyPageBytes
	run.add(page.Stdout, page.Stderr)
}

// awaits reports whether a gap is worth waiting for.
func (p *pager) awaits(run *executorRun, at runCursor) bool {
	return p.expectsMore() && (run.logged == nil || at.Stdout < run.logged.Stdout || at.Stderr < run.logged.Stderr)
}

func (p *pager) skipGaps(run *executorRun, at *runCursor) {
	for _, stream := range streams {
		offset := at.Of(stream)
		if next := run.streams[stream].after(*offset); next > *offset {
			p.announce(run, *at)
			p.say("%s", p.explainGap(run, stream, next-*offset))
			*offset = next
		}
	}
}

func (p *pager) say(format string, args ...any) {
	if p.Next.MidLine {
		p.emit(api.Stderr, []byte("\n"))
	}
	p.emit(api.Stderr, fmt.Appendf(nil, "stowage: "+format+"\n", args...))
}

func (p *pager) emit(stream api.Stream, data []byte) {
	p.Chunks, p.size = append(p.Chunks, LogChunk{Stream: stream, Data: data}), p.size+len(data)
	if stream == api.Stderr {
		p.Next.MidLine = data[len(data)-1] != '\n'
	}
}
