package transfer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"

	"github.com/stowage-dev/stowage/internal/runner/tree"
)

// ErrOccupied says that Create did not find a URL to be free.
var ErrOccupied = errors.New("the URL is not known to be free")

var (
	errOtherFile  = fmt.Errorf("%w: another file lies there", ErrOccupied)
	errFilesBelow = fmt.Errorf("%w: a directory with files lies there", ErrOccupied)
)

// Create is Put for a URL at which nothing lies. It succeeds without writing
// if the very same bytes are there. Its error wraps ErrOccupied if anything
// else is, or if the store refuses to say.
func (c *Client) Create(ctx context.Context, url string, src *os.File) error {
	location, e, err := c.destination(url)
	if err != nil {
		return err
	}
	if e == nil {
		return c.inSlot(ctx, func() error { return c.local.create(ctx, location.Path, src) })
	}
	check := func() (same bool, err error) {
		err = c.inSlot(ctx, func() error {
			same, err = e.checkFree(ctx, Object{Bucket: location.Host, Key: location.Path}, src)
			return err
		})
		if hasStatus(err, http.StatusForbidden) {
			err = fmt.Errorf("%w: the store refuses to say what lies there: %w", ErrOccupied, err)
		}
		return same, err
	}
	if same, err := check(); same || err != nil {
		return err
	}
	switch err := c.put(ctx, url, src, true); {
	case hasStatus(err, http.StatusNotImplemented):
		return c.Put(ctx, url, src) // This store has no conditional writes.
	case hasStatus(err, http.StatusPreconditionFailed, http.StatusConflict):
		// Another writer came first, or an earlier try whose answer was lost.
		if same, err := check(); same || err != nil {
			return err
		}
		return errOtherFile
	default:
		return err
	}
}

// Occupied reports whether a file, or a directory with a file in it, lies at a URL.
func (c *Client) Occupied(ctx context.Context, url string) (bool, error) {
	location, e, err := c.destination(url)
	switch {
	case err != nil:
		return false, err
	case e == nil:
		return c.local.occupied(location.Path)
	}
	o := Object{Bucket: location.Host, Key: location.Path}
	if !isDirKey(o.Key) {
		if _, found, err := e.look(ctx, o); found || err != nil {
			return found, err
		}
	}
	return e.hasFilesBelow(ctx, o)
}

// look is stat for a key that may be absent. Where a policy allows only some
// prefixes to be listed, S3 refuses to say that a key is absent, except in a listing.
func (e *endpoint) look(ctx context.Context, o Object) (info Info, found bool, err error) {
	info, err = e.stat(ctx, o)
	if hasStatus(err, http.StatusNotFound) {
		return info, false, nil
	} else if !hasStatus(err, http.StatusForbidden) {
		return info, err == nil && info.Key == o.Key, err
	}
	// A key comes before all that begin with it.
	listed, _, err := e.listPage(ctx, o, "")
	if len(listed) == 0 {
		return Info{}, false, err
	}
	return listed[0], listed[0].Key == o.Key, err
}

// checkFree fails unless nothing is at a key, or an object that is the same as src.
func (e *endpoint) checkFree(ctx context.Context, o Object, src *os.File) (same bool, err error) {
	local, err := src.Stat()
	if err != nil {
		return false, err
	}
	info, found, err := e.look(ctx, o)
	switch {
	case err != nil:
		return false, err
	case !found:
		if found, err = e.hasFilesBelow(ctx, o); found {
			err = errFilesBelow
		}
		return false, err
	case info.Size != local.Size():
		return false, errOtherFile
	}
	if err = e.compare(ctx, o, info, src); errors.Is(err, ErrCorrupt) {
		err = errOtherFile
	}
	return err == nil, err
}

func (e *endpoint) hasFilesBelow(ctx context.Context, dir Object) (found bool, err error) {
	_, err = e.listBelow(ctx, dir, func(item Item, _ error) bool {
		found = !item.Dir // A key that cannot be a file's name is an object too.
		return !found
	})
	return found, err
}

func (l *local) occupied(name string) (bool, error) {
	for leaf, err := range l.tree.Leaves(name) {
		switch {
		case tree.Absent(err) || errors.Is(err, tree.ErrDangling):
		case err != nil && !tree.Unreadable(err):
			return false, l.explain(err)
		case err != nil || !leaf.Info.IsDir():
			return true, nil
		}
	}
	return false, nil
}

func (l *local) create(ctx context.Context, name string, src *os.File) error {
	found, err := l.occupied(name)
	if err == nil && !found {
		if err := l.put(ctx, name, src, true); !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	if err == nil {
		err = l.adopt(ctx, name, src)
	}
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w: the filesystem refuses to say what lies there: %w", ErrOccupied, err)
	}
	return err
}

// adopt counts the file at name as stored if it is the same as src.
func (l *local) adopt(ctx context.Context, name string, src *os.File) error {
	place, old, err := l.tree.Stat(name)
	if err != nil {
		return err
	}
	info, err := src.Stat()
	switch {
	case err != nil:
		return err
	case old.IsDir():
		return errFilesBelow
	case !old.Mode().IsRegular() || old.Size() != info.Size():
		return errOtherFile
	}
	file, err := place.Open()
	if err != nil {
		return err
	}
	defer file.Close()
	sum, err := checksum(ctx, "sha256", file)
	if err == nil {
		err = Checksums{{Algorithm: "sha256", Sum: sum}}.verify(ctx, src, info.Size())
	}
	if errors.Is(err, ErrCorrupt) {
		return errOtherFile
	} else if err != nil {
		return err
	}
	// Whoever wrote it may have been killed before it was synced.
	l.flusher.addDir(place.Parent())
	return l.flusher.add(file, place.Parent().Path)
}
