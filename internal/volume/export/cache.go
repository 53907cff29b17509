package export

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

const (
	exportCache = "/proc/net/rpc/nfsd.export"
	// flushTimeout is how long Unpin waits for the cache's clock in place.
	flushTimeout = 10 * time.Second
)

// Unpin gets a withdrawn NFS export, whose path ends in suffix, out of the
// kernel's cache, where it keeps its filesystem busy.
//
// Flushes that come faster than one a second move the cache's clock ahead of
// the real one, and it then drops nothing until time has caught up. ZFS flushes
// at each try to unmount, so trying again would put that moment off for ever.
// Unpin therefore refuses until a flush can work.
func Unpin(ctx context.Context, suffix string) error {
	deadline := time.Now().Add(flushTimeout)
	// Others may flush during a wait, which drops the export or moves the clock on.
	for {
		// A host that serves no NFS has no cache.
		if content, _ := os.ReadFile(exportCache + "/content"); !cached(string(content), suffix) {
			return nil
		}
		next, err := nextFlush()
		switch {
		case err != nil:
			return err
		case !next.After(time.Now()):
			return exportfs(ctx, "-f")
		case next.After(deadline):
			return fmt.Errorf("%w: the kernel's export cache holds the filesystem until a burst of export changes has passed", ErrNotReady)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Until(next)):
		}
	}
}

// cached reports whether the cache's content has a path that ends in suffix. A
// tab follows each path.
func cached(content, suffix string) bool { return strings.Contains(unescape(content), suffix+"\t") }

// nextFlush returns the moment from which a flush drops what has expired.
func nextFlush() (time.Time, error) {
	stamp, err := os.ReadFile(exportCache + "/flush")
	if err != nil {
		return time.Time{}, err
	}
	flushed, err := strconv.ParseInt(strings.TrimSpace(string(stamp)), 10, 64)
	if err != nil {
		return time.Time{}, fmt.Errorf("read %s/flush: %w", exportCache, err)
	}
	return time.Unix(flushed+1, 0), nil
}
