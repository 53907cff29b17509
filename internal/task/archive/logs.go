package archive

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"sync"
	"time"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// blockTimeout bounds the reading of one block.
const blockTimeout = 20 * time.Second

// ErrNotSet says that this process was not told of the archive.
var ErrNotSet = errors.New("they are in the archive; set archive.url, or go through the TES server")

// LogBlock is a stretch of one of a task's streams. It is fetched when it is read.
type LogBlock struct {
	protocol.LogName
	Offset, Size int64
	name         string
	fetch        func(name string) ([]byte, error)
}

// ReadAt implements io.ReaderAt, with offsets from the start of the block.
func (b LogBlock) ReadAt(data []byte, offset int64) (int, error) {
	content, err := b.fetch(b.name)
	if err == nil && int64(len(content)) < b.Size {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return 0, fmt.Errorf("read %s from the archive: %w", b.name, err)
	}
	n := copy(data, content[min(offset, b.Size):b.Size])
	if n < len(data) {
		return n, io.EOF
	}
	return n, nil
}

// Logs lists, within a time limit, the blocks in the directory of a task's logs. They can be read until ctx ends.
func (a Archive) Logs(ctx context.Context, dir string, timeout time.Duration) (blocks []LogBlock, _ error) {
	if a.URL == "" {
		return nil, ErrNotSet
	}
	listing, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	files, err := a.list(listing, dir)
	if err != nil {
		return nil, fmt.Errorf("the archive cannot be read: %w", err)
	}
	fetch := a.blockFetcher(ctx, dir)
	for _, f := range files {
		name, index, found := protocol.ParseLogName(f.name)
		if !found || index < 0 || f.size > protocol.LogBlockBytes {
			continue
		}
		block := LogBlock{LogName: name, Offset: index * protocol.LogBlockBytes, Size: f.size, name: f.name, fetch: fetch}
		// A block is listed just before what was written of it while it grew.
		switch last := len(blocks) - 1; {
		case last < 0 || blocks[last].LogName != name || blocks[last].Offset != block.Offset:
			blocks = append(blocks, block)
		case block.Size > blocks[last].Size:
			blocks[last] = block
		}
	}
	return blocks, nil
}

// blockFetcher remembers the last block, since readers take one in small steps.
func (a Archive) blockFetcher(ctx context.Context, dir string) func(name string) ([]byte, error) {
	var mu sync.Mutex
	var lastName string
	var last []byte
	return func(name string) ([]byte, error) {
		mu.Lock()
		defer mu.Unlock()
		if name == lastName {
			return last, nil
		}
		ctx, cancel := context.WithTimeout(ctx, blockTimeout)
		defer cancel()
		content, err := a.readUpTo(ctx, path.Join(dir, name), protocol.LogBlockBytes)
		if err == nil {
			lastName, last = name, content
		}
		return content, err
	}
}
