package cache

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"sync"
)

const (
	chunkBytes = 1 << 20
	// syncBytes keeps each sync short enough not to look like a filesystem that hangs.
	syncBytes = 256 << 20
)

var errOutput = errors.New("the task's file cannot be written")

// copyAndSum copies the first size bytes of src, and returns their CRC-32C.
func copyAndSum(ctx context.Context, dst io.Writer, src io.ReaderAt, size int64, progress func()) (uint32, error) {
	sum, chunk := crc32.New(crc32.MakeTable(crc32.Castagnoli)), make([]byte, min(size, chunkBytes))
	both := io.MultiWriter(dst, sum)
	for at := int64(0); at < size && ctx.Err() == nil; at += chunkBytes {
		chunk = chunk[:min(size-at, chunkBytes)]
		if _, err := src.ReadAt(chunk, at); err != nil {
			return 0, err
		}
		if _, err := both.Write(chunk); err != nil {
			return 0, err
		}
		progress()
	}
	return sum.Sum32(), ctx.Err()
}

type syncingWriter struct {
	file     *os.File
	unsynced int
}

func (w *syncingWriter) Write(chunk []byte) (int, error) {
	n, err := w.file.Write(chunk)
	if w.unsynced += n; err == nil && w.unsynced >= syncBytes {
		w.unsynced, err = 0, w.file.Sync()
	}
	return n, err
}

// output is a task's file, which an operation that was left behind must not write to later.
type output struct {
	mu   sync.Mutex
	file *os.File
	// link is where a link would serve instead. Only the operation that set linked may be asked for it, once that has ended.
	link   string
	linked bool
}

// stop returns once no write is under way, and refuses all others.
func (o *output) stop() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.file = nil
}

func (o *output) WriteAt(chunk []byte, at int64) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	n, err := o.file.WriteAt(chunk, at)
	if err != nil {
		err = fmt.Errorf("%w: %w", errOutput, err)
	}
	return n, err
}

func (o *output) clone(ctx context.Context, src *os.File, size int64, progress func()) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.file == nil {
		return errOutput
	}
	return clone(ctx, o.file, src, size, progress)
}

// tryLink reports whether a link is wanted, and could be made.
func (o *output) tryLink(data string) bool {
	if o.link == "" {
		return false
	}
	_ = os.Remove(o.link) // An earlier Pod may have left one.
	o.linked = os.MkdirAll(filepath.Dir(o.link), 0o755) == nil && os.Link(data, o.link) == nil
	return o.linked
}
