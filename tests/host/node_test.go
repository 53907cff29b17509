package host_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"testing"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/stowage-dev/stowage/internal/volume/csi"
	"github.com/stowage-dev/stowage/internal/volume/export"
	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

func TestAnNFSVolumeShowsItsQuotaAndCanBeReadOnly(t *testing.T) {
	t.Parallel()
	volume := create(t, specOf(zfs.Filesystem, 32*mib))
	require.NoError(t, newNFS(t).Export(t.Context(), shareOf(volume, loopback)))
	pod := newAttachment(t, csi.Volume{NFS: &csi.NFSEndpoint{Server: "127.0.0.1", Path: volume.Mountpoint}}, asFilesystem(""))

	pod.attach(t)
	write(t, pod.target, "result", "42")
	assert.Equal(t, "42", read(t, volume.Mountpoint, "result"))
	assert.Contains(t, sh(t, "findmnt -no options %s", pod.target), "vers=4.2")
	pod.expand(t, 32*mib)
	assert.InDelta(t, 32*mib, pod.capacity(t), mib)

	require.NoError(t, pod.publish(t.Context(), true))
	assert.ErrorIs(t, os.Remove(pod.target+"/result"), syscall.EROFS)
	pod.detach(t)
	assert.NoDirExists(t, pod.target)
}

func TestExt4GrowsWhileMountedAndOutlastsItsTarget(t *testing.T) {
	t.Parallel()
	ctx, server := t.Context(), newTarget(t)
	volume := create(t, specOf(zfs.Zvol, 32*mib))
	pod := newAttachment(t, server.serve(t, volume, true), asFilesystem(""))
	pod.attach(t)
	assert.False(t, pod.record.New)
	write(t, pod.target, "before", "kept")

	_, err := shared.Expand(ctx, ref(t, volume), 64*mib)
	require.NoError(t, err)
	require.NoError(t, server.Export(ctx, targetOf(volume, nodeName)))
	pod.expand(t, 64*mib)
	assert.Greater(t, pod.capacity(t), int64(48*mib))

	// A reboot takes all of the target's state in just this way.
	require.NoError(t, server.Unexport(ctx, volume.Ownership.UID))
	server.serve(t, volume, false)
	sh(t, "echo resumed >%[1]s/after; sync -f %[1]s", pod.target)
	// Left whole, a request of this size is more than a recent target takes.
	sh(t, "dd if=/dev/zero of=%s/large bs=16M count=1 conv=fsync", pod.target)

	pod.detach(t)
	assert.Empty(t, controllers(server.NQN(volume.Ownership.UID)))
	pod.attach(t)
	assert.Equal(t, "kept", read(t, pod.target, "before"))
	assert.Equal(t, "resumed\n", read(t, pod.target, "after"))
}

func TestALargerCloneOfXFSMountsBesideItsSourceAndFillsItsDevice(t *testing.T) {
	t.Parallel()
	server, volume := newTarget(t), create(t, specOf(zfs.Zvol, 320*mib))
	source := newAttachment(t, server.serve(t, volume, true), asFilesystem("xfs"))
	source.attach(t)
	sh(t, "echo same >%[1]s/data; sync -f %[1]s", source.target)

	cloned := clone(t, volume, specOf(zfs.Zvol, 640*mib))
	restored := newAttachment(t, server.serve(t, cloned, false), asFilesystem("xfs"))
	restored.attach(t)

	assert.Equal(t, "same\n", read(t, restored.target, "data"))
	assert.Greater(t, restored.capacity(t), int64(512*mib))
}

func TestARawDeviceIsNeverFormattedOnceItMayHoldData(t *testing.T) {
	t.Parallel()
	ctx, volume := t.Context(), create(t, specOf(zfs.Zvol, 32*mib))
	pod := newAttachment(t, newTarget(t).serve(t, volume, false), asFilesystem("ext4"))
	assert.Equal(t, codes.FailedPrecondition, status.Code(pod.stage(ctx)), "blank, but not new")

	pod.record.New, pod.capability = true, asDevice()
	pod.attach(t)
	assert.False(t, pod.record.New)
	assert.EqualValues(t, 32*mib, pod.capacity(t))
	sh(t, "printf 'no filesystem' | dd of=%s conv=fsync", pod.target)
	pod.detach(t)

	pod.record.New, pod.capability = true, asFilesystem("ext4")
	assert.Equal(t, codes.FailedPrecondition, status.Code(pod.stage(ctx)), "new, but not blank")

	pod.capability = asDevice()
	pod.capability.AccessMode = &spec.VolumeCapability_AccessMode{Mode: spec.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY}
	pod.attach(t)
	assert.Equal(t, "no filesystem", sh(t, "head -c 13 %s", pod.target))
	assert.Error(t, os.WriteFile(pod.target, []byte("overwritten"), 0o600))
}

