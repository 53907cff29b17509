package csi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/stowage-dev/stowage/internal/volume/export"
)

const defaultNFSPort = 2049

// NodeStageVolume mounts or attaches a volume, once for all of the node's Pods.
func (p *Plugin) NodeStageVolume(ctx context.Context, request *spec.NodeStageVolumeRequest) (*spec.NodeStageVolumeResponse, error) {
	id, path := request.GetVolumeId(), request.GetStagingTargetPath()
	if err := requireNames(id, path); err != nil {
		return nil, err
	}
	use, err := usageOf(request.GetVolumeCapability())
	if err != nil {
		return nil, err
	}
	use.host = export.HostNQNOf(p.options.Node, request.GetPublishContext())
	return &spec.NodeStageVolumeResponse{}, p.exclusively(id, func() error { return p.stage(ctx, id, path, use) })
}

func (p *Plugin) stage(ctx context.Context, id, path string, use usage) error {
	if err := p.unstageStale(id, path, use.host); err != nil {
		return err
	}
	mounted, err := mountAt(path)
	if err != nil {
		return err
	}
	volume, err := p.options.Volumes.Lookup(ctx, id)
	switch {
	case errors.Is(err, ErrNotFound):
		return status.Errorf(codes.NotFound, "look up volume %s: %v", id, err)
	case err != nil:
		return status.Errorf(codes.Unavailable, "look up volume %s: %v", id, err)
	case mounted != nil: // An earlier attempt may have ended between mounting and growing.
	case volume.NFS != nil:
		return p.stageNFS(*volume.NFS, path, use)
	case volume.NVMe != nil:
		err = p.stageNVMe(ctx, id, volume, path, use)
	default:
		return status.Errorf(codes.Unavailable, "volume %s is not exported yet", id)
	}
	if err != nil || volume.Imported {
		return err
	}
	// A clone may be larger than the filesystem that it took from its source.
	if mounted, err = mountAt(path); err != nil {
		return err
	}
	return p.fillDevice(mounted)
}

func (p *Plugin) stageNFS(endpoint NFSEndpoint, path string, use usage) error {
	if use.raw {
		return status.Error(codes.InvalidArgument, "an NFS volume cannot be a block device; use volumeMode: Filesystem")
	}
	if err := os.MkdirAll(path, 0o750); err != nil {
		return err
	}
	// "hard" rides out the server's reboot. "retry=0" leaves retrying a first
	// mount to kubelet, which shows the reason on the Pod meanwhile.
	options := use.mountOptions("vers=4.2", "hard", "retry=0", fmt.Sprint("port=", cmp.Or(endpoint.Port, defaultNFSPort)))
	// The source is server:path, with an IPv6 address in brackets as before a port.
	return p.mounter.Mount(net.JoinHostPort(endpoint.Server, endpoint.Path), path, "nfs", options)
}

func (p *Plugin) stageNVMe(ctx context.Context, id string, volume Volume, path string, use usage) error {
	if err := use.suitsBlockVolume(); err != nil {
		return err
	}
	// Noted first, so that no connection can exist that unstaging would miss.
	if err := p.subsystemNote(id).write(volume.NVMe.NQN); err != nil {
		return err
	}
	device, err := connect(ctx, *volume.NVMe, p.options.Node, use.host)
	if err != nil {
		return err
	}
	if use.raw {
		if err := setReadOnly(device, use.readOnly); err != nil {
			return err
		}
	} else if use.fsType, err = p.ensureFilesystem(ctx, device, volume.New, use); err != nil {
		return err
	}
	if volume.New {
		if err := p.options.Volumes.MarkFormatted(ctx, id); err != nil {
			return status.Errorf(codes.Unavailable, "record that volume %s is no longer new: %v", id, err)
		}
	}
	if use.raw {
		return nil
	}
	return p.mountFilesystem(device, path, use)
}

// NodeUnstageVolume unmounts a volume and drops its connection.
func (p *Plugin) NodeUnstageVolume(_ context.Context, request *spec.NodeUnstageVolumeRequest) (*spec.NodeUnstageVolumeResponse, error) {
	id, path := request.GetVolumeId(), request.GetStagingTargetPath()
	if err := requireNames(id, path); err != nil {
		return nil, err
	}
	return &spec.NodeUnstageVolumeResponse{}, p.exclusively(id, func() error { return p.unstage(id, path) })
}

// unstage unmounts first, so that all is written. If the volume has been lost, dropRevoked ends that wait.
func (p *Plugin) unstage(id, path string) error {
	if err := p.unmount(path); err != nil {
		return err
	}
	if err := p.disconnect(id); err != nil {
		return err
	}
	return errors.Join(p.subsystemNote(id).remove(), p.targetNote(id).remove())
}

func (p *Plugin) disconnect(id string) error {
	connected, err := p.notedSubsystem(id)
	if connected == "" {
		return err
	}
	return connected.disconnect()
}
