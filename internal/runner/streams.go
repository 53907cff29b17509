package runner

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/runner/tree"
)

// lingerTime lets a helper such as tee finish after the command has. It is
// spent only when a background process still holds a stream.
const lingerTime = time.Second

// streams are a command's three standard files.
type streams struct {
	stdin          *os.File
	stdout, stderr *sink
}

func (e *execution) openStreams() (*streams, error) {
	s := new(streams)
	fail := func(field string, err error) (*streams, error) {
		s.close()
		return nil, fmt.Errorf("%s.%s: %w", e.field, field, err)
	}
	var err error
	if s.stdin, err = e.open(cmp.Or(e.executor.Stdin, tes.DevNull), os.O_RDONLY); err != nil {
		return fail("stdin", err)
	}
	if s.stdout, err = e.openSink(e.executor.Stdout, e.log.Stdout(), e.logFiles.stdout); err != nil {
		return fail("stdout", err)
	}
	if s.stderr, err = e.openSink(e.executor.Stderr, e.log.Stderr(), e.logFiles.stderr); err != nil {
		return fail("stderr", err)
	}
	// Two descriptors with offsets of their own would write over each other.
	if sameFile(s.stdout.file, s.stderr.file) {
		s.stderr.close()
		s.stderr = s.stdout
	}
	return s, nil
}

func (e *execution) openSink(name string, log io.Writer, kept *logFile) (*sink, error) {
	if name == "" {
		return pipeSink(io.MultiWriter(kept, lossy{log}), e.tailBytes)
	}
	file, err := e.open(name, os.O_RDWR|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return nil, err
	}
	return &sink{file: file, tail: protocol.Tail{Limit: e.tailBytes}, kept: kept}, nil
}

// open opens a stream's file. If the image's user may not make the file where
// the task names it, the task's own directory holds it instead.
func (e *execution) open(name string, flag int) (*os.File, error) {
	name = path.Clean(name)
	if name == tes.DevNull {
		return os.OpenFile(os.DevNull, flag, 0)
	}
	openBelow := func(root string) (*os.File, error) {
		if flag&os.O_CREATE != 0 {
			// An earlier executor may have removed it. If this fails, so does the open.
			_ = os.MkdirAll(filepath.Join(root, path.Dir(name)), tree.DirMode)
		}
		return os.OpenFile(filepath.Join(root, name), flag, tree.FileMode)
	}
	if !e.copier.isUnwritable(name) {
		file, err := openBelow(e.container.Root)
		if flag&os.O_CREATE == 0 || !forbidden(err) || e.copier.mounted(name) {
			return file, err
		}
		e.copier.unwritable[name] = true
	}
	return openBelow(e.container.Task.files())
}

func sameFile(a, b *os.File) bool {
	first, errA := a.Stat()
	second, errB := b.Stat()
	return errA == nil && errB == nil && os.SameFile(first, second)
}

func (s *streams) files() []*os.File { return []*os.File{s.stdin, s.stdout.file, s.stderr.file} }

// linger waits briefly for the last writer of each pipe to close it.
func (s *streams) linger() {
	deadline := time.Now().Add(lingerTime)
	for _, out := range []*sink{s.stdout, s.stderr} {
		if out.pipe == nil {
			continue
		}
		_ = out.file.Close()
		select {
		case <-out.drained:
		case <-time.After(time.Until(deadline)):
		}
	}
}

func (s *streams) close() {
	_ = s.stdin.Close()
	s.stdout.close()
	s.stderr.close()
}

// sink is where an output stream goes: a file, or a pipe to the log.
type sink struct {
	// file is the end that the command writes.
	file *os.File
	tail protocol.Tail
	// kept gets a copy of the file at the end.
	kept *logFile

	pipe    *os.File
	drained chan struct{}
}

func pipeSink(log io.Writer, tailBytes int) (*sink, error) {
	pipe, file, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	s := &sink{file: file, tail: protocol.Tail{Limit: tailBytes}, pipe: pipe, drained: make(chan struct{})}
	go s.drain(io.MultiWriter(&s.tail, log))
	return s, nil
}

func (s *sink) drain(out io.Writer) {
	defer close(s.drained)
	if _, err := io.Copy(out, s.pipe); !errors.Is(err, os.ErrDeadlineExceeded) {
		return
	}
	// finish has called time. What the pipe holds now still counts, but a
	// process that we could not kill might keep it open for ever.
	if held, err := unix.IoctlGetInt(int(s.pipe.Fd()), unix.TIOCINQ); err == nil && s.pipe.SetReadDeadline(time.Time{}) == nil {
		_, _ = io.CopyN(out, s.pipe, int64(held))
	}
}

// finish returns the tail of the stream.
func (s *sink) finish() tes.Excerpt {
	if s.pipe != nil {
		_ = s.pipe.SetReadDeadline(time.Now()) // A pipe always takes a deadline.
		<-s.drained
		return s.tail.Excerpt()
	}
	info, err := s.file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return tes.Excerpt{}
	}
	if s.kept != nil {
		s.kept.keepRedirected(s.file, info.Size())
		s.kept = nil // Both streams may share this sink.
	}
	data := make([]byte, min(info.Size(), int64(max(0, s.tail.Limit))))
	offset := info.Size() - int64(len(data))
	n, _ := s.file.ReadAt(data, offset) // A short tail is better than none.
	return tes.Excerpt{Offset: offset, Data: data[:n]}
}

// close accepts a nil sink, and files that are nil or closed.
func (s *sink) close() {
	if s != nil {
		_, _ = s.file.Close(), s.pipe.Close()
	}
}

// lossy keeps a broken log from stopping the command.
type lossy struct{ io.Writer }

func (l lossy) Write(data []byte) (int, error) {
	_, _ = l.Writer.Write(data)
	return len(data), nil
}
