// Package udev keeps a host from acting on what tenants write to their block volumes.
// Left alone, udev reads each new device, and has LVM, mdadm or multipath take it
// over if it looks like theirs. It also links it by its label, which could be the host's own.
package udev

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/stowage-dev/stowage/internal/volume/export"
)

// ignore turns off the rules that would read a device. The link is for LVM's filter.
const ignore = `ENV{UDEV_DISABLE_PERSISTENT_STORAGE_RULES_FLAG}="1", ENV{DM_UDEV_DISABLE_OTHER_RULES_FLAG}="1", ` +
	`ENV{nompath}="1", ENV{SYSTEMD_READY}="0", SYMLINK+="stowage/%k"`

// IgnoreZvols covers a storage host's zvols. Its rule is kept on disk, since
// those appear at boot, before the agent runs.
func IgnoreZvols(ctx context.Context) error {
	return install(ctx, "/etc/udev/rules.d/01-stowage-zvols.rules", "zd*", `PROGRAM=="zvol_id $devnode", RESULT=="*/csi/*", RESULT!="*/*/csi/*"`)
}

// IgnoreAttached covers the volumes that a node has connected to.
func IgnoreAttached(ctx context.Context) error {
	return install(ctx, "/run/udev/rules.d/01-stowage-nvme.rules", "nvme*", `ATTRS{subsysnqn}=="`+export.NQNPrefix+`*"`)
}

// install writes a rule for the devices that have a name and pass a test, and applies it to those that are there.
func install(ctx context.Context, path, name, test string) error {
	rule := fmt.Sprintf("# Written by Stowage.\nACTION!=\"remove\", SUBSYSTEM==\"block\", KERNEL==%q, %s, %s\n", name, test, ignore)
	if current, _ := os.ReadFile(path); string(current) == rule {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := renameio.WriteFile(path, []byte(rule), 0o644, renameio.WithTempDir(filepath.Dir(path))); err != nil {
		return err
	}
	for _, args := range [][]string{{"control", "--reload"}, {"trigger", "--subsystem-match=block", "--sysname-match=" + name}} {
		if output, err := exec.CommandContext(ctx, "udevadm", args...).CombinedOutput(); err != nil {
			return fmt.Errorf("udevadm %s: %w: %s", args[0], err, output)
		}
	}
	return nil
}
