// Package cache keeps copies of remote files in a directory that the workers of many tasks share.
//
// An entry is two files. Its data appears by rename, and never changes. Its record describes the data and is
// also its lock: shared by those who read the data, and exclusive for one who fetches or evicts it. The locks save
// work, but no result depends on them, since data is served only if it matches its record. Whatever goes wrong
// here, the caller fetches the file as if there were no cache.
package cache

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// MinBytes is the size below which asking a source for a file's version costs as much as fetching the file.
const MinBytes = 64 << 10

const defaultTimeout = 30 * time.Second

var (
	errTimeout  = errors.New("it has stopped answering, or so has a task that fetches the same file")
	errTooLarge = errors.New("the file is larger than the cache")
	errChanged  = errors.New("the file changed while it was being fetched")
)

// File is one version of a remote file.
type File struct {
	// URL says where it lies, and holds no signature. Name is the same for people to read, and holds no secret of any kind.
	URL, Name  string
	Version    string
	Size       int64
	ModTime    time.Time
	Executable bool
}

// Target is where a task wants a file.
type Target struct {
	File *os.File
	// Link, if set, is a path below the task's Lease. A link there serves in place of a copy in File.
	Link string
}

// Cache is one worker's use of the directory. It is safe for concurrent use.
type Cache struct {
	dir      string
	settings protocol.Cache
	// timeout is for how long an operation may make no progress. After that, the cache is not used again.
	timeout time.Duration

	fullAt atomic.Pointer[time.Time]

	mu      sync.Mutex
	usage   protocol.CacheUsage
	failure error
	// down is set once the directory has hung, or is missing.
	down bool
}

// New returns the cache below a directory. It touches nothing until it is used.
func New(settings protocol.Cache) *Cache {
	return &Cache{dir: filepath.Join(settings.Dir, "entries"), settings: settings, timeout: defaultTimeout}
}

// Usage returns what Get has done so far, and the first thing that went wrong.
func (c *Cache) Usage() (protocol.CacheUsage, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.usage, c.failure
}

// Holds reports whether a file of this size is worth a call to Get or Put.
func (c *Cache) Holds(size int64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.down && size >= MinBytes && size <= c.settings.MaxBytes
}

// Get gives a target a file that the caller has just seen at its source, and reports whether it did so by a link. Unless the
// file is in the cache, or another worker is fetching it, Get calls fetch, which reports whether it got that very version.
func (c *Cache) Get(ctx context.Context, file File, dst Target, fetch func() (same bool, err error)) (linked bool, _ error) {
	locked, unlock := context.WithCancel(ctx)
	defer unlock()
	out := &output{file: dst.File}
	if dst.Link != "" {
		out.link = filepath.Join(c.settings.Dir, c.settings.Links, dst.Link)
	}
	mine, err := c.bounded(locked, func(ctx context.Context, progress func()) (*entry, error) {
		return c.readOrClaim(ctx, locked, file, out, progress)
	})
	out.stop()
	if c.count(file, err == nil && mine == nil); err == nil && mine == nil {
		return out.linked, nil
	}
	if err != nil {
		unlock()
	}
	if err := dst.File.Truncate(0); err != nil {
		return false, err
	}
	same, fetchErr := fetch()
	if err != nil || ctx.Err() != nil {
		return false, fetchErr
	}
	_, err = c.bounded(locked, func(ctx context.Context, progress func()) (*entry, error) { // Usage has the error.
		err := mine.store(ctx, file, dst.File, same && fetchErr == nil, progress)
		if err == nil {
			out.tryLink(mine.path + dataSuffix)
		}
		return nil, err
	})
	return err == nil && out.linked, fetchErr
}

