package archive

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
)

// folderCalls bounds the threads that a hung mount can hold.
var folderCalls = make(chan struct{}, 128)

// inFolder returns when ctx ends, though a call to a filesystem cannot be interrupted. The call then goes on.
func inFolder[T any](ctx context.Context, call func() (T, error)) (none T, _ error) {
	select {
	case folderCalls <- struct{}{}:
	case <-ctx.Done():
		return none, ctx.Err()
	}
	var result T
	done := make(chan error, 1)
	go func() {
		defer func() { <-folderCalls }()
		var err error
		result, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// changeFolder is inFolder for a call with no result.
func changeFolder(ctx context.Context, call func() error) error {
	_, err := inFolder(ctx, func() (struct{}, error) { return struct{}{}, call() })
	return err
}

// modes returns those of a file and of its directories. What may tell of a task in the clear is for Stowage's
// own user and group. Anyone may add to the rest, since each process that submits tasks may run as another user.
func modes(name string) (file, dir fs.FileMode) {
	switch top, _, _ := strings.Cut(name, "/"); top {
	case recordsDir, runsDir, endedDir, sweepsDir:
		return 0o640, 0o750
	default:
		return 0o444, fs.ModePerm
	}
}

// writeFile makes the file's own folders, but not the root: where that is missing, it is not mounted.
func writeFile(root, name string, content []byte) error {
	fileMode, dirMode := modes(name)
	dir := root
	for part := range strings.SplitSeq(path.Dir(name), "/") {
		parent := dir
		dir = filepath.Join(dir, part)
		err := os.Mkdir(dir, 0o700)
		if err == nil {
			_ = os.Chmod(dir, dirMode) // A filesystem with fixed modes refuses this, and may still serve.
			err = syncDir(parent)
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	part, err := os.CreateTemp(dir, ".part-")
	if err != nil {
		return err
	}
	defer os.Remove(part.Name())
	_, err = part.Write(content)
	_ = part.Chmod(fileMode)
	if err := cmp.Or(err, part.Sync(), part.Close()); err != nil {
		return err
	}
	return cmp.Or(os.Rename(part.Name(), filepath.Join(root, name)), syncDir(dir))
}

func syncDir(name string) error {
	dir, err := os.Open(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := dir.Sync(); !errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, syscall.EINVAL) {
		return err
	}
	return nil
}

func listFolder(root, dir string) (files []file, _ error) {
	entries, err := os.ReadDir(filepath.Join(root, dir))
	if errors.Is(err, fs.ErrNotExist) {
		_, err = os.Stat(root)
	}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && (info.Mode().IsRegular() || info.IsDir()) {
			files = append(files, file{name: entry.Name(), size: info.Size(), dir: info.IsDir()})
		}
	}
	return files, err
}

func removeFile(root, name string) error {
	if err := os.Remove(filepath.Join(root, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	_ = os.Remove(filepath.Join(root, path.Dir(name))) // It fails for one that is not empty.
	return nil
}

// removeFolder follows no link that a task's Pod has put in the folder, or in its place.
func removeFolder(root, name string) error {
	top, err := os.OpenRoot(root)
	if err != nil {
		return err
	}
	defer top.Close()
	return top.RemoveAll(name)
}
