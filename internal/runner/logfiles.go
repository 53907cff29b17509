package runner

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/runner/tree"
)

// maxRedirectedBytes is the size up to which a stream that the task sends to a file is taken for a log, and not for data.
const maxRedirectedBytes = 4 << 20

var errLogLimit = errors.New("the task's log has reached its limit")

// logFiles keeps the whole output of one run of an executor in the task's directory, from where a worker copies it to the archive.
type logFiles struct {
	stdout, stderr *logFile
	limit          int64
}

// newLogFiles returns files that keep nothing for a task with no archive.
func newLogFiles(c Container, logs *protocol.Logs, executor int) logFiles {
	var limit int64
	room := new(atomic.Int64)
	if logs != nil {
		limit = logs.MaxBytes
		room.Store(limit)
		earlier, _ := os.ReadDir(c.Task.logs())
		for _, entry := range earlier {
			if info, err := entry.Info(); err == nil {
				room.Add(-info.Size())
			}
		}
	}
	start := time.Now()
	file := func(stream protocol.Stream) *logFile {
		name := protocol.LogName{Start: start, Pod: c.pod(), Executor: executor, Stream: stream}
		return &logFile{path: filepath.Join(c.Task.logs(), name.String()), room: room}
	}
	return logFiles{stdout: file(protocol.Stdout), stderr: file(protocol.Stderr), limit: limit}
}

// finish says how much was kept, and why if that is not all.
func (l logFiles) finish(notes *messages) *protocol.Offsets {
	if l.limit == 0 {
		return nil
	}
	for _, f := range []*logFile{l.stdout, l.stderr} {
		if f.file != nil {
			f.err = errors.Join(f.err, f.file.Close())
		}
	}
	if err := errors.Join(l.stdout.err, l.stderr.err); errors.Is(err, errLogLimit) {
		notes.add("%v of %d bytes (archive.maxLogSize), so only the end of what followed is kept", errLogLimit, l.limit)
	} else if err != nil {
		notes.add("a part of the log could not be kept: %v", err)
	}
	return &protocol.Offsets{Stdout: l.stdout.size, Stderr: l.stderr.size}
}

// logFile holds the start of a stream, with no gap. It is made at the first write.
type logFile struct {
	path string
	// room is shared by the task's streams.
	room *atomic.Int64
	file *os.File
	size int64
	// err ends the keeping.
	err error
}

// Write never fails, since a command must not stop for the sake of its log.
func (f *logFile) Write(data []byte) (int, error) {
	if f.err == nil {
		f.err = f.keep(data)
	}
	return len(data), nil
}

func (f *logFile) keep(data []byte) (err error) {
	size := int64(len(data))
	fits := size + max(-size, min(0, f.room.Add(-size)))
	if fits > 0 && f.file == nil {
		if f.file, err = os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, tree.FileMode); err != nil {
			return err
		}
	}
	if fits > 0 {
		n, err := f.file.Write(data[:fits])
		if f.size += int64(n); err != nil {
			return fmt.Errorf("write to the workspace: %w", errors.Unwrap(err))
		}
		if f.size>>20 != (f.size-fits)>>20 && f.crowds() {
			return errors.New("it would fill the workspace; raise resources.disk_gb")
		}
	}
	if fits < size {
		return errLogLimit
	}
	return nil
}

// crowds reports whether the file is larger than the room that it leaves to the command.
func (f *logFile) crowds() bool {
	var volume unix.Statfs_t
	return unix.Fstatfs(int(f.file.Fd()), &volume) == nil && volume.Blocks > 0 && volume.Bavail*uint64(volume.Bsize) < uint64(f.size)
}

// keepRedirected keeps a stream that went to a file.
func (f *logFile) keepRedirected(file io.ReaderAt, size int64) {
	if size <= maxRedirectedBytes {
		_, _ = io.Copy(f, io.NewSectionReader(file, 0, size)) // The file itself is still there.
	}
}
