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
)

var (
	// ErrNoObject says that nothing is at or below an S3 URL.
	ErrNoObject = errors.New("no such object, and none below it")
	errReplaced = errors.New("the object was replaced while it was being read")
)

func (e *endpoint) list(ctx context.Context, o object, hint tes.FileType) iter.Seq2[Item, error] {
	if name, mounted := e.read.serves(o); mounted {
		return listTree(e.read.tree, name)
	}
	return func(yield func(Item, error) bool) {
		// exact is the answer unless objects are found below the key.
		exact, exactErr := Item{}, ErrNoObject
		if !isDirKey(o.key) {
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
	api, err := e.connect()
	if err != nil {
		return false, err
	}
	options := minio.ListObjectsOptions{Prefix: dirKey(dir.key), Recursive: true}
	// Not limited: yield may wait for downloads, which would wait for the listing.
	err = e.host.retry(ctx, false, func(ctx context.Context) error {
		from := options.StartAfter
		for info := range api.ListObjectsIter(ctx, dir.bucket, options) {
			if info.Err != nil {
				return brokeOff(cmp.Or(context.Cause(ctx), info.Err), options.StartAfter != from)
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

func isDirKey(key string) bool { return key == "" || strings.HasSuffix(key, "/") }

func dirKey(key string) string {
	if isDirKey(key) {
		return key
	}
	return key + "/"
}

func (e *endpoint) listed(bucket, prefix string, info minio.ObjectInfo) (Item, error) {
	rel, below := strings.CutPrefix(info.Key, prefix)
	if below && rel == "" {
		return Item{Rel: ".", Dir: true}, nil
	}
	rel, marker := strings.CutSuffix(rel, "/")
	switch {
	case !below || rel == "." || !fs.ValidPath(rel):
		return Item{}, fmt.Errorf(`the key %q cannot be a file: it has an empty, "." or ".." part`, info.Key)
	case marker:
		return Item{Rel: rel, Dir: true}, nil
	}
	return e.item(rel, object{bucket: bucket, key: info.Key}, info.Size), nil
}

func (e *endpoint) item(rel string, o object, size int64) Item {
	return Item{Rel: rel, lookup: e.lookup(o, size), Fetch: func(ctx context.Context, dst *os.File) (Attributes, error) {
		if size <= e.partBytes {
			return e.getWhole(ctx, o, dst)
		}
		attributes, err := e.getRanges(ctx, o, dst)
		if errors.Is(err, errReplaced) || errors.Is(err, errCorrupt) {
			// No single range is to blame, so only a fresh start can help.
			return e.getRanges(ctx, o, dst)
		}
		return attributes, err
	}}
}

// getWhole needs no pin: one response holds one version, and describes it.
func (e *endpoint) getWhole(ctx context.Context, o object, dst *os.File) (attributes Attributes, err error) {
	err = e.call(ctx, func(ctx context.Context, api *minio.Core) error {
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
		attributes = s3Attributes(header)
		return s3Digests(header).verify(ctx, dst, n)
	})
	return attributes, err
}

func (e *endpoint) getRanges(ctx context.Context, o object, dst *os.File) (Attributes, error) {
	info, err := e.stat(ctx, o)
	if err != nil {
		return Attributes{}, err
	}
	if err := dst.Truncate(info.Size); err != nil {
		return Attributes{}, err
	}
	err = inParts(ctx, info.Size, e.partBytes, func(ctx context.Context, part span) error {
		return e.getRange(ctx, o, info.ETag, part, dst)
	})
	if err != nil {
		return Attributes{}, err
	}
	return s3Attributes(info.Headers), s3Digests(info.Headers).verify(ctx, dst, info.Size)
}

func (e *endpoint) getRange(ctx context.Context, o object, etag string, part span, dst *os.File) error {
	return e.call(ctx, func(ctx context.Context, api *minio.Core) error {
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
		return brokeOff(cmp.Or(err, io.ErrUnexpectedEOF), n > 0)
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
