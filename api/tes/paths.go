package tes

import (
	"path"

	"github.com/stowage-dev/stowage/api/fault"
)

// Role is what a task does with a path.
type Role int

// The roles of a path.
const (
	RoleVolume Role = iota
	RoleInput
	RoleOutput
	RoleWorkdir
	RoleStdin
	// RoleRedirect is the file behind an executor's stdout or stderr.
	RoleRedirect
)

// PathUse is one place where a task names a path inside its containers.
type PathUse struct {
	Field fault.Path
	Role  Role
	// Path is clean. It is a pattern for a wildcard output.
	Path string
	// Dir is the deepest directory that must exist for this use.
	Dir string
}

// Paths lists the container paths that the task keeps in its workspace, or reads
// as stdin. DevNull and the mount points of snapshots are not among them.
func (t *Task) Paths() []PathUse {
	var uses []PathUse
	add := func(field fault.Path, role Role, name, dir string) {
		if name != "" {
			uses = append(uses, PathUse{Field: field, Role: role, Path: path.Clean(name), Dir: path.Clean(dir)})
		}
	}
	file := func(field fault.Path, role Role, name string) {
		if role == RoleInput || name != DevNull {
			add(field, role, name, path.Dir(path.Clean(name)))
		}
	}
	for i, volume := range t.Volumes {
		add(fault.Path("volumes").Index(i), RoleVolume, volume, volume)
	}
	for i, in := range t.Inputs {
		if in.Snapshot() == "" {
			file(fault.Path("inputs").Index(i).Field("path"), RoleInput, in.Path)
		}
	}
	for i, out := range t.Outputs {
		add(fault.Path("outputs").Index(i).Field("path"), RoleOutput, out.Path, out.Dir())
	}
	for i, e := range t.Executors {
		at := fault.Path("executors").Index(i)
		add(at.Field("workdir"), RoleWorkdir, e.Workdir, e.Workdir)
		file(at.Field("stdin"), RoleStdin, e.Stdin)
		file(at.Field("stdout"), RoleRedirect, e.Stdout)
		file(at.Field("stderr"), RoleRedirect, e.Stderr)
	}
	return uses
}
