package backup

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/runner/transfer"
)

// Manifest reads a backup's manifest. For an unfinished backup, its error is Absent.
func (b *Bucket) Manifest(ctx context.Context, at Address) (Manifest, error) {
	var data []byte
	err := b.read(ctx, at.Folder(), manifestFile, func(content io.Reader, _ int64) (err error) {
		data, err = io.ReadAll(io.LimitReader(content, maxManifestBytes))
		return err
	})
	if err != nil {
		return Manifest{}, err
	}
	m, err := parseManifest(data)
	if err != nil {
		return m, invalidf("%s %v", at.Folder().child(manifestFile), err)
	}
	m.At = at
	return m, nil
}

func invalidf(format string, args ...any) error {
	return &api.PermanentError{Reason: api.ReasonInvalid, Message: fmt.Sprintf(format, args...)}
}

// Chain returns the backups that a restore reads, from the full one to that at an address. It checks that each of their chunks is there.
func (b *Bucket) Chain(ctx context.Context, at Address) (chain []Manifest, _ error) {
	for name := at.Name; name != ""; name = chain[0].Parent {
		if len(chain) == v1alpha1.LongestChain || slices.ContainsFunc(chain, func(m Manifest) bool { return m.At.Name == name }) {
			return nil, invalidf("%s does not lead back to a full backup", at)
		}
		m, err := b.Manifest(ctx, at.Sibling(name))
		if err == nil {
			err = b.checkPresent(ctx, m)
		}
		if err != nil {
			return nil, err
		}
		chain = slices.Insert(chain, 0, m)
	}
	return chain, nil
}

func (b *Bucket) checkPresent(ctx context.Context, m Manifest) error {
	sums, err := b.readSums(ctx, m)
	if err != nil {
		return err
	}
	stored, _, err := b.list(ctx, m.At.Folder())
	if err != nil {
		return err
	}
	for index, sum := range sums {
		name := chunkName(index, sum)
		switch size, exists := stored[name]; {
		case !exists:
			return invalidf("%s is missing", m.At.Folder().child(name))
		case size != m.Stream.sizeOf(index):
			return invalidf("%s is damaged: it has %d bytes, not %d", m.At.Folder().child(name), size, m.Stream.sizeOf(index))
		}
	}
	return nil
}

// Download writes one backup's stream, a chunk at a time, and each only once it has matched its checksum.
func (b *Bucket) Download(ctx context.Context, m Manifest, to io.Writer, progress func(bytes int64)) error {
	sums, err := b.readSums(ctx, m)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(chunksAtOnce)
	// Each chunk is written once the one before it has been.
	previous := make(chan struct{})
	close(previous)
	for index, sum := range sums {
		turn, written := previous, make(chan struct{})
		previous = written
		group.Go(func() error {
			buffer := takeBuffer()
			defer buffers.Put(buffer)
			chunk := buffer[:m.Stream.sizeOf(index)]
			if err := b.readChunk(ctx, m.At, chunkName(index, sum), sum, chunk); err != nil {
				return err
			}
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-turn:
			}
			if _, err := to.Write(chunk); err != nil {
				return err
			}
			progress(int64(len(chunk)))
			close(written)
			return nil
		})
		if err = ctx.Err(); err != nil {
			break
		}
	}
	return cmp.Or(group.Wait(), err)
}

func (b *Bucket) readChunk(ctx context.Context, at Address, name string, sum checksum, into []byte) error {
	return b.read(ctx, at.Folder(), name, func(content io.Reader, size int64) error {
		if size != int64(len(into)) {
			return transfer.ErrCorrupt
		}
		hash := sha256.New()
		if _, err := io.ReadFull(io.TeeReader(content, hash), into); err != nil {
			return err
		}
		if checksum(hash.Sum(nil)) != sum {
			return transfer.ErrCorrupt
		}
		return nil
	})
}
