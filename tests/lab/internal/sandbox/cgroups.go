package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
)

const cgroupMount = "/sys/fs/cgroup"

// cgroupDirs returns the lab's cgroup in each hierarchy, whether it exists or
// not: one under cgroup v2, and one per controller under v1.
func cgroupDirs() []string {
	// Glob fails only on a malformed pattern.
	roots, _ := filepath.Glob(cgroupMount + "/cgroup.procs")
	if len(roots) == 0 {
		roots, _ = filepath.Glob(cgroupMount + "/*/cgroup.procs")
	}
	dirs := make([]string, len(roots))
	for i, procs := range roots {
		dirs[i] = filepath.Join(filepath.Dir(procs), layout.Cgroup)
	}
	return dirs
}

// createCgroups makes kubelet's cgroup root, which it expects to find. Having
// one keeps the lab's Pods apart from those of any other kubelet on the host.
func createCgroups() error {
	offerControllers()
	for _, dir := range cgroupDirs() {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	return nil
}

// offerControllers makes every cgroup v2 controller available to the lab's
// cgroup, as runc would for its first container. It does nothing under v1.
// Errors are left for kubelet to report, since it knows which ones it needs.
func offerControllers() {
	controllers, _ := os.ReadFile(cgroupMount + "/cgroup.controllers")
	for controller := range strings.FieldsSeq(string(controllers)) {
		_ = os.WriteFile(cgroupMount+"/cgroup.subtree_control", []byte("+"+controller), 0)
	}
}

func removeCgroups() error {
	var errs []error
	for _, dir := range cgroupDirs() {
		errs = append(errs, removeCgroup(dir))
	}
	return errors.Join(errs...)
}

// removeCgroup removes a tree of cgroups from the leaves up. The files in a
// cgroup cannot be unlinked, which rules out os.RemoveAll.
func removeCgroup(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	errs := []error{err}
	for _, entry := range entries {
		child := filepath.Join(dir, entry.Name())
		switch {
		case entry.IsDir():
			errs = append(errs, removeCgroup(child))
		case entry.Name() == "freezer.state":
			// A crash can catch runc with a container frozen, and under
			// cgroup v1 a frozen process outlives SIGKILL.
			errs = append(errs, os.WriteFile(child, []byte("THAWED"), 0))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return os.Remove(dir)
}
