package host_test

import (
	"context"
	"log/slog"
	"path/filepath"
	"testing"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/internal/volume/csi"
	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

const nodeName = "test-node"

// record stands in for one Volume resource.
type record struct {
	csi.Volume
	markErr error
}

func (r *record) Lookup(context.Context, string) (csi.Volume, error) { return r.Volume, nil }

func (*record) NoteUsage(context.Context, string, int64, int64) error { return nil }

func (r *record) MarkFormatted(context.Context, string) error {
	r.New = r.New && r.markErr != nil
	return r.markErr
}

func (r *record) Metadata(context.Context, string) (map[string]string, error) { return nil, nil }

func (r *record) Reconnecting(context.Context, string) error { return nil }

// attachment makes kubelet's calls for one volume.
type attachment struct {
	*csi.Plugin
	record          *record
	capability      *spec.VolumeCapability
	staging, target string
	metadata        map[string]string
}

const volumeID = "volume"

func newAttachment(t *testing.T, volume csi.Volume, capability *spec.VolumeCapability) *attachment {
	t.Helper()
	dir := t.TempDir()
	a := &attachment{
		record: &record{Volume: volume}, capability: capability,
		staging: filepath.Join(dir, "staging"), target: filepath.Join(dir, "pod"),
	}
	a.Plugin = csi.New(csi.Options{Node: nodeName, NetworkDomain: "test", Volumes: a.record, KubeletDir: dir, Logger: slog.Default()})
	t.Cleanup(func() { a.detach(t) })
	return a
}

// serve exports a zvol to the test's node.
func (s testTarget) serve(t *testing.T, volume zfs.Dataset, isNew bool) csi.Volume {
	t.Helper()
	require.NoError(t, s.Export(t.Context(), targetOf(volume, nodeName)))
	return csi.Volume{NVMe: &csi.NVMeEndpoint{Address: "127.0.0.1", Port: s.port, NQN: s.NQN(volume.Ownership.UID)}, New: isNew}
}

func asFilesystem(fsType string) *spec.VolumeCapability {
	return &spec.VolumeCapability{AccessType: &spec.VolumeCapability_Mount{Mount: &spec.VolumeCapability_MountVolume{FsType: fsType}}}
}

func asDevice() *spec.VolumeCapability {
	return &spec.VolumeCapability{AccessType: &spec.VolumeCapability_Block{Block: &spec.VolumeCapability_BlockVolume{}}}
}

func (a *attachment) stage(ctx context.Context) error {
	_, err := a.NodeStageVolume(ctx, &spec.NodeStageVolumeRequest{
		VolumeId: volumeID, StagingTargetPath: a.staging, VolumeCapability: a.capability, PublishContext: a.metadata,
	})
	return err
}

func (a *attachment) publish(ctx context.Context, readOnly bool) error {
	_, err := a.NodePublishVolume(ctx, &spec.NodePublishVolumeRequest{
		VolumeId: volumeID, StagingTargetPath: a.staging, TargetPath: a.target, VolumeCapability: a.capability, Readonly: readOnly, PublishContext: a.metadata,
	})
	return err
}

// attach makes each call twice, as kubelet may.
func (a *attachment) attach(t *testing.T) {
	t.Helper()
	for range 2 {
		require.NoError(t, a.stage(t.Context()))
		require.NoError(t, a.publish(t.Context(), false))
	}
}

func (a *attachment) detach(t *testing.T) {
	t.Helper()
	ctx := context.WithoutCancel(t.Context())
	_, err := a.NodeUnpublishVolume(ctx, &spec.NodeUnpublishVolumeRequest{VolumeId: volumeID, TargetPath: a.target})
	assert.NoError(t, err)
	_, err = a.NodeUnstageVolume(ctx, &spec.NodeUnstageVolumeRequest{VolumeId: volumeID, StagingTargetPath: a.staging})
	assert.NoError(t, err)
}

func (a *attachment) expand(t *testing.T, size int64) {
	t.Helper()
	_, err := a.NodeExpandVolume(t.Context(), &spec.NodeExpandVolumeRequest{
		VolumeId: volumeID, VolumePath: a.target, StagingTargetPath: a.staging,
		CapacityRange: &spec.CapacityRange{RequiredBytes: size},
	})
	require.NoError(t, err)
}

// capacity returns the bytes that a Pod would see.
func (a *attachment) capacity(t *testing.T) int64 {
	t.Helper()
	stats, err := a.NodeGetVolumeStats(t.Context(), &spec.NodeGetVolumeStatsRequest{VolumeId: volumeID, VolumePath: a.target})
	require.NoError(t, err)
	return stats.GetUsage()[0].GetTotal()
}
