package runner

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/stowage-dev/stowage/internal/runner/mounts"
	"github.com/stowage-dev/stowage/internal/runner/paths"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/runner/tree"
)

// Probe checks an assignment's mounts against the image that it runs in, and
// readies their sources for kubelet.
func Probe(c Container, assignment protocol.Assignment) protocol.Report {
	manifest, err := readManifest(c.Task)
	if err != nil {
		return failed(err)
	}
	points := mounts.Choose(&manifest.Task, func(name string, input bool) bool {
		return slices.ContainsFunc(assignment.Reserved, func(reserved string) bool { return paths.Within(name, reserved) }) ||
			c.hides(name, input)
	})
	switch {
	case len(points) > mounts.Limit:
		return failed(fmt.Errorf("executors[%d]: the task's paths need %d mounts in this image, and the limit is %d; "+
			"put them below a directory that the image does not fill", assignment.Executor, len(points), mounts.Limit))
	case !slices.Equal(points, assignment.Mounts):
		return protocol.Report{Remount: true, Mounts: points, Unmounted: mounts.LeaveOutput(manifest.Task.Paths(), points)}
	}
	files, err := tree.Chroot(c.Task.files())
	if err != nil {
		return failed(err)
	}
	defer files.Close()
	for _, point := range points {
		if err := readySource(files, point); err != nil {
			return failed(fmt.Errorf("executors[%d]: cannot mount %s: %w", assignment.Executor, point, err))
		}
	}
	return protocol.Report{}
}

// hides reports whether a mount at name would hide a part of the image, or
// could not be made there.
func (c Container) hides(name string, input bool) bool {
	inImage := filepath.Join(c.Root, name)
	info, err := os.Lstat(inImage)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	// A file mounts only over a file, and a directory only over a directory.
	if source, err := os.Lstat(filepath.Join(c.Task.files(), name)); input && err == nil && source.Mode().IsRegular() {
		return !info.Mode().IsRegular()
	}
	return !info.IsDir() || !emptyDir(inImage)
}

func emptyDir(name string) bool {
	dir, err := os.Open(name)
	if err != nil {
		return false
	}
	defer dir.Close()
	_, err = dir.Readdirnames(1)
	return errors.Is(err, io.EOF)
}

// readySource refuses links because kubelet follows one anywhere on the
// volume, and a shared claim holds the directories of other tasks.
func readySource(files *tree.Tree, point string) error {
	for _, name := range paths.Descent(point) {
		place, err := files.LocateLink(name)
		if err != nil {
			return err
		}
		switch info, err := place.Lstat(); {
		case errors.Is(err, fs.ErrNotExist):
			if err := place.MakeDir(); err != nil {
				return err
			}
		case err != nil:
			return err
		case !info.IsDir() && !info.Mode().IsRegular():
			return fmt.Errorf("an earlier executor replaced %s with a symbolic link or a special file", name)
		}
	}
	return nil
}
