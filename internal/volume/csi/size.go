package csi

import (
	"context"
	"fmt"
	"io/fs"
	"os"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// NodeExpandVolume makes a grown volume's new room usable, while it is in use.
func (p *Plugin) NodeExpandVolume(ctx context.Context, request *spec.NodeExpandVolumeRequest) (*spec.NodeExpandVolumeResponse, error) {
	id, wanted := request.GetVolumeId(), request.GetCapacityRange().GetRequiredBytes()
	if err := requireNames(id, request.GetVolumePath()); err != nil {
		return nil, err
	}
	response := &spec.NodeExpandVolumeResponse{}
	return response, p.exclusively(id, func() error {
		connected, err := p.notedSubsystem(id)
		if err != nil {
			return err
		}
		if connected == "" {
			// An NFS client sees a new quota without being told.
			response.CapacityBytes = wanted
			return requireMounted(id, request.GetVolumePath())
		}
		if response.CapacityBytes, err = awaitSize(ctx, connected, wanted); err != nil {
			return err
		}
		// The Pod's own mount may be read-only, and so unable to grow.
		for _, path := range []string{request.GetStagingTargetPath(), request.GetVolumePath()} {
			mounted, err := mountAt(path)
			if err != nil {
				return err
			}
			if mounted != nil {
				return p.fillDevice(mounted)
			}
		}
		return nil
	})
}

func awaitSize(ctx context.Context, connected subsystem, wanted int64) (int64, error) {
	if err := connected.rescan(); err != nil {
		return 0, err
	}
	var size int64
	err := await(ctx, func() bool {
		var err error
		size, err = deviceSize(connected.device())
		return err == nil && size >= wanted
	})
	if err != nil {
		return 0, status.Errorf(codes.Unavailable, "%s shows %d bytes, not yet %d: %v", connected, size, wanted, err)
	}
	return size, nil
}

// NodeGetVolumeStats reports how full a volume is.
func (p *Plugin) NodeGetVolumeStats(ctx context.Context, request *spec.NodeGetVolumeStatsRequest) (*spec.NodeGetVolumeStatsResponse, error) {
	id, path := request.GetVolumeId(), request.GetVolumePath()
	if err := requireNames(id, path); err != nil {
		return nil, err
	}
	if err := requireMounted(id, path); err != nil {
		return nil, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if info.Mode()&fs.ModeDevice != 0 {
		size, err := deviceSize(path)
		return &spec.NodeGetVolumeStatsResponse{Usage: []*spec.VolumeUsage{{Unit: spec.VolumeUsage_BYTES, Total: size}}}, err
	}

	var stats unix.Statfs_t
	if err := unix.Statfs(path, &stats); err != nil {
		return nil, fmt.Errorf("statfs %s: %w", path, err)
	}
	bytes := func(blocks uint64) int64 { return int64(blocks * uint64(stats.Bsize)) }
	// What a filesystem reserves for itself is neither used nor available.
	used := bytes(stats.Blocks - stats.Bfree)
	if err := p.options.Volumes.NoteUsage(ctx, id, used, used+bytes(stats.Bavail)); err != nil {
		p.options.Logger.WarnContext(ctx, "cannot record how full a volume is", "volume", id, "error", err)
	}
	return &spec.NodeGetVolumeStatsResponse{Usage: []*spec.VolumeUsage{
		{Unit: spec.VolumeUsage_BYTES, Total: bytes(stats.Blocks), Used: used, Available: bytes(stats.Bavail)},
		{Unit: spec.VolumeUsage_INODES, Total: int64(stats.Files), Used: int64(stats.Files - stats.Ffree), Available: int64(stats.Ffree)},
	}}, nil
}

func requireMounted(id, path string) error {
	mounted, err := mountAt(path)
	if err == nil && mounted == nil {
		return status.Errorf(codes.NotFound, "volume %s is not mounted at %s", id, path)
	}
	return err
}
