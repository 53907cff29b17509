package backup

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/api"
)

const (
	// chunksAtOnce is how many chunks one transfer holds in memory.
	chunksAtOnce = 4
	// smallAtOnce is how many requests without a chunk are under way.
	smallAtOnce = 16
	// writeGrace lets a chunk that is on its way arrive. If its request were cut off, it could appear after its backup has been removed.
	writeGrace = 10 * time.Second
)

var buffers = sync.Pool{New: func() any { return new([maxChunkBytes]byte) }}

func takeBuffer() *[maxChunkBytes]byte { return buffers.Get().(*[maxChunkBytes]byte) }

// Chunks is a stream that has been stored, and does not count yet.
type Chunks struct {
	sums  []checksum
	bytes int64
	// stale holds the chunks of earlier attempts that the stream does not have.
	stale map[string]int64
}

// Upload stores a stream, but for the chunks that are there already. It tells progress the size of each chunk, from several goroutines.
func (b *Bucket) Upload(ctx context.Context, at Address, stream io.Reader, progress func(bytes int64)) (Chunks, error) {
	stored, _, err := b.list(ctx, at.Folder())
	if err != nil {
		return Chunks{}, err
	}
	writing, cutOff := context.WithCancel(context.WithoutCancel(ctx))
	defer cutOff()
	group, ctx := errgroup.WithContext(ctx)
	defer context.AfterFunc(ctx, func() { time.AfterFunc(writeGrace, cutOff) })()
	group.SetLimit(chunksAtOnce - 1)

	var sums []*checksum
	var chunks Chunks
	for err == nil && ctx.Err() == nil {
		buffer, index, sum := takeBuffer(), len(sums), new(checksum)
		var n int
		if n, err = io.ReadFull(stream, buffer[:b.chunkBytes]); n == 0 || err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
			buffers.Put(buffer)
			break
		}
		if index == maxChunks {
			err = api.Permanentf("the volume is too large for one backup, which holds at most %d bytes", maxChunks*b.chunkBytes)
			break
		}
		sums, chunks.bytes = append(sums, sum), chunks.bytes+int64(n)
		group.Go(func() (err error) {
			defer buffers.Put(buffer)
			*sum = sha256.Sum256(buffer[:n])
			if name := chunkName(index, *sum); stored[name] != int64(n) {
				err = b.put(writing, at.Folder(), name, buffer[:n])
			}
			progress(int64(n))
			return err
		})
	}
	interrupted := ctx.Err()
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = nil
	}
	if err := cmp.Or(group.Wait(), interrupted, err); err != nil {
		return Chunks{}, err
	}
	for index, sum := range sums {
		chunks.sums = append(chunks.sums, *sum)
		delete(stored, chunkName(index, *sum))
	}
	chunks.stale = stored
	return chunks, nil
}

// Finish makes a backup count. The caller has made sure that chunks is the whole stream.
func (b *Bucket) Finish(ctx context.Context, m Manifest, chunks Chunks) (Manifest, error) {
	sums := encodeSums(chunks.sums)
	m.Version, m.Stream = Version, Stream{Bytes: chunks.bytes, ChunkBytes: b.chunkBytes, SumsSHA256: fmt.Sprintf("%x", sha256.Sum256(sums))}
	if err := m.validate(); err != nil {
		return m, api.Permanentf("the manifest of %s could not be read back: %v", m.At, err)
	}
	encoded, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return m, err
	}
	if err := b.deleteChunks(ctx, m.At, chunks.stale); err != nil {
		return m, err
	}
	if err := b.put(ctx, m.At.Folder(), sumsFile, sums); err != nil {
		return m, err
	}
	return m, b.put(ctx, m.At.Folder(), manifestFile, append(encoded, '\n'))
}

// Remove deletes a backup, finished or not. It accepts absence.
func (b *Bucket) Remove(ctx context.Context, at Address) error {
	objects, _, err := b.list(ctx, at.Folder())
	if Absent(err) {
		return nil
	}
	for _, name := range []string{manifestFile, sumsFile} {
		if _, exists := objects[name]; exists && err == nil {
			err = b.delete(ctx, at, name)
		}
	}
	if err != nil {
		return err
	}
	return b.deleteChunks(ctx, at, objects)
}

func (b *Bucket) deleteChunks(ctx context.Context, at Address, objects map[string]int64) error {
	var group errgroup.Group
	group.SetLimit(smallAtOnce)
	for name := range objects {
		if strings.HasPrefix(name, "chunk-") {
			group.Go(func() error { return b.delete(ctx, at, name) })
		}
	}
	return group.Wait()
}

func (b *Bucket) delete(ctx context.Context, at Address, name string) error {
	return explain("delete", at.Folder().child(name), b.objects.Delete(ctx, at.Folder().key(name)))
}
