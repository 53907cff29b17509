package zfs

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

const (
	deviceTimeout = 30 * time.Second
	devicePoll    = 20 * time.Millisecond
	udevTimeout   = 8 * time.Second
)

// Activate makes a volume fit to export, as it must be again after a reboot: it
// loads the key if one is needed, then mounts it or waits for its device.
func (p *Pool) Activate(ctx context.Context, ref Ref, key Key) (Dataset, error) {
	if err := key.validate(); err != nil {
		return Dataset{}, err
	}
	return p.update(ctx, ref, func(volume Dataset) (Dataset, error) { return activate(ctx, volume, key) })
}

// Active reports whether a volume is fit to export as it is. Udev may have missed a zvol at boot.
func (d Dataset) Active() bool {
	if d.Kind != Zvol {
		return !d.Locked && d.Mounted
	}
	_, err := os.Stat(d.Device())
	return !d.Locked && err == nil
}

func activate(ctx context.Context, volume Dataset, key Key) (Dataset, error) {
	if err := loadKey(ctx, volume, key); err != nil {
		return Dataset{}, err
	}
	volume.Locked = false
	if volume.Kind == Zvol {
		return volume, waitForDevice(ctx, volume.Device())
	}
	if err := volume.checkMountpoint(); err != nil {
		return Dataset{}, err
	}
	if !volume.Mounted {
		if err := ignore(errAlreadyDone, change(ctx, nil, "mount", volume.Path)); err != nil {
			return Dataset{}, err
		}
		volume.Mounted = true
	}
	return volume, nil
}

func (d Dataset) checkMountpoint() error {
	if d.Kind == Filesystem && !filepath.IsAbs(d.Mountpoint) {
		return fmt.Errorf("%w: the mountpoint of %s is %q; give its parent a folder with `zfs set mountpoint`", ErrInvalid, d.Path, d.Mountpoint)
	}
	return nil
}

// loadKey unlocks the encryption root, which for a clone is its source.
func loadKey(ctx context.Context, dataset Dataset, key Key) error {
	switch {
	case !dataset.Locked:
		return nil
	case !dataset.HasOwnKey():
		return fmt.Errorf("%w: the key of %s is not loaded", ErrPoolUnavailable, dataset.encryptionRoot)
	case len(key) == 0:
		return fmt.Errorf("%w: %s is encrypted, and no key was given", ErrKey, dataset.Path)
	}
	return ignore(errAlreadyDone, change(ctx, key, "load-key", dataset.encryptionRoot))
}

// waitForDevice waits for udev, which links a zvol after its command has returned.
// Udev can miss a zvol that is busy as it looks, and then never looks again unasked.
func waitForDevice(ctx context.Context, device string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, deviceTimeout,
		fmt.Errorf("%w: %s has not appeared; check that udev is running", ErrBusy, device))
	defer cancel()
	overdue := time.After(udevTimeout)
	for {
		if _, err := os.Stat(device); err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-overdue:
			// If this fails too, the timeout says what to check.
			_ = exec.CommandContext(ctx, "udevadm", "trigger", "--action=change", "--subsystem-match=block", "--sysname-match=zd*").Run()
		case <-time.After(devicePoll):
		}
	}
}
