package cache

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// This file lets a task read entries in place. The task has a directory of hard links, which its executors
// mount read-only, and which shows them no other entry. A record of its own is locked for as long as that is in use.

const (
	leasePrefix = "lease-"
	// leaseGrace is for how long a lease outlasts its heartbeat. NFS may drop the lock of a worker that is alive.
	leaseGrace = time.Hour
)

// Lease makes the task's directory of links, and keeps it until release is called or the process ends.
func (c *Cache) Lease(ctx context.Context) (release func(), _ error) {
	key := leasePrefix + path.Base(c.settings.Links)
	held, unlock := context.WithCancel(context.WithoutCancel(ctx))
	mine, err := c.bounded(ctx, func(ctx context.Context, progress func()) (*entry, error) {
		e, err := c.await(ctx, held, key, shared, progress)
		if err != nil {
			return nil, err
		}
		// Workers of every profile must be able to add a directory, whichever user they run as.
		if parent := filepath.Join(c.settings.Dir, protocol.CacheLinks); os.Mkdir(parent, 0o700) == nil {
			_ = os.Chmod(parent, fs.ModePerm) // A filesystem with fixed modes refuses this, and may still serve.
		}
		return e, os.MkdirAll(filepath.Join(c.settings.Dir, c.settings.Links), 0o755)
	})
	if err != nil {
		unlock()
		return nil, err
	}
	return func() {
		defer unlock()
		// Another Pod of the task may have it too. If this fails, an eviction removes it.
		_, _ = c.bounded(held, func(ctx context.Context, _ func()) (*entry, error) {
			mine.unlock()
			return nil, c.remove(ctx, &stored{key: key})
		})
	}, nil
}

// Absent reports whether an error says that the worker has no cache mounted.
func Absent(err error) bool { return errors.Is(err, errNotMounted) }

// removeLinks does nothing for a key that is not a lease's.
func (c *Cache) removeLinks(key string) error {
	if task, isLease := strings.CutPrefix(key, leasePrefix); isLease && task != "" {
		return os.RemoveAll(filepath.Join(c.settings.Dir, protocol.CacheLinks, task))
	}
	return nil
}

// isLinked reports whether some task reads an entry in place.
func (c *Cache) isLinked(key string) bool {
	var stat syscall.Stat_t
	return syscall.Lstat(filepath.Join(c.dir, key+dataSuffix), &stat) == nil && stat.Nlink > 1
}
