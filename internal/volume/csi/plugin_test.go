package csi

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/stowage-dev/stowage/api"
)

type lookupFunc func() (Volume, error)

func (f lookupFunc) Lookup(context.Context, string) (Volume, error) { return f() }

func (lookupFunc) NoteUsage(context.Context, string, int64, int64) error { return nil }

func (lookupFunc) MarkFormatted(context.Context, string) error { return nil }

func (lookupFunc) Metadata(context.Context, string) (map[string]string, error) { return nil, nil }

func (lookupFunc) Reconnecting(context.Context, string) error { return nil }

func newPlugin(t *testing.T, lookup lookupFunc) *Plugin {
	t.Helper()
	dir, err := os.MkdirTemp("", "csi") //nolint:usetesting // A socket's path would not fit under t.TempDir.
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	return New(Options{
		Node: "node", NetworkDomain: "east", Volumes: lookup, KubeletDir: dir, Logger: slog.New(slog.DiscardHandler),
	})
}

func dial(t *testing.T, socket string) *grpc.ClientConn {
	t.Helper()
	conn, err := grpc.NewClient("unix://"+socket,
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultCallOptions(grpc.WaitForReady(true)))
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func mounted(fsType string, mode spec.VolumeCapability_AccessMode_Mode) *spec.VolumeCapability {
	return &spec.VolumeCapability{
		AccessType: &spec.VolumeCapability_Mount{Mount: &spec.VolumeCapability_MountVolume{FsType: fsType}},
		AccessMode: &spec.VolumeCapability_AccessMode{Mode: mode},
	}
}

var writable = mounted("", spec.VolumeCapability_AccessMode_SINGLE_NODE_WRITER)

func stage(t *testing.T, plugin *Plugin, capability *spec.VolumeCapability) error {
	_, err := plugin.NodeStageVolume(t.Context(), &spec.NodeStageVolumeRequest{
		VolumeId: "volume", StagingTargetPath: t.TempDir(), VolumeCapability: capability,
	})
	return err
}

func TestKubeletLearnsOnlyTheNetworkDomainAndARejectionEndsThePlugin(t *testing.T) {
	ctx, plugin := t.Context(), newPlugin(t, nil)
	served := make(chan error, 1)
	go func() { served <- plugin.Serve(ctx) }()
	kubelet := registration.NewRegistrationClient(dial(t, filepath.Join(plugin.options.KubeletDir, "plugins_registry", api.Driver+"-reg.sock")))

	info, err := kubelet.GetInfo(ctx, &registration.InfoRequest{})
	require.NoError(t, err)
	node, err := spec.NewNodeClient(dial(t, info.GetEndpoint())).NodeGetInfo(ctx, &spec.NodeGetInfoRequest{})
	require.NoError(t, err)
	assert.Equal(t, map[string]string{api.LabelNetworkDomain: "east"}, node.GetAccessibleTopology().GetSegments())

	assert.False(t, plugin.Ready())
	_, err = kubelet.NotifyRegistrationStatus(ctx, &registration.RegistrationStatus{PluginRegistered: true})
	require.NoError(t, err)
	assert.True(t, plugin.Ready())

	// The plugin may stop before it replies.
	_, _ = kubelet.NotifyRegistrationStatus(ctx, &registration.RegistrationStatus{Error: "topology collision"})
	assert.ErrorContains(t, <-served, "topology collision")
}

func TestAnInlineVolumeIsRefusedWithTheAlternative(t *testing.T) {
	_, err := newPlugin(t, nil).NodePublishVolume(t.Context(), &spec.NodePublishVolumeRequest{
		VolumeId: "volume", TargetPath: t.TempDir(), VolumeCapability: writable,
	})

	assert.Equal(t, codes.InvalidArgument, status.Code(err))
	assert.ErrorContains(t, err, "ephemeral.volumeClaimTemplate")
}

func TestStagingSaysWhyItCannot(t *testing.T) {
	block := Volume{NVMe: &NVMeEndpoint{}}
	raw := &spec.VolumeCapability{AccessType: &spec.VolumeCapability_Block{Block: &spec.VolumeCapability_BlockVolume{}}}
	for reason, c := range map[string]struct {
		volume     Volume
		lookupErr  error
		capability *spec.VolumeCapability
		want       codes.Code
	}{
		"no such volume":           {lookupErr: ErrNotFound, capability: writable, want: codes.NotFound},
		"the owner is offline":     {lookupErr: errors.New("the owner is offline"), capability: writable, want: codes.Unavailable},
		"not exported yet":         {capability: writable, want: codes.Unavailable},
		"neither a filesystem":     {want: codes.InvalidArgument},
		"cannot be a block device": {volume: Volume{NFS: &NFSEndpoint{}}, capability: raw, want: codes.InvalidArgument},
		"use ext4 or xfs":          {volume: block, capability: mounted("btrfs", 0), want: codes.InvalidArgument},
		"when two nodes mount": {
			volume: block, capability: mounted("", spec.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER), want: codes.InvalidArgument,
		},
	} {
		err := stage(t, newPlugin(t, func() (Volume, error) { return c.volume, c.lookupErr }), c.capability)

		assert.Equal(t, c.want, status.Code(err), reason)
		assert.ErrorContains(t, err, reason)
	}
}

func TestACallIsAbortedWhileAnEarlierOneForItsVolumeRuns(t *testing.T) {
	var plugin *Plugin
	var second error
	plugin = newPlugin(t, func() (Volume, error) {
		second = stage(t, plugin, writable)
		return Volume{}, ErrNotFound
	})

	assert.Equal(t, codes.NotFound, status.Code(stage(t, plugin, writable)))
	assert.Equal(t, codes.Aborted, status.Code(second))
}

func TestUnpublishingNeverDeletesFiles(t *testing.T) {
	target := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(target, "data"), nil, 0o600))

	_, err := newPlugin(t, nil).NodeUnpublishVolume(t.Context(), &spec.NodeUnpublishVolumeRequest{VolumeId: "volume", TargetPath: target})

	assert.Error(t, err)
	assert.FileExists(t, filepath.Join(target, "data"))
}
