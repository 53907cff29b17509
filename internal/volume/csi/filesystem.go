package csi

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/moby/sys/mountinfo"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	mount "k8s.io/mount-utils"

	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// filesystems are those that a block volume may hold. A new zvol is empty, so
// mkfs is spared discarding its blocks.
var filesystems = map[string]struct{ mkfsArgs, mountOptions []string }{
	"ext4": {mkfsArgs: []string{"-q", "-m0", "-E", "nodiscard"}},
	// A clone has its source's UUID, and XFS refuses to mount one UUID twice.
	"xfs": {mkfsArgs: []string{"-q", "-K"}, mountOptions: []string{"nouuid"}},
}

func (u usage) suitsBlockVolume() error {
	if u.raw {
		return nil
	}
	if _, known := filesystems[cmp.Or(u.fsType, v1alpha1.DefaultFSType)]; !known {
		return status.Errorf(codes.InvalidArgument, "the fsType %q is not supported; use ext4 or xfs", u.fsType)
	}
	if u.sharedWrites {
		return status.Error(codes.InvalidArgument,
			"ext4 and XFS are ruined when two nodes mount them; use ReadWriteOnce, or an NFS volume")
	}
	return nil
}

// ensureFilesystem returns the type of the filesystem on device. It makes one
// only if the record says that the volume is new and the device is blank too:
// a damaged filesystem can look blank, and a record can be restored from a backup.
func (p *Plugin) ensureFilesystem(ctx context.Context, device string, isNew bool, use usage) (string, error) {
	found, err := p.mounter.GetDiskFormat(device)
	if err != nil {
		return "", fmt.Errorf("probe %s: %w", device, err)
	}
	if found != "" {
		if _, known := filesystems[found]; !known || found != cmp.Or(use.fsType, found) {
			return "", status.Errorf(codes.FailedPrecondition, "the volume holds %s, not %s, and is left as it is",
				found, cmp.Or(use.fsType, "ext4 or xfs"))
		}
		return found, nil
	}

	blank, err := startsBlank(device)
	switch {
	case err != nil:
		return "", err
	case !isNew || !blank:
		return "", status.Error(codes.FailedPrecondition,
			"the volume has no filesystem but may hold data, so it is not formatted; look at it with volumeMode: Block")
	case use.readOnly:
		return "", status.Error(codes.FailedPrecondition, "the volume is empty, and cannot be formatted while it is read-only")
	}
	fsType := cmp.Or(use.fsType, v1alpha1.DefaultFSType)
	return fsType, p.format(ctx, device, fsType)
}

// format lets mkfs finish though kubelet stops waiting: half a filesystem
// would be neither blank nor usable.
func (p *Plugin) format(ctx context.Context, device, fsType string) error {
	args := slices.Concat(filesystems[fsType].mkfsArgs, []string{device})
	output, err := p.mounter.Exec.CommandContext(context.WithoutCancel(ctx), "mkfs."+fsType, args...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("mkfs.%s: %w: %s", fsType, err, output)
	}
	return nil
}

func (p *Plugin) mountFilesystem(device, path string, use usage) error {
	if err := os.MkdirAll(path, 0o750); err != nil {
		return err
	}
	return p.mounter.Mount(device, path, use.fsType, use.mountOptions(filesystems[use.fsType].mountOptions...))
}

// fillDevice grows a mounted filesystem to the size of its device, if it has one.
func (p *Plugin) fillDevice(mounted *mountinfo.Info) error {
	if mounted == nil || isReadOnly(mounted) {
		return nil
	}
	if _, onDevice := filesystems[mounted.FSType]; !onDevice {
		return nil
	}
	_, err := mount.NewResizeFs(p.mounter.Exec).Resize(mounted.Source, mounted.Mountpoint)
	return err
}
