package transfer

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// syncedSingly is the number of files that are synced as they are written.
// Syncing a whole filesystem also waits for every other writer's data, so it
// pays only when there are many.
const syncedSingly = 64

// flusher makes stored files durable. It is safe for concurrent use.
type flusher struct {
	mu    sync.Mutex
	files int
	// owed holds a directory on each filesystem that has unsynced files. It is
	// opened early, because syncfs reports only the errors since then.
	owed map[uint64]*os.File
}

// add syncs a file that was written in dir, or leaves it to flush.
func (f *flusher) add(file *os.File, dir string) error {
	if f.postpone(file, dir) {
		return nil
	}
	return syncFile(file)
}

func (f *flusher) postpone(file *os.File, dir string) bool {
	var stat unix.Stat_t
	var filesystem unix.Statfs_t
	// FUSE passes fsync on to its server, and answers syncfs without asking it.
	if unix.Fstat(int(file.Fd()), &stat) != nil || unix.Fstatfs(int(file.Fd()), &filesystem) != nil || filesystem.Type == unix.FUSE_SUPER_MAGIC {
		return false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.files++; f.files <= syncedSingly {
		return false
	}
	if f.owed[stat.Dev] == nil {
		opened, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
		if err != nil {
			return false
		}
		f.owed[stat.Dev] = opened
	}
	return true
}

func (f *flusher) flush() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	var failures error
	for _, dir := range f.owed {
		if err := unix.Syncfs(int(dir.Fd())); err != nil {
			failures = errors.Join(failures, fmt.Errorf("sync the filesystem of %s: %w", dir.Name(), err))
		}
	}
	return failures
}

func (f *flusher) close() {
	for _, dir := range f.owed {
		_ = dir.Close() // Nothing was written through this descriptor.
	}
}

func syncFile(file *os.File) error {
	if err := file.Sync(); !errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, syscall.EINVAL) {
		return err
	}
	return nil
}
