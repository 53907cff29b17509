package starter

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/task/archive"
)

// This file finds what there is of a task's output. The archive, the tails in the record and a container's log each hold pieces of it, which overlap.

// listTimeout keeps an archive that is down from holding up what the record has.
const listTimeout = 3 * time.Second

var streams = []api.Stream{api.Stdout, api.Stderr}

// piece is a stretch of a stream.
type piece struct {
	offset, size int64
	io.ReaderAt
}

func (p piece) end() int64 { return p.offset + p.size }

// pieces are those of one stream, in any order.
type pieces []piece

// at returns the piece that goes furthest from an offset, if any holds that.
func (ps pieces) at(offset int64) (best piece, found bool) {
	for _, p := range ps {
		if p.offset <= offset && offset < p.end() && p.end() > best.end() {
			best, found = p, true
		}
	}
	return best, found
}

// after returns where the next piece past an offset starts, or that offset if none does.
func (ps pieces) after(offset int64) int64 {
	next := offset
	for _, p := range ps {
		if p.offset > offset && (next == offset || p.offset < next) {
			next = p.offset
		}
	}
	return next
}

// executorRun is one run of an executor.
type executorRun struct {
	executor int
	// container has only the Pod for a run that the status no longer tells of.
	container api.Container
	start     time.Time
	live      bool
	// logged is nil while it is not known how much was kept for the archive.
	logged  *api.Offsets
	streams map[api.Stream]pieces
}

func (r *executorRun) key() string { return fmt.Sprintf("%s/%d", r.container.Pod, r.executor) }

func (r *executorRun) add(stdout, stderr tes.Excerpt) {
	for stream, excerpt := range map[api.Stream]tes.Excerpt{api.Stdout: stdout, api.Stderr: stderr} {
		r.streams[stream] = append(r.streams[stream], piece{excerpt.Offset, int64(len(excerpt.Data)), bytes.NewReader(excerpt.Data)})
	}
}

// taskOutput is all that is known of a task's output at one moment.
type taskOutput struct {
	record Record
	// runs are in the order of their executors, and then of their starts.
	runs []*executorRun
	// archived counts the bytes in the archive, and unread says why that could not be asked.
	archived int64
	unread   error
}

// findOutput takes a record that was read before the call, so that the archive has all that the record says it has.
func (c *Client) findOutput(ctx context.Context, record Record) *taskOutput {
	logs := record.Status.Logs
	if logs == nil || logs.Progress == api.LogsInRecord {
		return newOutput(record, nil, nil)
	}
	blocks, err := c.archive.Logs(ctx, logs.Dir, listTimeout)
	// An idempotency key can give a new task the ID, and so the directory, of one whose history has gone.
	if slices.ContainsFunc(blocks, func(block archive.LogBlock) bool { return block.Start.Before(record.Created) }) {
		listing, cancel := context.WithTimeout(ctx, listTimeout)
		defer cancel()
		keys, err := c.archive.KeysOfTask(listing, record.ID)
		if err != nil {
			return newOutput(record, nil, err)
		}
		blocks = withoutEarlierTasks(blocks, keys, record.Created)
	}
	return newOutput(record, blocks, err)
}

// withoutEarlierTasks drops the blocks of those among keys that had closed when a task was created.
func withoutEarlierTasks(blocks []archive.LogBlock, keys []archive.Key, created time.Time) []archive.LogBlock {
	return slices.DeleteFunc(blocks, func(block archive.LogBlock) bool {
		return slices.ContainsFunc(keys, func(key archive.Key) bool { return key.Closed.Before(created) && block.Start.Before(key.Closed) })
	})
}

func newOutput(record Record, blocks []archive.LogBlock, unread error) *taskOutput {
	o, status := &taskOutput{record: record, unread: unread}, record.Status
	for i, result := range status.Executors {
		o.addResult(i, result)
	}
	if status.Unfinished != nil {
		o.addResult(len(status.Executors), *status.Unfinished)
	} else if status.Live != nil {
		o.run(len(status.Executors), *status.Live).live = true
	}
	for _, block := range blocks {
		run, stream := o.run(block.Executor, api.Container{Pod: block.Pod}), api.Stream(block.Stream)
		run.start, o.archived = block.Start, o.archived+block.Size
		run.streams[stream] = append(run.streams[stream], piece{block.Offset, block.Size, block})
	}
	slices.SortStableFunc(o.runs, func(a, b *executorRun) int {
		latest := time.Unix(1<<40, 0)
		return cmp.Or(cmp.Compare(a.executor, b.executor), cmp.Or(a.start, latest).Compare(cmp.Or(b.start, latest)))
	})
	return o
}

func (o *taskOutput) addResult(executor int, result api.ExecutorResult) {
	run := o.run(executor, result.Container)
	run.start, run.logged = result.StartTime, result.Logged
	run.add(result.Stdout, result.Stderr)
}

func (o *taskOutput) run(executor int, container api.Container) *executorRun {
	for _, run := range o.runs {
		if run.executor == executor && run.container.Pod == container.Pod {
			return run
		}
	}
	o.runs = append(o.runs, &executorRun{executor: executor, container: container, streams: map[api.Stream]pieces{}})
	return o.runs[len(o.runs)-1]
}

// atLimit reports whether the archive will take no more.
func (o *taskOutput) atLimit() bool {
	logs := o.record.Status.Logs
	return logs != nil && o.archived >= logs.MaxBytes
}

// pending reports whether the archive is soon to get more.
func (o *taskOutput) pending() bool {
	logs := o.record.Status.Logs
	return logs != nil && logs.Progress == "" && !o.record.Closed && o.unread == nil && !o.atLimit()
}

// archivedLive reports whether the archive is getting the output as it is printed.
func (o *taskOutput) archivedLive() bool {
	return o.pending() && o.record.Status.Logs.Live && o.archived > 0
}

// explainGap says what has become of bytes that no piece holds.
func (o *taskOutput) explainGap(run *executorRun, stream api.Stream, size int64) string {
	why := "are no longer available"
	switch logs := o.record.Status.Logs; {
	case logs == nil:
	case o.unread != nil:
		why = fmt.Sprintf("are left out: %v", o.unread)
	case o.atLimit():
		why = fmt.Sprintf("were not kept, since the task's log reached its limit of %d bytes", logs.MaxBytes)
	case !o.record.Closed && logs.Progress != api.LogsSaved:
		why = "are not in the archive yet"
	}
	return fmt.Sprintf("%d bytes of the %s of executor %d %s", size, stream, run.executor, why)
}
