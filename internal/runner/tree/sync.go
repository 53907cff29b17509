package tree

import (
	"errors"
	"math"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// fewEntries is how many files and directories are synced one by one. Syncing a
// whole filesystem also waits for every other writer's data, so it pays only for more.
const fewEntries = 64

var errTooMany = errors.New("too many entries to sync one by one")

// SyncAll returns once all that is at the place is on disk. It follows no link.
func (p Place) SyncAll() error {
	err := p.syncEach(new(fewEntries))
	if !errors.Is(err, errTooMany) && !errors.Is(err, os.ErrPermission) {
		return err
	}
	if p.withFile(func(dir *os.File) error { return unix.Syncfs(int(dir.Fd())) }) == nil {
		return nil
	}
	// The filesystem's error may be about another file, or one that is long gone.
	return p.syncEach(new(math.MaxInt))
}

// SyncEntry returns once the file, or the directory's list of names, is on disk.
func (p Place) SyncEntry() error {
	err := p.withFile((*os.File).Sync)
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EINVAL) {
		return nil
	}
	return err
}

func (p Place) syncEach(budget *int) error {
	if *budget--; *budget < 0 {
		return errTooMany
	}
	info, err := p.Lstat()
	if err != nil || !info.IsDir() && !info.Mode().IsRegular() {
		return err
	}
	if info.IsDir() {
		for name, err := range p.Names() {
			if err == nil {
				err = p.Child(name).syncEach(budget)
			}
			if err != nil && !Absent(err) {
				return err
			}
		}
	}
	return p.SyncEntry()
}

func (p Place) withFile(do func(*os.File) error) error {
	file, err := p.root.OpenFile(p.rel, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return p.named(err)
	}
	defer file.Close()
	return p.named(do(file))
}
