package transfer

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"time"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/runner/tree"
)

const firstPoll, lastPoll = 50 * time.Millisecond, 2 * time.Second

// route is a mount of a part of a bucket. A nil route serves nothing.
type route struct {
	bucket   string
	settings *protocol.Route
	tree     *tree.Tree
}

func newRoute(bucket string, settings *protocol.Route) *route {
	if settings == nil {
		return nil
	}
	mount := tree.Confine(settings.MountPath)
	mount.KeepModes, mount.HideTemporaries = true, true
	return &route{bucket: bucket, settings: settings, tree: mount}
}

func (r *route) close() {
	if r != nil {
		r.tree.Close()
	}
}

// serves returns the path of an object in the mount, if it has one.
func (r *route) serves(o Object) (string, bool) {
	if r == nil || r.bucket != "" && r.bucket != o.Bucket {
		return "", false
	}
	rel, ok := r.settings.Rel(o.Key)
	// A path cannot spell the key a//b, and a/b is another object.
	return path.Join(r.settings.MountPath, rel), ok && path.Clean(rel) == rel && !path.IsAbs(rel)
}

func (r *route) put(ctx context.Context, name string, src *os.File) error {
	place, err := r.tree.Locate(name)
	if err != nil {
		return err
	}
	return place.Overwrite(func(dst *os.File) error {
		if err := tree.Copy(ctx, dst, src); err != nil {
			return err
		}
		return syncFile(dst)
	})
}

// await returns once the S3 API shows an object with the content of src. A
// mount may publish long after close, or never. Only content tells the new
// object from an old one: sizes repeat, and times are coarse and skewed.
func (e *endpoint) await(ctx context.Context, o Object, src *os.File) error {
	local, err := src.Stat()
	if err != nil {
		return err
	}
	timeout := e.write.settings.Timeout
	deadline := time.Now().Add(timeout)
	rejected := "none"
	for pause := firstPoll; ; pause = min(2*pause, lastPoll) {
		info, err := e.stat(ctx, o)
		if seen := info.Version; err == nil && info.Size == local.Size() && seen != rejected {
			if err = e.compare(ctx, o, info, src); err == nil {
				return nil
			}
			if errors.Is(err, ErrCorrupt) {
				rejected = seen
			}
		}
		switch {
		// Without the right to list a bucket, an absent object is a forbidden one.
		case err != nil && !errors.Is(err, ErrCorrupt) && !hasStatus(err, http.StatusNotFound) && !hasStatus(err, http.StatusForbidden):
			return fmt.Errorf("check the write to %s: %w", e.write.settings.MountPath, err)
		case time.Now().After(deadline):
			return fmt.Errorf("it was written to %s, but after %s the S3 API %s; check the mount, or raise MountedWrite.Timeout",
				e.write.settings.MountPath, timeout, shows(err))
		}
		if err := sleep(ctx, min(pause, time.Until(deadline))); err != nil {
			return err
		}
	}
}

func shows(err error) string {
	switch {
	case hasStatus(err, http.StatusNotFound):
		return "shows no such object"
	case hasStatus(err, http.StatusForbidden):
		return "denies access to the object"
	}
	return "still shows other content"
}

// compare returns ErrCorrupt if an object differs from src. It reads the
// object only when the server has no checksum for it.
func (e *endpoint) compare(ctx context.Context, o Object, info Info, src *os.File) error {
	want := info.Checksums
	if len(want) > 0 && !want[0].inMetadata {
		return want.verify(ctx, src, info.Size)
	}
	err := e.call(ctx, func(ctx context.Context, store Store) error {
		body, _, err := store.Read(ctx, o)
		if err != nil {
			return err
		}
		defer body.Close()
		sum, err := checksum(ctx, "sha256", body)
		want = Checksums{{Algorithm: "sha256", Sum: sum}}
		return err
	})
	if err != nil {
		return err
	}
	return want.verify(ctx, src, info.Size)
}
