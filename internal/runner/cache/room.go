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
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// This file keeps the cache within its size. One file counts the bytes that have been set aside since the entries were last
// added up. It errs only upwards, as when a fetcher is killed, so the entries need adding up only when it says that the cache is full.

const totalFile = "total"

var errFull = errors.New("it has no room that is not in use")

// reserve sets room aside for the data of an entry that the caller has locked, and evicts what it must.
func (c *Cache) reserve(ctx context.Context, e *entry, file File, progress func()) error {
	counter, err := c.open(totalFile)
	if err != nil {
		return err
	}
	defer counter.Close()
	if err := unix.Flock(int(counter.Fd()), unix.LOCK_EX); err != nil {
		return err
	}
	text, _ := io.ReadAll(io.LimitReader(counter, maxRecordBytes)) // What cannot be read is no number.
	total, unknown := strconv.ParseInt(string(text), 10, 64)
	var disk unix.Statfs_t
	if err := unix.Statfs(c.dir, &disk); err != nil {
		return err
	}
	// What a filesystem lacks must be evicted too. One that gives no size has no limit.
	lacking := int64(0)
	if disk.Blocks > 0 {
		lacking = file.Size - int64(min(disk.Bavail*uint64(disk.Bsize), uint64(file.Size)))
	}
	fits := true
	if unknown != nil || total < 0 || total+file.Size > c.settings.MaxBytes || lacking > 0 {
		if total, fits, err = c.evict(ctx, filepath.Base(e.path), file.Size, lacking, progress); err != nil {
			return err
		}
	}
	if fits {
		total += file.Size
	}
	text = strconv.AppendInt(nil, total, 10)
	if _, err = counter.WriteAt(text, 0); err != nil || !fits {
		return cmp.Or(err, counter.Truncate(int64(len(text))), errFull)
	}
	return cmp.Or(counter.Truncate(int64(len(text))), e.write(record{Size: file.Size}))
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
func (c *Cache) evict(ctx context.Context, own string, size, lacking int64, progress func()) (total int64, fits bool, _ error) {
	all, err := c.list(ctx, progress)
	for _, s := range all {
		total += s.bytes
	}
	limit := c.settings.MaxBytes - size
	if lacking > 0 {
		limit = min(limit, total-lacking)
	}
	if err != nil || total <= limit || limit < 0 {
		return total, total <= limit, err
	}
	for _, s := range all {
		if total <= limit-limit/10 || ctx.Err() != nil {
			break
		}
		if s.key != own && c.remove(ctx, s) {
			total -= s.bytes
		}
		progress()
	}
	return total, total <= limit, ctx.Err()
}

// list returns the entries, the least recently used first. One that is being fetched counts in full.
func (c *Cache) list(ctx context.Context, progress func()) ([]*stored, error) {
	files, err := os.ReadDir(c.dir)
	byKey := map[string]*stored{}
	for _, file := range files {
		key, _, _ := strings.Cut(file.Name(), ".")
		info, err := file.Info()
		if progress(); err != nil || key == "" || key == totalFile || ctx.Err() != nil {
			continue
		}
		s := cmp.Or(byKey[key], &stored{key: key})
		byKey[key], s.names = s, append(s.names, file.Name())
		if file.Name() == key+recordSuffix {
			s.used = info.ModTime()
		} else {
			s.bytes += info.Size()
		}
	}
	for key, s := range byKey {
		if !slices.Contains(s.names, key+dataSuffix) {
			s.bytes = max(s.bytes, c.reserved(key))
		}
	}
	return slices.SortedFunc(maps.Values(byKey), func(a, b *stored) int { return a.used.Compare(b.used) }), cmp.Or(err, ctx.Err())
}

func (c *Cache) reserved(key string) int64 {
	var r record
	if text, err := os.ReadFile(filepath.Join(c.dir, key+recordSuffix)); err != nil || json.Unmarshal(text, &r) != nil {
		return 0
	}
	return min(r.Size, c.settings.MaxBytes)
}

// remove leaves an entry that is in use. Its record goes last, since that is the lock.
func (c *Cache) remove(ctx context.Context, s *stored) bool {
	e, err := c.lock(ctx, s.key, exclusive)
	if err != nil {
		return false
	}
	defer e.unlock()
	// The data may have appeared since the listing.
	for _, name := range append(s.names, s.key+dataSuffix) {
		if name != s.key+recordSuffix {
			if err := os.Remove(filepath.Join(c.dir, name)); err != nil && !os.IsNotExist(err) {
				return false
			}
		}
	}
	return os.Remove(e.path+recordSuffix) == nil
}