func TestNoPodGetsANewVolumeUntilItsFormattingIsRecorded(t *testing.T) {
	t.Parallel()
	ctx, volume := t.Context(), create(t, specOf(zfs.Zvol, 32*mib))
	pod := newAttachment(t, newTarget(t).serve(t, volume, true), asFilesystem("ext4"))
	pod.record.markErr = errors.New("the API server is away")

	assert.Equal(t, codes.Unavailable, status.Code(pod.stage(ctx)))
	assert.Equal(t, codes.FailedPrecondition, status.Code(pod.publish(ctx, false)))

	pod.record.markErr, pod.capability = nil, asFilesystem("xfs")
	assert.ErrorContains(t, pod.stage(ctx), "holds ext4, not xfs")
	pod.capability = asFilesystem("ext4")
	pod.attach(t)
	assert.False(t, pod.record.New)
}

func TestAnImportsFilesystemIsNotGrownToFillItsDevice(t *testing.T) {
	t.Parallel()
	volume := create(t, specOf(zfs.Zvol, 64*mib))
	sh(t, "mkfs.ext4 -q %s 16M", volume.Device())
	pod := newAttachment(t, newTarget(t).serve(t, volume, false), asFilesystem("ext4"))
	pod.record.Imported = true

	pod.attach(t)
	assert.Less(t, pod.capacity(t), int64(16*mib))

	pod.record.Imported = false
	require.NoError(t, pod.stage(t.Context()))
	assert.Greater(t, pod.capacity(t), int64(32*mib), "any other volume's is")
}

func TestAVolumeThatComesBackBeforeItIsUnstagedLosesItsOldWrites(t *testing.T) {
	t.Parallel()
	server, volume := newTarget(t), create(t, specOf(zfs.Zvol, 32*mib))
	a := newAttachment(t, server.serve(t, volume, true), asFilesystem("ext4"))
	a.attach(t)
	sh(t, "echo synced >%[1]s/note; sync -f %[1]s", a.target)
	oldPod := a.target
	t.Cleanup(func() { sh(t, "umount %s", oldPod) })

	a.metadata, a.target = export.NewMetadata(unique("attachment")), a.target+"-new"
	target := export.Target{ID: volume.Ownership.UID, Device: volume.Device(), Hosts: []export.HostNQN{export.HostNQNOf(nodeName, a.metadata)}}
	file, err := os.OpenFile(oldPod+"/note", os.O_WRONLY|syscall.O_CLOEXEC, 0)
	require.NoError(t, err)
	defer file.Close()
	require.NoError(t, server.Export(t.Context(), target))
	written := make(chan error, 1)
	go func() {
		_, err := file.WriteString("queued")
		written <- errors.Join(err, file.Sync())
	}()

	require.NoError(t, a.publish(t.Context(), false))

	assert.Error(t, <-written)
	assert.Equal(t, "synced\n", read(t, a.target, "note"))
}

// Its name is short because it is part of the path of a socket.
func TestOldConnectionsAreBounded(t *testing.T) {
	a := newAttachment(t, newTarget(t).serve(t, create(t, specOf(zfs.Zvol, 8*mib)), true), asDevice())
	a.attach(t)
	limit := sh(t, "echo /sys/dev/block/$(stat -Lc %%Hr:%%Lr %s)/queue/max_sectors_kb", a.target)
	sh(t, "echo 8192 >%s", limit)

	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- a.Serve(ctx) }()

	eventually(t, func() error {
		if kib := sh(t, "cat %s", limit); kib != "2048" {
			return fmt.Errorf("a request may have %s KiB", kib)
		}
		return nil
	})
	stop()
	assert.NoError(t, <-served)
}
