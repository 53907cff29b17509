package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"syscall"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/mounts"
	"github.com/stowage-dev/stowage/internal/runner/paths"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/runner/tree"
)

// runtimeDirs are in every executor, and belong to neither its image nor its command.
var runtimeDirs = []string{protocol.ExecutorRoot, "/proc", "/sys", "/dev"}

// ferry carries the paths that no mount covers between the task's files and
// the container's own filesystem.
type ferry struct {
	files, image *tree.Tree
	task         *tes.Task
	assignment   protocol.Assignment
	cargo        []cargo
	notes        *messages
	// stranded holds paths that exist only in the task's files, because the
	// image's user may not write them. Their absence from the container is not
	// a deletion.
	stranded map[string]bool
}

// cargo is a path of the task that no mount covers.
type cargo struct {
	tes.PathUse
	wildcard bool
}

func newFerry(c Container, task *tes.Task, assignment protocol.Assignment, notes *messages) (*ferry, error) {
	files, err := openFiles(c.Task)
	if err != nil {
		return nil, err
	}
	image, err := tree.Chroot(c.Root)
	if err != nil {
		files.Close()
		return nil, err
	}
	f := &ferry{files: files, image: image, task: task, assignment: assignment, notes: notes, stranded: map[string]bool{}}
	outputs := task.Outputs
	for _, use := range task.Paths() {
		load := cargo{PathUse: use}
		if use.Role == tes.RoleOutput { // Paths lists them in order.
			load.wildcard, outputs = outputs[0].Wildcard(), outputs[1:]
		}
		if !f.mounted(use.Path) && slices.Contains([]tes.Role{tes.RoleInput, tes.RoleOutput, tes.RoleRedirect}, use.Role) {
			f.cargo = append(f.cargo, load)
		}
	}
	return f, nil
}

func (f *ferry) close() {
	f.files.Close()
	f.image.Close()
}

func (f *ferry) mounted(name string) bool { return mounts.Covers(f.assignment.Mounts, name) }

func (f *ferry) strand(name string) { f.stranded[name] = true }

func (f *ferry) isStranded(name string) bool {
	return slices.ContainsFunc(paths.Descent(name), func(step string) bool { return f.stranded[step] })
}

// skips reports whether a path that cargo holds or matches must stay where it
// is. What the Pod mounts is carried only if the task names it outright.
func (f *ferry) skips(load cargo, name string) bool {
	foreign := func(reserved string) bool { return paths.Within(reserved, name) && !paths.Within(reserved, load.Path) }
	return f.mounted(name) || f.isStranded(name) || slices.ContainsFunc(f.assignment.Reserved, foreign) ||
		slices.ContainsFunc(runtimeDirs, foreign)
}

// carryIn adds the inputs, and what earlier executors wrote, to the container.
func (f *ferry) carryIn(ctx context.Context) error {
	for _, load := range f.cargo {
		m := mirror{from: f.files, to: f.image, skip: func(name string) bool { return f.skips(load, name) }}
		m.failed = func(name string, err error) error {
			// Staging made this directory on a hint, and the image has a file there.
			if load.Role == tes.RoleOutput && errors.Is(err, syscall.ENOTDIR) && f.isEmptyDir(name) {
				return nil
			}
			if load.Role == tes.RoleInput || !forbidden(err) {
				return err
			}
			f.strand(name)
			f.notes.add("%s: this executor does not see what an earlier one wrote: %v", load.Field, err)
			return nil
		}
		if err := m.carry(ctx, load); forbidden(err) {
			return fmt.Errorf("%s: the image fills this directory, and its user may not write there; choose another path: %w", load.Field, err)
		} else if err != nil {
			return fmt.Errorf("%s: copy %s into the container: %w", load.Field, load.Path, err)
		}
	}
	return nil
}

func (f *ferry) isEmptyDir(name string) bool {
	place, err := f.files.LocateLink(name)
	return err == nil && place.EmptyDir()
}

// carryOut makes the task's files match the container's outputs and redirects.
// It copies all that it can.
func (f *ferry) carryOut(ctx context.Context) error {
	var failures messages
	for _, load := range f.cargo {
		if load.Role == tes.RoleInput {
			continue
		}
		m := mirror{from: f.image, to: f.files, exact: true, skip: func(name string) bool { return f.skips(load, name) }}
		m.failed = func(name string, err error) error {
			if _, _, err := lstat(f.image, name); name == load.Path && forbidden(err) {
				return nil // The command could not have written it either.
			}
			failures.add("%s: copy %s out of the container: %v", load.Field, name, err)
			// Neither half a file nor an earlier executor's may pass for this one.
			if stale, info, err := lstat(f.files, name); err == nil && !info.IsDir() {
				return stale.Remove()
			}
			return nil
		}
		if err := m.carry(ctx, load); err != nil {
			failures.add("%s: copy %s out of the container: %v", load.Field, load.Path, err)
		}
	}
	return failures.err()
}

// save opens what this executor wrote to the users of the steps that follow,
// and puts it on disk.
func (f *ferry) save() error {
	root, err := f.files.Locate("/")
	if err == nil {
		root.Share()
		err = root.SyncAll()
	}
	if err != nil {
		return fmt.Errorf("write the task's files to disk: %w", err)
	}
	return nil
}

// clones returns the paths at which snapshots are mounted.
func (f *ferry) clones() (points []string) {
	for _, in := range f.task.Inputs {
		if in.Snapshot() != "" {
			points = append(points, in.Path)
		}
	}
	return points
}

func forbidden(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS)
}