// Fill is Get for no task. It fetches straight into the cache, and returns whatever goes wrong.
func (c *Cache) Fill(ctx context.Context, file File, fetch func(dst *os.File) (same bool, err error)) error {
	ctx, unlock := context.WithCancel(ctx)
	defer unlock()
	if file.Size > c.settings.MaxBytes {
		return errTooLarge
	}
	mine, err := c.bounded(ctx, func(bounded context.Context, progress func()) (*entry, error) {
		return c.readOrClaim(bounded, ctx, file, nil, progress)
	})
	if c.count(file, err == nil && mine == nil); err != nil || mine == nil {
		return err
	}
	return mine.publish(ctx, file, func(part *os.File) (uint32, error) {
		if same, err := fetch(part); err != nil || !same {
			return 0, cmp.Or(err, errChanged)
		}
		return copyAndSum(ctx, io.Discard, part, file.Size, func() {})
	})
}

// Put adds a file that the caller has just stored at its source.
func (c *Cache) Put(ctx context.Context, file File, src *os.File) {
	ctx, unlock := context.WithCancel(ctx)
	defer unlock()
	_, _ = c.bounded(ctx, func(ctx context.Context, progress func()) (*entry, error) { // Usage has the error.
		e, err := c.lock(ctx, c.keyOf(file), exclusive)
		if err != nil || e.holds(file) {
			return nil, err
		}
		if err := c.reserve(ctx, e, file, progress); err != nil {
			return nil, err
		}
		return nil, e.store(ctx, file, src, true, progress)
	})
}

// readOrClaim gives dst a file from the cache, or with no dst checks it. Failing that, it
// returns the entry for it, locked until held ends and with room set aside.
func (c *Cache) readOrClaim(ctx, held context.Context, file File, dst *output, progress func()) (*entry, error) {
	// damaged is when the data that could not be read was stored.
	var damaged time.Time
	others := waiter{progress: progress, pause: c.timeout / 200}
	for how := shared; ; {
		e, err := c.lock(held, c.keyOf(file), how)
		switch {
		case errors.Is(err, errLocked):
			if err := others.await(ctx, e); err != nil {
				return nil, err
			}
			how = shared
			continue
		case err != nil:
			return nil, err
		case e.holds(file) && !e.Stored.Equal(damaged):
			if err = e.read(ctx, dst, progress); err == nil || ctx.Err() != nil || errors.Is(err, errOutput) {
				return nil, err
			}
			damaged = e.Stored
			c.fail(fmt.Errorf("an entry is fetched again, since it cannot be read: %w", err))
		case time.Since(e.Abandoned) < abandonedFor:
			return nil, errAbandoned
		}
		if how == exclusive {
			return e, c.reserve(ctx, e, file, progress)
		}
		e.unlock()
		how = exclusive
	}
}

func (c *Cache) keyOf(file File) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q %d", c.settings.Scope, file.URL, file.Version, file.Size)))
}

func (c *Cache) count(file File, hit bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if hit {
		c.usage.Hits, c.usage.HitBytes = c.usage.Hits+1, c.usage.HitBytes+file.Size
	} else {
		c.usage.Misses, c.usage.MissBytes = c.usage.Misses+1, c.usage.MissBytes+file.Size
	}
}

func (c *Cache) fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.failure == nil && !errors.Is(err, errLocked) && !errors.Is(err, errAbandoned) && !errors.Is(err, context.Canceled) {
		c.failure = err
	}
	c.down = c.down || errors.Is(err, errTimeout) || errors.Is(err, errNotMounted)
}

// bounded runs work until that makes no progress for the cache's timeout. It then leaves it behind, as
// nothing interrupts a call to a filesystem whose server is down.
func (c *Cache) bounded(ctx context.Context, work func(ctx context.Context, progress func()) (*entry, error)) (*entry, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	timer := time.AfterFunc(c.timeout, func() { stop(errTimeout) })
	defer timer.Stop()
	var found *entry
	done := make(chan error, 1)
	go func() {
		var err error
		found, err = work(ctx, func() { timer.Reset(c.timeout) })
		done <- err
	}()
	select {
	case err := <-done:
		c.fail(err)
		return found, err
	case <-ctx.Done():
		c.fail(context.Cause(ctx))
		return nil, context.Cause(ctx)
	}
}
