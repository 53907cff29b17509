package sandbox

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
)

// kubeletSysctls are the host-wide settings that kubelet overwrites at start.
var kubeletSysctls = []string{
	"kernel/keys/root_maxbytes",
	"kernel/keys/root_maxkeys",
	"kernel/panic",
	"kernel/panic_on_oops",
	"vm/overcommit_memory",
	"vm/panic_on_oom",
}

// isolateMounts keeps the host's files visible, since hostPath volumes need
// them, but diverts the paths that kubelet, containerd and CNI hard-code.
func isolateMounts() error {
	steps := []func() error{
		// First, so that no later mount reaches the host.
		func() error { return mount("", "/", "", unix.MS_REC|unix.MS_SLAVE) },
		func() error { return mount("proc", "/proc", "proc", 0) },
		func() error { return mount("tmpfs", "/run", "tmpfs", 0) },
		func() error { return shadow("/var/lib") },
		func() error { return divert("/var/lib/kubelet") },
		func() error { return divert("/var/lib/cni") },
		func() error { return divert("/var/log") },
		maskSysctls,
		// kubelet and runc need mounts to propagate within the lab.
		func() error { return mount("", "/", "", unix.MS_REC|unix.MS_SHARED) },
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// shadow covers dir with a tmpfs that shows the same folders, so that a new
// folder in it, such as a mount point, is never made on the host.
func shadow(dir string) error {
	original, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer original.Close()
	entries, err := original.ReadDir(0)
	if err != nil {
		return err
	}
	if err := mount("tmpfs", dir, "tmpfs", 0); err != nil {
		return err
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		covered := fmt.Sprintf("/proc/self/fd/%d/%s", original.Fd(), entry.Name())
		if err := bindDir(covered, filepath.Join(dir, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

// divert backs dir with a folder of the lab's own.
func divert(dir string) error {
	backing := filepath.Join(layout.Data, dir)
	if err := os.MkdirAll(backing, 0o755); err != nil {
		return err
	}
	return bindDir(backing, dir)
}

// maskSysctls covers each setting with an ordinary file for kubelet to write to.
func maskSysctls() error {
	for _, name := range kubeletSysctls {
		setting := filepath.Join("/proc/sys", name)
		value, err := os.ReadFile(setting)
		if err != nil {
			return err
		}
		decoy := filepath.Join("/run", "sysctl-"+filepath.Base(name))
		if err := os.WriteFile(decoy, value, 0o644); err != nil {
			return err
		}
		if err := mount(decoy, setting, "", unix.MS_BIND); err != nil {
			return err
		}
	}
	return nil
}

func bindDir(source, target string) error {
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	return mount(source, target, "", unix.MS_BIND|unix.MS_REC)
}

func mount(source, target, fstype string, flags uintptr) error {
	if err := unix.Mount(source, target, fstype, flags, ""); err != nil {
		return fmt.Errorf("mount %s: %w", target, err)
	}
	return nil
}
