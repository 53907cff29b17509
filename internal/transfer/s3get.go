package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"net/http"
	"os"
	"strings"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/tree"
)

var (
	errNoObject = errors.New("no such object, and none below it")
	errReplaced = errors.New("the object was replaced while it was being read")
)

func (e *endpoint) list(ctx context.Context, o object, hint tes.FileType) iter.Seq2[Item, error] {
	if name, mounted := e.read.serves(o); mounted {
		return listTree(e.read.tree, name)
	}
	return func(yield func(Item, error) bool) {
		// exact is the answer unless objects are found below the key.
		exact, exactErr := Item{}, errNoObject
		if o.key != "" && !strings.HasSuffix(o.key, "/") {
			switch info, err := e.stat(ctx, o); {
			case hasStatus(err, http.StatusNotFound):
			case err != nil && !hasStatus(err, http.StatusForbidden):
				yield(Item{}, err)
				return
			default:
				// A policy may deny the key and allow the prefix, and some tools
				// mark a directory with an empty object.
				exact, exactErr = e.item(".", o, info.Size), err
				if err == nil && info.Size > 0 && hint != tes.Directory {
					yield(exact, nil)
					return
				}
			}
		}
		switch found, err := e.listBelow(ctx, o, yield); {
		case err != nil && (found || exactErr != nil || !hasStatus(err, http.StatusForbidden)):
			yield(Item{}, err)
		case !found:
			yield(exact, exactErr)
		}
	}
}

// listBelow yields the objects below a key, and reports whether there were any.
func (e *endpoint) listBelow(ctx context.Context, dir object, yield func(Item, error) bool) (bool, error) {
	options := minio.ListObjectsOptions{Prefix: dirKey(dir.key), Recursive: true}
	err := e.call(ctx, func(api *minio.Core) error {
		for info := range api.ListObjectsIter(ctx, dir.bucket, options) {
			if info.Err != nil {
				return info.Err
			}
			options.StartAfter = info.Key // Another try goes on from here.
			if !yield(e.listed(dir.bucket, options.Prefix, info)) {
				return errStopped
			}
		}
		return ctx.Err()
	})
	if errors.Is(err, errStopped) {
		err = nil
	}
	return options.StartAfter != "", err
}

var errStopped = errors.New("the caller has seen enough")

func dirKey(key string) string {
	if key == "" || strings.HasSuffix(key, "/") {
		return key
	}
	return key + "/"
}

func (e *endpoint) listed(bucket, prefix string, info minio.ObjectInfo) (Item, error) {
	rel, below := strings.CutPrefix(info.Key, prefix)
	if below && rel == "" {
		return Item{Rel: ".", Mode: fs.ModeDir}, nil
	}
	rel, marker := strings.CutSuffix(rel, "/")
	switch {
	case !below || rel == "." || !fs.ValidPath(rel):
		return Item{}, fmt.Errorf(`the key %q cannot be a file: it has an empty, "." or ".." part`, info.Key)
	case marker:
		return Item{Rel: rel, Mode: fs.ModeDir}, nil
	}
	return e.item(rel, object{bucket: bucket, key: info.Key}, info.Size), nil
}

func (e *endpoint) item(rel string, o object, size int64) Item {
	return Item{Rel: rel, Mode: tree.FileMode, Fetch: func(ctx context.Context, dst *os.File) error {
		if size <= e.partBytes {
			return e.getWhole(ctx, o, dst)
		}
		err := e.getRanges(ctx, o, dst)
		if errors.Is(err, errReplaced) || errors.Is(err, errCorrupt) {
			// No single range is to blame, so only a fresh start can help.
			return e.getRanges(ctx, o, dst)
		}
		return err
	}}
}

// getWhole needs no pin: one response holds one version, and describes it.
func (e *endpoint) getWhole(ctx context.Context, o object, dst *os.File) error {
	return e.call(ctx, func(api *minio.Core) error {
		body, info, header, err := api.GetObject(ctx, o.bucket, o.key, withChecksums())
		if err != nil {
			return err
		}
		defer body.Close()
		n, err := stream(ctx, io.NewOffsetWriter(dst, 0), body)
		switch {
		case err != nil:
			return err
		case info.Size >= 0 && n != info.Size:
			return fmt.Errorf("got %d of %d bytes: %w", n, info.Size, io.ErrUnexpectedEOF)
		}
		// An earlier try may have read a longer version.
		if err := dst.Truncate(n); err != nil {
			return err
		}
		return s3Digests(header).verify(ctx, dst, n)
	})
}

func (e *endpoint) getRanges(ctx context.Context, o object, dst *os.File) error {
	info, err := e.stat(ctx, o)
	if err != nil {
		return err
	}
	if err := dst.Truncate(info.Size); err != nil {
		return err
	}
	err = inParts(ctx, info.Size, e.partBytes, func(ctx context.Context, part span) error {
		return e.getRange(ctx, o, info.ETag, part, dst)
	})
	if err != nil {
		return err
	}
	return s3Digests(info.Headers).verify(ctx, dst, info.Size)
}

func (e *endpoint) getRange(ctx context.Context, o object, etag string, part span, dst *os.File) error {
	return e.call(ctx, func(api *minio.Core) error {
		var options minio.GetObjectOptions
		if err := errors.Join(options.SetMatchETag(etag), options.SetRange(part.start, part.end-1)); err != nil {
			return err
		}
		body, info, _, err := api.GetObject(ctx, o.bucket, o.key, options)
		if hasStatus(err, http.StatusPreconditionFailed) {
			return errReplaced
		} else if err != nil {
			return err
		}
		defer body.Close()
		switch {
		case info.ETag != etag:
			return errReplaced
		case info.Size != part.size():
			return fmt.Errorf("the server answered a range of %d bytes with %d", part.size(), info.Size)
		}
		n, err := stream(ctx, io.NewOffsetWriter(dst, part.start), body)
		if n == part.size() {
			return nil
		}
		part.start += n // Another try goes on from here.
		return cmp.Or(err, io.ErrUnexpectedEOF)
	})
}

// span is a stretch of an object.
type span struct {
	index      int
	start, end int64
}

func (s span) size() int64 { return s.end - s.start }

// inParts works on the spans of an object in parallel, until one fails.
func inParts(ctx context.Context, size, partSize int64, work func(context.Context, span) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(streams)
	for i, start := 0, int64(0); start < size && running.Err() == nil; i, start = i+1, start+partSize {
		group.Go(func() error { return work(running, span{index: i, start: start, end: min(start+partSize, size)}) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}
