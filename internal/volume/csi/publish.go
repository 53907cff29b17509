package csi

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/volume/export"
)

// contextEphemeral is how kubelet marks a volume that is written inline in a Pod.
const contextEphemeral = "csi.storage.k8s.io/ephemeral"

var errInline = status.Error(codes.InvalidArgument, api.Driver+" does not support CSI inline volumes, which would bypass "+
	"placement and cleanup; for storage that lasts as long as a Pod, use ephemeral.volumeClaimTemplate")

// NodePublishVolume binds a staged volume into a Pod's folder.
func (p *Plugin) NodePublishVolume(ctx context.Context, request *spec.NodePublishVolumeRequest) (*spec.NodePublishVolumeResponse, error) {
	id, target := request.GetVolumeId(), request.GetTargetPath()
	if err := requireNames(id, target); err != nil {
		return nil, err
	}
	// kubelet stages every volume but an inline one.
	if request.GetVolumeContext()[contextEphemeral] == "true" || request.GetStagingTargetPath() == "" {
		return nil, errInline
	}
	use, err := usageOf(request.GetVolumeCapability())
	if err != nil {
		return nil, err
	}
	// kubelet does not stage a volume again that came back before it was unstaged.
	use.host = export.HostNQNOf(p.options.Node, request.GetPublishContext())
	stale, err := p.stale(id, use.host)
	if stale {
		err = p.exclusively(id, func() error { return p.stage(ctx, id, request.GetStagingTargetPath(), use) })
	}
	if err != nil {
		return nil, err
	}
	use.readOnly = use.readOnly || request.GetReadonly()
	return &spec.NodePublishVolumeResponse{}, p.exclusively(target, func() error {
		source, err := p.stagedSource(id, request.GetStagingTargetPath(), use)
		if err != nil {
			return err
		}
		if use.singlePod {
			return p.exclusively(id, func() error { return p.bindAlone(id, source, target, use) })
		}
		return p.bind(source, target, use)
	})
}

// bindAlone refuses a volume that another Pod has.
func (p *Plugin) bindAlone(id, source, target string, use usage) error {
	other, err := p.targetNote(id).read()
	if err != nil {
		return err
	}
	if other != "" && other != target {
		if mounted, err := mountAt(other); mounted != nil || err != nil {
			return cmp.Or(err, status.Errorf(codes.FailedPrecondition, "volume %s is ReadWriteOncePod, and is in use at %s", id, other))
		}
	}
	if err := p.targetNote(id).write(target); err != nil {
		return err
	}
	return p.bind(source, target, use)
}

// stagedSource returns the device or folder to bind. A bare staging folder is
// refused, or the Pod would write to the node's own disk.
func (p *Plugin) stagedSource(id, staging string, use usage) (string, error) {
	if use.raw {
		connected, err := p.notedSubsystem(id)
		if device := connected.device(); err != nil || device != "" {
			return device, err
		}
	} else if mounted, err := mountAt(staging); err != nil || mounted != nil {
		return staging, err
	}
	return "", status.Errorf(codes.FailedPrecondition, "volume %s is not staged on node %s", id, p.options.Node)
}

func (p *Plugin) bind(source, target string, use usage) error {
	mounted, err := mountAt(target)
	if err != nil {
		return err
	}
	if mounted != nil && (isReadOnly(mounted) || !use.readOnly) {
		return nil
	}
	// A read-only bind takes two steps, and an earlier attempt may have taken one.
	if err := p.unmount(target); err != nil {
		return err
	}
	if err := createMountPoint(target, use.raw); err != nil {
		return err
	}
	options := []string{"bind"}
	if use.readOnly {
		options = append(options, "ro")
	}
	return p.mounter.Mount(source, target, "", options)
}

func createMountPoint(path string, forDevice bool) error {
	if !forDevice {
		return os.MkdirAll(path, 0o750)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}

// NodeUnpublishVolume takes a volume out of a Pod's folder.
func (p *Plugin) NodeUnpublishVolume(_ context.Context, request *spec.NodeUnpublishVolumeRequest) (*spec.NodeUnpublishVolumeResponse, error) {
	target := request.GetTargetPath()
	if err := requireNames(request.GetVolumeId(), target); err != nil {
		return nil, err
	}
	return &spec.NodeUnpublishVolumeResponse{}, p.exclusively(target, func() error {
		if err := p.unmount(target); err != nil {
			return err
		}
		return remove(target)
	})
}
