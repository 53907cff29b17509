package runner

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/mounts"
	"github.com/stowage-dev/stowage/internal/runner/paths"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/runner/tree"
)

// This file looks after the sources of an executor's mounts, which kubelet resolves when it makes the container.

// Prepare readies the sources of an assignment's mounts, where a command may have changed them.
func Prepare(task Dir, assignment protocol.Assignment) protocol.Report {
	files, err := tree.Chroot(task.files())
	if err != nil {
		return failed(err)
	}
	defer files.Close()
	for _, point := range assignment.Mounts {
		if err := readySource(files, point, tree.Place.MakeDir); err != nil {
			return failed(fmt.Errorf("executors[%d]: cannot mount %s: %w", assignment.Executor, point, err))
		}
	}
	return protocol.Report{}
}

// readySource calls create if the source is missing. It refuses links because kubelet
// follows one anywhere on the volume, and a shared claim holds the directories of other tasks.
func readySource(files *tree.Tree, point string, create func(tree.Place) error) error {
	for _, name := range paths.Descent(point) {
		place, err := files.LocateLink(name)
		if err != nil {
			return err
		}
		switch info, err := place.Lstat(); {
		case errors.Is(err, fs.ErrNotExist):
			if place, err = files.LocateLink(point); err != nil {
				return err
			}
			return create(place)
		case err != nil:
			return err
		case !info.IsDir() && !info.Mode().IsRegular():
			return fmt.Errorf("an earlier executor replaced %s with a symbolic link or a special file", name)
		}
	}
	return nil
}

// makeSources makes what a Pod's executors mount, before the inputs are there. Kubelet
// would make a directory for a file, and with modes that shut other users out.
func makeSources(dir Dir, lineup protocol.Lineup) error {
	if err := makeTaskDirs(dir); err != nil {
		return err
	}
	files, err := openFiles(dir)
	if err != nil {
		return err
	}
	defer files.Close()
	for _, point := range lineup.Dirs {
		if err := readySource(files, point, tree.Place.MakeDir); err != nil {
			return fmt.Errorf("cannot mount %s: %w", point, err)
		}
		// Kubelet did come first, if an earlier Pod's worker could not start.
		for _, name := range paths.Descent(point) {
			if place, info, err := files.Lstat(name); err == nil && info.IsDir() {
				_ = place.Chmod(tree.DirMode) // A volume with fixed modes may still serve.
			}
		}
	}
	empty := func(place tree.Place) error { return place.Write(tree.FileMode, func(*os.File) error { return nil }) }
	for _, point := range lineup.Files {
		if err := readySource(files, point, empty); err != nil {
			return fmt.Errorf("cannot mount %s: %w", point, err)
		}
	}
	return nil
}

// whichAreDirs tells for each of a task's paths whether it is a directory.
func whichAreDirs(dir Dir, names []string) (dirs []bool) {
	for _, name := range names {
		info, err := os.Lstat(filepath.Join(dir.files(), name))
		dirs = append(dirs, err == nil && info.IsDir())
	}
	return dirs
}

// surveyInputs looks at the staged inputs.
func surveyInputs(dir Dir, task *tes.Task) (known mounts.Inputs) {
	sizes := map[int]int64{}
	for i, in := range task.Inputs {
		info, err := os.Lstat(filepath.Join(dir.files(), in.Path))
		if err != nil || in.Snapshot() != "" {
			continue
		}
		if info.IsDir() != (in.Type == tes.Directory) {
			known.Mistyped.Add(i)
		}
		if !info.IsDir() {
			sizes[i] = info.Size()
		}
	}
	known.Large = mounts.Large(sizes)
	return known
}
