package host_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"regexp"
	"testing"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/stowage-dev/stowage/internal/volume/csi"
	"github.com/stowage-dev/stowage/internal/volume/export"
	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

// sanityProgram is where TestMain puts csi-sanity.
const sanityProgram = "/usr/local/bin/csi-sanity"

func TestTheNodePluginPassesCSISanity(t *testing.T) {
	for name, c := range map[string]struct {
		kind   zfs.Kind
		access string
	}{"nfs": {zfs.Filesystem, "mount"}, "ext4": {zfs.Zvol, "mount"}, "raw": {zfs.Zvol, "block"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			shim := &controller{kind: c.kind, nfs: newNFS(t), nvme: newTarget(t), volumes: map[string]*record{}}
			shim.Plugin = csi.New(csi.Options{Node: nodeName, NetworkDomain: "test", Volumes: shim, KubeletDir: dir, Logger: slog.Default()})
			server := grpc.NewServer()
			spec.RegisterIdentityServer(server, shim)
			spec.RegisterControllerServer(server, shim)
			spec.RegisterNodeServer(server, shim.Plugin)
			listener, err := net.Listen("unix", dir+"/csi.sock")
			require.NoError(t, err)
			go func() { _ = server.Serve(listener) }()
			defer server.Stop()

			report, err := command(sanityProgram, "--ginkgo.no-color", "--ginkgo.focus=Node Service|Identity Service",
				"--csi.endpoint=unix://"+listener.Addr().String(), "--csi.mountdir="+dir+"/mount", "--csi.stagingdir="+dir+"/staging",
				"--csi.testvolumeaccesstype="+c.access, fmt.Sprint("--csi.testvolumesize=", 32*mib), fmt.Sprint("--csi.testvolumeexpandsize=", 48*mib))

			require.NoError(t, err)
			t.Log(regexp.MustCompile(`SUCCESS.*`).FindString(report))
			assert.Regexp(t, `SUCCESS! -- 27 Passed`, report)
		})
	}
}

// controller gives the plugin the controller service that csi-sanity needs to get volumes. In the product, workflows do that work.
type controller struct {
	spec.UnimplementedControllerServer
	*csi.Plugin
	kind zfs.Kind
	nfs  *export.NFS
	nvme testTarget

	// volumes needs no lock, since csi-sanity makes one call at a time.
	volumes map[string]*record
}

func (c *controller) Lookup(ctx context.Context, id string) (csi.Volume, error) {
	if c.volumes[id] == nil {
		return csi.Volume{}, csi.ErrNotFound
	}
	return c.volumes[id].Lookup(ctx, id)
}

func (*controller) NoteUsage(context.Context, string, int64, int64) error { return nil }

func (c *controller) MarkFormatted(ctx context.Context, id string) error {
	return c.volumes[id].MarkFormatted(ctx, id)
}

func (c *controller) Metadata(context.Context, string) (map[string]string, error) { return nil, nil }

func (c *controller) Reconnecting(context.Context, string) error { return nil }

func (c *controller) GetPluginCapabilities(ctx context.Context, request *spec.GetPluginCapabilitiesRequest) (*spec.GetPluginCapabilitiesResponse, error) {
	response, err := c.Plugin.GetPluginCapabilities(ctx, request)
	response.Capabilities = append(response.Capabilities, &spec.PluginCapability{
		Type: &spec.PluginCapability_Service_{Service: &spec.PluginCapability_Service{Type: spec.PluginCapability_Service_CONTROLLER_SERVICE}},
	})
	return response, err
}

func (c *controller) ControllerGetCapabilities(context.Context, *spec.ControllerGetCapabilitiesRequest) (*spec.ControllerGetCapabilitiesResponse, error) {
	response := &spec.ControllerGetCapabilitiesResponse{}
	for _, rpc := range []spec.ControllerServiceCapability_RPC_Type{
		spec.ControllerServiceCapability_RPC_CREATE_DELETE_VOLUME, spec.ControllerServiceCapability_RPC_EXPAND_VOLUME,
	} {
		response.Capabilities = append(response.Capabilities, &spec.ControllerServiceCapability{
			Type: &spec.ControllerServiceCapability_Rpc{Rpc: &spec.ControllerServiceCapability_RPC{Type: rpc}},
		})
	}
	return response, nil
}

func (c *controller) CreateVolume(ctx context.Context, _ *spec.CreateVolumeRequest) (*spec.CreateVolumeResponse, error) {
	dataset, err := shared.CreateVolume(ctx, specOf(c.kind, 32*mib))
	if err != nil {
		return nil, err
	}
	id, _ := dataset.Ref()
	served := csi.Volume{NFS: &csi.NFSEndpoint{Server: "127.0.0.1", Path: dataset.Mountpoint}}
	if c.kind == zfs.Zvol {
		served = csi.Volume{NVMe: &csi.NVMeEndpoint{Address: "127.0.0.1", Port: c.nvme.port, NQN: c.nvme.NQN(id.UID)}, New: true}
	}
	c.volumes[id.Volume] = &record{Volume: served}
	return &spec.CreateVolumeResponse{Volume: &spec.Volume{VolumeId: id.Volume, CapacityBytes: dataset.Size}}, c.export(ctx, dataset)
}

func (c *controller) ControllerExpandVolume(ctx context.Context, request *spec.ControllerExpandVolumeRequest) (*spec.ControllerExpandVolumeResponse, error) {
	id := request.GetVolumeId()
	dataset, err := shared.Expand(ctx, zfs.Ref{Volume: id, UID: "uid-" + id}, request.GetCapacityRange().GetRequiredBytes())
	if err != nil {
		return nil, err
	}
	return &spec.ControllerExpandVolumeResponse{CapacityBytes: dataset.Size, NodeExpansionRequired: true}, c.export(ctx, dataset)
}

func (c *controller) export(ctx context.Context, dataset zfs.Dataset) error {
	if c.kind == zfs.Zvol {
		return c.nvme.Export(ctx, targetOf(dataset, nodeName))
	}
	return c.nfs.Export(ctx, shareOf(dataset, loopback))
}

// DeleteVolume leaves the exports to the test's cleanup, and the datasets to their pool's.
func (c *controller) DeleteVolume(_ context.Context, request *spec.DeleteVolumeRequest) (*spec.DeleteVolumeResponse, error) {
	delete(c.volumes, request.GetVolumeId())
	return &spec.DeleteVolumeResponse{}, nil
}
