package starter

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sort"
	"strings"
	"time"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/task/archive"
)

// tailTimeout keeps a busy worker from holding up the reading of a task.
const tailTimeout = 2 * time.Second

// LogFile is one stream of one attempt at an executor, as far as it had been written when it was opened.
// A line that starts with "stowage:" stands in for any part that was not kept.
type LogFile struct {
	*io.SectionReader
	Executor int
	// Attempt counts the earlier runs of the same executor.
	Attempt int
	Stream  api.Stream
}

// OpenLogs returns the streams of each executor that has begun, and of each attempt at it, in order.
// They can be read until ctx ends. It fails with [ErrUnavailable] while the archive cannot be read.
func (c *Client) OpenLogs(ctx context.Context, record Record) (files []LogFile, _ error) {
	o := c.findOutput(ctx, record)
	if o.unread != nil && !errors.Is(o.unread, archive.ErrNotSet) {
		return nil, taskError(record.ID, fmt.Errorf("%w: %w", ErrUnavailable, o.unread))
	}
	attempts := map[int]int{}
	for _, run := range o.runs {
		c.addLiveTail(ctx, o, run, protocol.MaxTailBytes)
		for _, stream := range streams {
			files = append(files, LogFile{SectionReader: o.open(run, stream), Executor: run.executor, Attempt: attempts[run.executor], Stream: stream})
		}
		attempts[run.executor]++
	}
	return files, nil
}

// addLiveTail asks the container of a running executor for what the archive is not getting.
func (c *Client) addLiveTail(ctx context.Context, o *taskOutput, run *executorRun, size int) {
	if run.live && !o.archivedLive() {
		ctx, cancel := context.WithTimeout(ctx, tailTimeout)
		defer cancel()
		page, _ := c.readOutput(ctx, o.record.ID, api.OutputRequest{Container: run.container, TailBytes: size})
		run.add(page.Stdout, page.Stderr)
	}
}

// WithLiveTails returns a record whose Status.Unfinished holds the end of a running executor's output, if that can be had quickly.
func (c *Client) WithLiveTails(ctx context.Context, record Record) Record {
	status := &record.Status
	if status.Live == nil || status.TailBytes == 0 || len(status.Phases) == 0 {
		return record
	}
	ctx, cancel := context.WithTimeout(ctx, listTimeout+tailTimeout)
	defer cancel()
	o := c.findOutput(ctx, record)
	run := o.run(len(status.Executors), *status.Live)
	c.addLiveTail(ctx, o, run, status.TailBytes)
	status.Unfinished = &api.ExecutorResult{
		ExitCode: api.NoExitCode, StartTime: status.Phases[len(status.Phases)-1].Start, Container: run.container,
		Stdout: tailOf(run.streams[api.Stdout], status.TailBytes), Stderr: tailOf(run.streams[api.Stderr], status.TailBytes),
	}
	return record
}

func tailOf(stream pieces, size int) (tail tes.Excerpt) {
	for _, p := range stream {
		tail.Offset = max(tail.Offset, p.end())
	}
	for len(tail.Data) < size {
		p, found := stream.at(tail.Offset - 1)
		data := make([]byte, min(int64(size-len(tail.Data)), tail.Offset-p.offset))
		if !found {
			break
		}
		if n, _ := p.ReadAt(data, tail.Offset-p.offset-int64(len(data))); n < len(data) {
			break
		}
		tail.Offset, tail.Data = tail.Offset-int64(len(data)), append(data, tail.Data...)
	}
	return tail
}

func (o *taskOutput) open(run *executorRun, stream api.Stream) *io.SectionReader {
	var parts []*io.SectionReader
	for offset, all := int64(0), run.streams[stream]; ; {
		if p, found := all.at(offset); found {
			parts, offset = append(parts, io.NewSectionReader(p, offset-p.offset, p.end()-offset)), p.end()
			continue
		}
		next := all.after(offset)
		if next == offset {
			return joined(parts)
		}
		notice := "stowage: " + o.explainGap(run, stream, next-offset) + "\n"
		if offset > 0 {
			notice = "\n" + notice
		}
		parts, offset = append(parts, io.NewSectionReader(strings.NewReader(notice), 0, int64(len(notice)))), next
	}
}

// JoinLogs returns files as one.
func JoinLogs(files []LogFile) *io.SectionReader {
	parts := make([]*io.SectionReader, len(files))
	for i, file := range files {
		parts[i] = file.SectionReader
	}
	return joined(parts)
}

func joined(parts []*io.SectionReader) *io.SectionReader {
	var all sequence
	var size int64
	for _, part := range parts {
		all, size = append(all, piece{size, part.Size(), part}), size+part.Size()
	}
	return io.NewSectionReader(all, 0, size)
}

// sequence holds pieces that follow one another.
type sequence []piece

func (s sequence) ReadAt(data []byte, offset int64) (read int, _ error) {
	for _, p := range s[sort.Search(len(s), func(i int) bool { return s[i].end() > offset }):] {
		at := offset + int64(read)
		want := data[read:][:min(int64(len(data)-read), p.end()-at)]
		n, err := p.ReadAt(want, at-p.offset)
		if read += n; n < len(want) || read == len(data) {
			return read, err
		}
	}
	return read, io.EOF
}
