// Package mounts decides where the task's files are mounted in an executor.
//
// A mount hides what the image has beneath it, so each path of the task is
// mounted at its highest ancestor that the image leaves free. Mounting high
// keeps mounts few, and lets files be renamed and linked between the task's
// directories. The planner guesses what is free; a probe inside the image
// checks the guess with the same function. A path that has no free ancestor
// gets no mount, and is copied in and out around the command.
package mounts

import (
	"maps"
	"slices"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/paths"
)

// Limit is the number of mounts that one executor may have.
const Limit = 256

// Taken reports whether a mount at a path would hide something. input is set
// when the path is itself an input, which may replace a file.
type Taken func(path string, input bool) bool

// Choose returns the mount points for a task, sorted and never nested. A
// volume is mounted whatever it hides, because it must start empty.
func Choose(task *tes.Task, taken Taken) []string {
	chosen := map[string]bool{}
	for _, use := range task.Paths() {
		if use.Role == tes.RoleStdin {
			continue // It is another path of the task, or a file of the image.
		}
		descent := paths.Descent(use.Dir)
		free := slices.IndexFunc(descent, func(dir string) bool { return !taken(dir, false) })
		switch {
		case free >= 0:
			chosen[descent[free]] = true
		case use.Role == tes.RoleVolume, use.Role == tes.RoleInput && use.Path != "/" && !taken(use.Path, true):
			chosen[use.Path] = true
		}
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(chosen)), func(point string) bool {
		descent := paths.Descent(point)
		return slices.ContainsFunc(descent[:len(descent)-1], func(dir string) bool { return chosen[dir] })
	})
}

// LeaveOutput reports whether the mount points leave an output or a redirect among
// a task's paths in the container's own filesystem.
func LeaveOutput(uses []tes.PathUse, points []string) bool {
	return slices.ContainsFunc(uses, func(use tes.PathUse) bool {
		return (use.Role == tes.RoleOutput || use.Role == tes.RoleRedirect) && !Covers(points, use.Path)
	})
}

// Covers reports whether one of the mount points holds name.
func Covers(points []string, name string) bool {
	return slices.ContainsFunc(points, func(point string) bool { return paths.Within(point, name) })
}
