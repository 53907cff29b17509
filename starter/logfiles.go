package starter

import (
	"bytes"
	"context"
	"io"

	"github.com/stowage-dev/stowage/api"
)

// LogFile is one stream of one attempt at an executor, as far as it had been written when it was opened.
// A line that starts with "stowage:" stands in for any part that was not kept.
type LogFile struct {
	*io.SectionReader
	Executor int
	// Attempt counts the earlier runs of the same executor.
	Attempt int
	Stream  api.Stream
}

// OpenLogs returns the streams of each executor that has begun, in the order in which they ran.
// They can be read until ctx ends.
func (c *Client) OpenLogs(_ context.Context, record Record) (files []LogFile, _ error) {
	open := func(data []byte) *io.SectionReader {
		return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
	}
	for i, result := range record.Status.Executors {
		files = append(files, LogFile{SectionReader: open(result.Stdout.Data), Executor: i, Stream: api.Stdout},
			LogFile{SectionReader: open(result.Stderr.Data), Executor: i, Stream: api.Stderr})
	}
	return files, nil
}
