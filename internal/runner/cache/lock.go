package cache

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

var (
	errLocked     = errors.New("another worker has the entry")
	errNotMounted = errors.New("it is not mounted")
)

type lockKind int

const (
	shared    lockKind = unix.LOCK_SH
	exclusive lockKind = unix.LOCK_EX
)

// lock returns an entry that stays locked until ctx ends, and gives a heartbeat meanwhile.
// With errLocked, it returns one that has only its time of use.
func (c *Cache) lock(ctx context.Context, key string, how lockKind) (*entry, error) {
	e := &entry{path: filepath.Join(c.dir, key), scope: c.settings.Scope}
	file, err := c.open(key + recordSuffix)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	e.file, e.unlock = file, func() {
		stop()
		_ = file.Close() // It has been written by calls whose errors count.
	}
	err = unix.Flock(int(file.Fd()), int(how)|unix.LOCK_NB)
	info, statErr := file.Stat()
	if statErr == nil {
		e.used = info.ModTime()
	}
	// An eviction may have removed the record between the opening and the lock.
	if named, _ := os.Stat(file.Name()); errors.Is(err, unix.EWOULDBLOCK) || err == nil && !os.SameFile(info, named) {
		err = errLocked
	}
	if err != nil {
		e.unlock()
		return e, err
	}
	context.AfterFunc(ctx, e.unlock)
	go func() {
		for pause(ctx, c.timeout/10) == nil {
			e.touch()
		}
	}()
	if json.NewDecoder(io.LimitReader(file, maxRecordBytes)).Decode(&e.record) != nil {
		e.record = record{}
	}
	return e, nil
}

// await is lock for a record that nobody keeps locked for long. The lock lasts until held ends.
func (c *Cache) await(ctx, held context.Context, key string, how lockKind, progress func()) (*entry, error) {
	for others := (waiter{progress: progress, pause: c.timeout / 2000}); ; {
		e, err := c.lock(held, key, how)
		if !errors.Is(err, errLocked) {
			return e, err
		}
		if err := others.await(ctx, e); err != nil {
			return nil, err
		}
	}
}

// open opens or makes a file that the workers of every profile can write, whichever user they run as.
func (c *Cache) open(name string) (*os.File, error) {
	if err := os.Mkdir(c.dir, 0o700); err == nil {
		_ = os.Chmod(c.dir, fs.ModePerm) // A filesystem with fixed modes refuses this, and may still serve.
	} else if errors.Is(err, fs.ErrNotExist) {
		return nil, errNotMounted
	}
	file, err := os.OpenFile(filepath.Join(c.dir, name), os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if err == nil {
		_ = file.Chmod(0o666) // Its owner has done that, if this worker is not.
	}
	return file, err
}

// touch sets the time of use by the filesystem's own clock, which is the same for every node.
func (e *entry) touch() {
	_ = unix.UtimesNanoAt(unix.AT_FDCWD, e.path+recordSuffix, nil, 0) // At worst, the entry is evicted early.
}

// waiter waits for a lock. The heartbeat of its holder counts as progress.
type waiter struct {
	progress  func()
	pause     time.Duration
	heartbeat time.Time
}

func (w *waiter) await(ctx context.Context, locked *entry) error {
	if !locked.used.Equal(w.heartbeat) {
		w.heartbeat = locked.used
		w.progress()
	}
	return pause(ctx, w.pause)
}

func pause(ctx context.Context, about time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(about/2 + rand.N(about)):
		return nil
	}
}
