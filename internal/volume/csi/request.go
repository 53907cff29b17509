package csi

import (
	"slices"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/stowage-dev/stowage/internal/volume/export"
)

// requireNames refuses a request that names no volume or no path.
func requireNames(id, path string) error {
	switch {
	case id == "":
		return status.Error(codes.InvalidArgument, "the request names no volume")
	case path == "":
		return status.Errorf(codes.InvalidArgument, "the request for volume %s names no path", id)
	}
	return nil
}

// exclusively runs work unless another call has key. kubelet repeats a call that
// has timed out, while the first may still be formatting or mounting.
func (p *Plugin) exclusively(key string, work func() error) error {
	if _, busy := p.inFlight.LoadOrStore(key, struct{}{}); busy {
		return status.Errorf(codes.Aborted, "an earlier call for %s is still running", key)
	}
	defer p.inFlight.Delete(key)
	return work()
}

// usage is how kubelet asks for a volume to be presented.
type usage struct {
	raw      bool
	fsType   string
	flags    []string
	readOnly bool
	// sharedWrites is set when one node may write while another has it open.
	sharedWrites bool
	// singlePod is set for the access mode ReadWriteOncePod.
	singlePod bool
	// host is the name under which to connect to a block volume.
	host export.HostNQN
}

func usageOf(capability *spec.VolumeCapability) (usage, error) {
	if capability.GetBlock() == nil && capability.GetMount() == nil {
		return usage{}, status.Error(codes.InvalidArgument, "the request asks for neither a filesystem nor a block device")
	}
	mode := capability.GetAccessMode().GetMode()
	return usage{
		raw:    capability.GetBlock() != nil,
		fsType: capability.GetMount().GetFsType(),
		flags:  capability.GetMount().GetMountFlags(),
		readOnly: mode == spec.VolumeCapability_AccessMode_SINGLE_NODE_READER_ONLY ||
			mode == spec.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY,
		singlePod: mode == spec.VolumeCapability_AccessMode_SINGLE_NODE_SINGLE_WRITER,
		sharedWrites: mode == spec.VolumeCapability_AccessMode_MULTI_NODE_SINGLE_WRITER ||
			mode == spec.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER,
	}, nil
}

// mountOptions puts the PV's own options after defaults, so that they win.
func (u usage) mountOptions(defaults ...string) []string {
	options := slices.Concat(defaults, u.flags)
	if u.readOnly {
		options = append(options, "ro")
	}
	return options
}
