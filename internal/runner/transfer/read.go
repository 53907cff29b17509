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

	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/api/tes"
)

// ErrNoObject says that nothing is at or below the URL of an object.
var ErrNoObject = errors.New("no such object, and none below it")

func (e *endpoint) list(ctx context.Context, o Object, hint tes.FileType) iter.Seq2[Item, error] {
	if name, mounted := e.read.serves(o); mounted {
		return listTree(e.read.tree, name)
	}
	return func(yield func(Item, error) bool) {
		// exact is the answer unless objects are found below the key.
		exact, size, exactErr := e.exact(ctx, o)
		if exactErr == nil && size > 0 && hint != tes.Directory || exactErr != nil && !errors.Is(exactErr, ErrNoObject) && !hasStatus(exactErr, http.StatusForbidden) {
			yield(exact, exactErr)
			return
		}
		// A policy may deny the key and allow the prefix, and some tools mark a directory with an empty object.
		switch found, err := e.listBelow(ctx, o, yield); {
		case err != nil && (found || exactErr != nil || !hasStatus(err, http.StatusForbidden)):
			yield(Item{}, err)
		case !found:
			yield(exact, exactErr)
		}
	}
}

// exact returns what is at a key itself.
func (e *endpoint) exact(ctx context.Context, o Object) (_ Item, size int64, _ error) {
	bare := o
	if e.Kind == tes.SchemeAzure {
		bare.Key = strings.TrimSuffix(o.Key, "/") // Its marker has the directory's name.
	}
	if isDirKey(bare.Key) {
		return Item{}, 0, ErrNoObject
	}
	switch info, err := e.stat(ctx, bare); {
	case err != nil && !hasStatus(err, http.StatusNotFound):
		return Item{}, 0, err
	case err == nil && isDirKey(info.Key):
		return Item{Rel: ".", Dir: true}, 0, nil
	case err == nil && bare == o:
		return e.item(".", o, info), info.Size, nil
	}
	return Item{}, 0, ErrNoObject
}

// listBelow yields the objects below a key, and reports whether there were any.
func (e *endpoint) listBelow(ctx context.Context, dir Object, yield func(Item, error) bool) (found bool, _ error) {
	dir.Key = dirKey(dir.Key)
	for page := ""; ; {
		objects, next, err := e.listPage(ctx, dir, page)
		if err != nil {
			return found, err
		}
		for _, info := range objects {
			if found = true; !yield(e.listed(dir, info)) {
				return true, nil
			}
		}
		if page = next; page == "" {
			return found, nil
		}
	}
}

func (e *endpoint) listPage(ctx context.Context, prefix Object, page string) (objects []Info, next string, err error) {
	err = e.call(ctx, func(ctx context.Context, store Store) error {
		objects, next, err = store.List(ctx, prefix, page)
		return err
	})
	return objects, next, err
}

func isDirKey(key string) bool { return key == "" || strings.HasSuffix(key, "/") }

func dirKey(key string) string {
	if isDirKey(key) {
		return key
	}
	return key + "/"
}

func (e *endpoint) listed(dir Object, info Info) (Item, error) {
	rel, below := strings.CutPrefix(info.Key, dir.Key)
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
	return e.item(rel, Object{Bucket: dir.Bucket, Key: info.Key}, info), nil
}

func (e *endpoint) item(rel string, o Object, info Info) Item {
	return Item{Rel: rel, lookup: e.lookup(o, info), Fetch: func(ctx context.Context, dst *os.File) (Attributes, error) {
		if info.Size <= e.partBytes {
			return e.getWhole(ctx, o, dst)
		}
		attributes, err := e.getParts(ctx, o, dst)
		if errors.Is(err, ErrReplaced) || errors.Is(err, ErrCorrupt) {
			// No single part is to blame, so only a fresh start can help.
			return e.getParts(ctx, o, dst)
		}
		return attributes, err
	}}
}

// getWhole needs no pin: one response holds one version, and describes it.
func (e *endpoint) getWhole(ctx context.Context, o Object, dst *os.File) (attributes Attributes, err error) {
	err = e.call(ctx, func(ctx context.Context, store Store) error {
		body, info, err := store.Read(ctx, o)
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
		attributes = info.Attributes
		return info.Checksums.verify(ctx, dst, n)
	})
	return attributes, err
}

func (e *endpoint) getParts(ctx context.Context, o Object, dst *os.File) (Attributes, error) {
	info, err := e.stat(ctx, o)
	if err != nil {
		return Attributes{}, err
	}
	if err := dst.Truncate(info.Size); err != nil {
		return Attributes{}, err
	}
	err = inParts(ctx, info.Size, e.partBytes, func(ctx context.Context, part Part) error {
		return e.getPart(ctx, o, info.Revision, part, dst)
	})
	if err != nil {
		return Attributes{}, err
	}
	return info.Attributes, info.Checksums.verify(ctx, dst, info.Size)
}

func (e *endpoint) getPart(ctx context.Context, o Object, revision string, part Part, dst *os.File) error {
	return e.call(ctx, func(ctx context.Context, store Store) error {
		body, err := store.ReadPart(ctx, o, revision, part)
		if hasStatus(err, http.StatusPreconditionFailed) {
			return ErrReplaced
		} else if err != nil {
			return err
		}
		defer body.Close()
		n, err := stream(ctx, io.NewOffsetWriter(dst, part.Start), body)
		if n == part.Size() {
			return nil
		}
		part.Start += n // Another try goes on from here.
		return brokeOff(cmp.Or(err, io.ErrUnexpectedEOF), n > 0)
	})
}

// inParts works on the parts of an object in parallel, until one fails.
func inParts(ctx context.Context, size, partSize int64, work func(context.Context, Part) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(streams)
	for i, start := 0, int64(0); start < size && running.Err() == nil; i, start = i+1, start+partSize {
		group.Go(func() error { return work(running, Part{Index: i, Start: start, End: min(start+partSize, size)}) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}
