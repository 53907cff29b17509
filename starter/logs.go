package starter

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
)

// readTimeout bounds one read of live output, so that none outlives its reader for long.
const readTimeout = 30 * time.Second

// LogsOption adjusts [Client.Logs].
type LogsOption func(*logsOptions)

type logsOptions struct{ follow bool }

// WithFollow makes [Client.Logs] write output as it is produced, until the
// task's state is final.
func WithFollow() LogsOption {
	return func(o *logsOptions) { o.follow = true }
}

// Logs writes the output of a task's executors, in order and byte for byte.
// Without [WithFollow] that is the recorded tail of each finished executor.
// Where bytes are lost or an executor is retried, a line on stderr that starts
// with "stowage:" says so.
func (f follower) Logs(ctx context.Context, id api.TaskID, stdout, stderr io.Writer, options ...LogsOption) error {
	var o logsOptions
	for _, apply := range options {
		apply(&o)
	}
	t := transcript{
		stdout: stream{name: "stdout", to: stdout},
		stderr: stream{name: "stderr", to: stderr},
		read:   func(request api.OutputRequest) (api.OutputPage, error) { return f.source.ReadOutput(ctx, id, request) },
	}
	for p := (poller{source: f.source, id: id}); ; {
		record, err := p.next(ctx)
		switch {
		case err != nil:
			return err
		case record.Partial && o.follow:
			continue
		case record.Partial:
			return taskError(id, fmt.Errorf("%w: %s", ErrUnavailable, waitingForWorker))
		}
		if !leftNoStatus(record.Status) {
			t.catchUp(record.Status.Executors)
		}
		done := !o.follow || record.Status.State.Final()
		if live := record.Status.Live; live != nil && !done && t.follow(*live) {
			p.interval = minPollInterval
		}
		if done || t.err != nil {
			return t.err
		}
	}
}

// ReadOutput returns the next output of a running executor. [Client.Logs] joins such pages.
func (c *Client) ReadOutput(ctx context.Context, id api.TaskID, request api.OutputRequest) (api.OutputPage, error) {
	return call[api.OutputPage](ctx, c, api.WorkflowReadOutput, fmt.Sprintf("%s/output/%s", id, rand.Text()), readTimeout, request)
}

// transcript joins live pages and recorded tails, which overlap, into streams
// that hold each byte once.
type transcript struct {
	stdout, stderr stream
	read           func(api.OutputRequest) (api.OutputPage, error)

	// executor is the index of the executor that the streams' offsets belong to.
	executor int
	// finished holds when each executor before that one started.
	finished []time.Time
	attempt  attempt
	// err is the first failure of a writer. Nothing is written after it.
	err error
}

type stream struct {
	name   string
	to     io.Writer
	offset int64
	// midLine is set while the last byte written is not a line feed.
	midLine bool
}

// attempt is the container that is being followed, if any.
type attempt struct {
	container api.Container
	// exhausted is set once the container has nothing more to give.
	exhausted bool
	// failing is set while reads fail, so that a run of failures is told once.
	failing bool
}

// catchUp finishes each executor that has ended since the last call.
func (t *transcript) catchUp(results []api.ExecutorResult) {
	// A retry that starts over drops the results before it, and then has others.
	same := 0
	for same < min(len(results), t.executor) && results[same].StartTime.Equal(t.finished[same]) {
		same++
	}
	if same < t.executor {
		t.executor, t.finished = same, t.finished[:same]
		t.restart()
	}
	for ; t.executor < len(results); t.executor++ {
		result := results[t.executor]
		if result.Stdout.End() < t.stdout.offset || result.Stderr.End() < t.stderr.offset {
			// Only a retry that came and went between two polls has less output.
			t.restart()
		}
		// The container may still have what lies between here and the tails.
		for t.stdout.offset < result.Stdout.Offset || t.stderr.offset < result.Stderr.Offset {
			if !t.advance() {
				break
			}
		}
		t.emit(&t.stdout, result.Stdout)
		t.emit(&t.stderr, result.Stderr)
		t.finished = append(t.finished, result.StartTime)
		t.reset()
	}
}

// follow writes the next page of the running executor, and reports whether it held anything.
func (t *transcript) follow(live api.Container) bool {
	if t.following() && t.attempt.container != live {
		t.restart()
	}
	t.attempt.container = live
	return t.advance()
}

func (t *transcript) advance() bool {
	if !t.following() || t.attempt.exhausted || t.err != nil {
		return false
	}
	request := api.OutputRequest{Container: t.attempt.container, Stdout: t.stdout.offset, Stderr: t.stderr.offset}
	page, err := t.read(request)
	if err != nil {
		// The next poll tries again, and the recorded tail comes in any case.
		if !t.attempt.failing && !interrupted(err) {
			t.say("cannot read the live output of executor %d: %v", t.executor, err)
		}
		t.attempt.failing = true
		return false
	}
	t.attempt.failing, t.attempt.exhausted = false, page.Done
	t.emit(&t.stdout, page.Stdout)
	t.emit(&t.stderr, page.Stderr)
	return t.stdout.offset > request.Stdout || t.stderr.offset > request.Stderr
}

func (t *transcript) following() bool { return t.attempt.container != api.Container{} }

func (t *transcript) restart() {
	t.say("executor %d was retried, and its output starts again", t.executor)
	t.reset()
}

func (t *transcript) reset() {
	t.stdout.offset, t.stderr.offset, t.attempt = 0, 0, attempt{}
}

// emit writes the part of an excerpt that the stream has not had yet.
func (t *transcript) emit(s *stream, excerpt tes.Excerpt) {
	if excerpt.End() <= s.offset {
		return
	}
	if lost := excerpt.Offset - s.offset; lost > 0 {
		t.say("%d bytes of the %s of executor %d are no longer available", lost, s.name, t.executor)
	}
	t.write(s, excerpt.Data[max(s.offset-excerpt.Offset, 0):])
	s.offset = excerpt.End()
}

func (t *transcript) say(format string, args ...any) {
	if t.stderr.midLine {
		t.write(&t.stderr, []byte("\n"))
	}
	t.write(&t.stderr, fmt.Appendf(nil, "stowage: "+format+"\n", args...))
}

func (t *transcript) write(s *stream, data []byte) {
	if t.err != nil || len(data) == 0 {
		return
	}
	if _, err := s.to.Write(data); err != nil {
		t.err = fmt.Errorf("write the task's %s: %w", s.name, err)
	}
	s.midLine = data[len(data)-1] != '\n'
}

// ReadOutput returns the next output of a running executor.
func (r *Remote) ReadOutput(ctx context.Context, id api.TaskID, request api.OutputRequest) (api.OutputPage, error) {
	return about[api.OutputPage](ctx, r, id, message{method: http.MethodPost, path: RemotePath + "/tasks/%s/output", body: encode(request)})
}
