package step

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"syscall"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/mounts"
	"github.com/stowage-dev/stowage/internal/paths"
	"github.com/stowage-dev/stowage/internal/tree"
	"github.com/stowage-dev/stowage/internal/wire"
)

// ferry carries the paths that no mount covers between the task's files and
// the container's own filesystem.
type ferry struct {
	files, image *tree.Tree
	assignment   wire.Assignment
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

func newFerry(c Container, task *tes.Task, assignment wire.Assignment, notes *messages) (*ferry, error) {
	files, err := openFiles(c.Task)
	if err != nil {
		return nil, err
	}
	image, err := tree.Chroot(c.Root)
	if err != nil {
		files.Close()
		return nil, err
	}
	f := &ferry{files: files, image: image, assignment: assignment, notes: notes, stranded: map[string]bool{}}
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
		slices.ContainsFunc([]string{wire.ExecutorRoot, "/proc", "/sys", "/dev"}, foreign)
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
	if err != nil {
		return false
	}
	for range place.Names() {
		return false
	}
	return true
}

// carryOut makes the task's files match the container's outputs and redirects.
func (f *ferry) carryOut(ctx context.Context) error {
	var failures messages
	for _, load := range f.cargo {
		if load.Role == tes.RoleInput {
			continue
		}
		m := mirror{from: f.image, to: f.files, exact: true, skip: func(name string) bool { return f.skips(load, name) }}
		m.failed = func(_ string, err error) error {
			if !forbidden(err) {
				return err
			}
			f.notes.add("%s: the image's user could not save it: %v", load.Field, err)
			return nil
		}
		if err := m.carry(ctx, load); err != nil {
			failures.add("%s: copy %s out of the container: %v", load.Field, load.Path, err)
		}
	}
	return failures.err()
}

// share opens what this executor wrote to the users of the steps that follow.
func (f *ferry) share() {
	if root, err := f.files.Locate("/"); err == nil {
		root.Share()
	}
}

func forbidden(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS)
}
