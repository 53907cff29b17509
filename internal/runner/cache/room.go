package cache

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// This file keeps the cache within its size. One record counts the bytes that have been set aside. It errs
// only upwards, as when a fetcher is killed, so the entries need adding up only when it says that the cache is full.

const (
	totalKey = "total"
	// listBatch is the number of names that are read at once.
	listBatch = 1000
	// fullFor is for how long a worker that found no room adds nothing. Each search for room holds up every other.
	fullFor = time.Minute
)

var errFull = errors.New("it has no room that is not in use")

// reserve sets room aside for the data of an entry that the caller has locked, and evicts what it must.
func (c *Cache) reserve(ctx context.Context, e *entry, file File, progress func()) error {
	if last := c.fullAt.Load(); last != nil && time.Since(*last) < fullFor {
		return errFull
	}
	total, err := c.await(ctx, ctx, totalKey, exclusive, progress)
	if err != nil {
		return err
	}
	defer total.unlock()
	var disk unix.Statfs_t
	if err := cmp.Or(e.write(record{}), unix.Statfs(c.dir, &disk)); err != nil {
		return err
	}
	// What a filesystem lacks must be evicted too. One that gives no size has no limit.
	used, lacking := total.Size, int64(0)
	if disk.Blocks > 0 {
		lacking = file.Size - int64(min(disk.Bavail*uint64(disk.Bsize), uint64(file.Size)))
	}
	if used <= 0 || used+file.Size > c.settings.MaxBytes || lacking > 0 {
		if used, err = c.evict(ctx, filepath.Base(e.path), file.Size, lacking, progress); err != nil {
			c.fullAt.Store(new(time.Now()))
			return err
		}
	}
	return cmp.Or(total.write(record{Size: used + file.Size}), e.write(record{Size: file.Size}))
}

// stored is the files of one entry.
type stored struct {
	key   string
	names []string
	bytes int64
	used  time.Time
}

// evict removes the least recently used entries until size more bytes fit, and lacking bytes have been freed. It
// frees a tenth of the cache beyond that, so that it is seldom needed. It returns the bytes that are left.
func (c *Cache) evict(ctx context.Context, own string, size, lacking int64, progress func()) (total int64, _ error) {
	all, err := c.list(ctx, progress)
	if err != nil {
		return 0, err
	}
	for _, s := range all {
		// The links of a worker that was killed would keep their entries for ever.
		if strings.HasPrefix(s.key, leasePrefix) && time.Since(s.used) > leaseGrace {
			_ = c.remove(ctx, s) // The next eviction tries again.
		}
		if s.key == own && c.removeData(s) == nil {
			lacking, s.bytes = lacking-s.bytes, 0
		}
		total += s.bytes
	}
	limit := c.settings.MaxBytes - size
	if lacking > 0 {
		limit = min(limit, total-lacking)
	}
	if total <= limit {
		return total, nil
	}
	for _, s := range all {
		if limit < 0 || total <= limit-limit/10 || ctx.Err() != nil {
			break
		}
		if s.key != own && !strings.HasPrefix(s.key, leasePrefix) && !c.isLinked(s.key) && c.remove(ctx, s) == nil {
			total -= s.bytes
		}
		progress()
	}
	if total > limit {
		return 0, cmp.Or(ctx.Err(), errFull)
	}
	return total, nil
}

// list returns the entries, the least recently used first. One that is being fetched counts in full.
func (c *Cache) list(ctx context.Context, progress func()) ([]*stored, error) {
	dir, err := os.Open(c.dir)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	byKey := map[string]*stored{}
	for err == nil {
		var files []os.FileInfo
		files, err = dir.Readdir(listBatch)
		progress()
		for _, file := range files {
			key, _, _ := strings.Cut(file.Name(), ".")
			s := cmp.Or(byKey[key], &stored{key: key})
			byKey[key], s.names = s, append(s.names, file.Name())
			if file.Name() == key+recordSuffix {
				s.used = file.ModTime()
			} else {
				s.bytes += file.Size()
			}
		}
		err = cmp.Or(ctx.Err(), err)
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	delete(byKey, totalKey)
	delete(byKey, "") // NFS hides an open file that was removed under a name with a dot in front.
	for key, s := range byKey {
		if !slices.Contains(s.names, key+dataSuffix) {
			s.bytes = max(s.bytes, min(c.peek(key).Size, c.settings.MaxBytes))
		}
	}
	return slices.SortedFunc(maps.Values(byKey), func(a, b *stored) int { return a.used.Compare(b.used) }), nil
}

// peek reads a record without its lock. One that cannot be read is empty.
func (c *Cache) peek(key string) (r record) {
	if text, err := os.ReadFile(filepath.Join(c.dir, key+recordSuffix)); err != nil || json.Unmarshal(text, &r) != nil {
		return record{}
	}
	return r
}

// remove leaves an entry that is locked. Its record goes last, since that is the lock.
func (c *Cache) remove(ctx context.Context, s *stored) error {
	e, err := c.lock(ctx, s.key, exclusive)
	if err != nil {
		return err
	}
	defer e.unlock()
	if err := cmp.Or(c.removeData(s), c.removeLinks(s.key)); err != nil {
		return err
	}
	return os.Remove(e.path + recordSuffix)
}

// removeData also removes what killed fetchers have left, and data that has appeared since the listing.
func (c *Cache) removeData(s *stored) error {
	for _, name := range append(s.names, s.key+dataSuffix) {
		if name != s.key+recordSuffix {
			if err := os.Remove(filepath.Join(c.dir, name)); err != nil && !os.IsNotExist(err) {
				return err
			}
		}
	}
	return nil
}
