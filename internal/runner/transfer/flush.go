package transfer

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/stowage-dev/stowage/internal/runner/tree"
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
	// dirs are the directories whose entries flush has yet to sync.
	dirs map[string]bool
}

// addDir leaves a directory to flush, with all those above it. Even one that
// we did not make may be new, and its maker may never sync it.
func (f *flusher) addDir(dir tree.Place) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for ; !f.dirs[dir.Path]; dir = dir.Parent() {
		f.dirs[dir.Path] = true
	}
}

// add syncs a file on the filesystem of dir, or leaves it to flush.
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
	dirs := f.dirs
	f.dirs = map[string]bool{}
	f.mu.Unlock()
	var failures error
	for name := range dirs {
		if err := withDir(name, func(dir *os.File) error { return f.add(dir, name) }); err != nil {
			failures = errors.Join(failures, fmt.Errorf("sync a directory: %w", err))
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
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

func withDir(name string, use func(*os.File) error) error {
	dir, err := os.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	return use(dir)
}

func syncFile(file *os.File) error {
	if err := file.Sync(); !errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, syscall.EINVAL) {
		return err
	}
	return nil
}
