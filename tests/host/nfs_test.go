package host_test

import (
	"context"
	"net/netip"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/internal/volume/export"
	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

var (
	loopback  = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}
	elsewhere = []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24"), netip.MustParsePrefix("2001:db8::/32")}
)

// newNFS returns an owner of its own, whose shares end with the test.
func newNFS(t *testing.T) *export.NFS {
	t.Helper()
	server, err := export.NewNFS(unique("owner"), shared.root)
	require.NoError(t, err)
	t.Cleanup(func() {
		shares, err := server.List()
		assert.NoError(t, err)
		for _, share := range shares {
			assert.NoError(t, server.Unexport(context.WithoutCancel(t.Context()), share.ID))
		}
	})
	return server
}

func shareOf(volume zfs.Dataset, networks []netip.Prefix) export.Share {
	return export.Share{ID: volume.Ownership.UID, Path: volume.Mountpoint, Networks: networks}
}

func mountNFS(t *testing.T, path string) (string, error) {
	t.Helper()
	dir := t.TempDir()
	_, err := command("mount", "-t", "nfs", "-o", "vers=4.2,retry=0", "127.0.0.1:"+path, dir)
	if err == nil {
		t.Cleanup(func() { sh(t, "! mountpoint -q %[1]s || umount %[1]s", dir) })
	}
	return dir, err
}

func TestAShareAdmitsOnlyItsNetworksAndHidesItsNeighbours(t *testing.T) {
	t.Parallel()
	ctx, server := t.Context(), newNFS(t)
	volume, neighbour := create(t, specOf(zfs.Filesystem, 8*mib)), create(t, specOf(zfs.Filesystem, 8*mib))

	require.NoError(t, server.Export(ctx, shareOf(volume, loopback)))
	client, err := mountNFS(t, volume.Mountpoint)
	require.NoError(t, err)
	write(t, client, "note", "over NFS")
	assert.Equal(t, "over NFS", read(t, volume.Mountpoint, "note"))
	_, err = mountNFS(t, neighbour.Mountpoint)
	assert.Error(t, err)
	sh(t, "umount %s", client)

	require.NoError(t, server.Export(ctx, shareOf(volume, elsewhere)))
	_, err = mountNFS(t, volume.Mountpoint)
	assert.Error(t, err)
	shares, err := server.List()
	require.NoError(t, err)
	assert.Equal(t, []export.Share{shareOf(volume, elsewhere)}, shares)

	for range 2 {
		require.NoError(t, server.Unexport(ctx, volume.Ownership.UID))
	}
	assert.NotContains(t, sh(t, "exportfs"), volume.Mountpoint)
	proof := ref(t, volume)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		require.NoError(c, export.Unpin(ctx, volume.Mountpoint))
		gone, err := shared.DestroyVolume(ctx, proof)
		require.NoError(c, err)
		assert.True(c, gone)
	}, patience, poll)
}

func TestAnOpenFileSurvivesItsShareBeingRebuilt(t *testing.T) {
	t.Parallel()
	ctx, server := t.Context(), newNFS(t)
	volume := create(t, specOf(zfs.Filesystem, 8*mib))
	share := shareOf(volume, loopback)
	require.NoError(t, server.Export(ctx, share))
	client, err := mountNFS(t, share.Path)
	require.NoError(t, err)
	file, err := os.Create(client + "/log")
	require.NoError(t, err)
	defer file.Close()

	require.NoError(t, server.Unexport(ctx, share.ID))
	unmounted := export.Share{ID: "unmounted", Path: shared.root + "/csi", Networks: loopback}
	assert.ErrorIs(t, server.Export(ctx, unmounted), export.ErrNotReady)
	require.NoError(t, server.Export(ctx, share))

	_, err = file.WriteString("carried on")
	require.NoError(t, err)
	require.NoError(t, file.Sync())
	assert.Equal(t, "carried on", read(t, volume.Mountpoint, "log"))
}

func TestAShareStaysWithdrawnWhileZFSReloadsTheExports(t *testing.T) {
	ctx, server := t.Context(), newNFS(t)
	share := shareOf(create(t, specOf(zfs.Filesystem, 8*mib)), loopback)
	for range 3 {
		require.NoError(t, server.Export(ctx, share))
		// Each waits for exportfs's lock, so one is likely to follow the withdrawal at once.
		var reloads errgroup.Group
		reloads.Go(func() error {
			_, err := command("sh", "-c", "for i in 1 2 3; do (exportfs -ra; exportfs -ra) & done; wait")
			return err
		})
		require.NoError(t, server.Unexport(ctx, share.ID))
		assert.NotContains(t, read(t, "/var/lib/nfs", "etab"), share.FSID())
		require.NoError(t, reloads.Wait())
		assert.NotContains(t, read(t, "/var/lib/nfs", "etab"), share.FSID())
	}
}

// It runs alone: ZFS drops an export that is in no file whenever it mounts anything.
func TestAnAdministratorsExportIsNeitherTakenNorWithdrawn(t *testing.T) {
	server, volume := newNFS(t), create(t, specOf(zfs.Filesystem, 8*mib))
	sh(t, "exportfs -o no_subtree_check 192.0.2.1:%s", volume.Mountpoint)

	assert.ErrorIs(t, server.Export(t.Context(), shareOf(volume, loopback)), export.ErrConflict)
	require.NoError(t, server.Unexport(t.Context(), volume.Ownership.UID))

	sh(t, "exportfs -u 192.0.2.1:%s", volume.Mountpoint)
}

func TestOwnersExportingAtOnceLoseNothing(t *testing.T) {
	t.Parallel()
	var paths []string
	for range 3 {
		path := shared.root + "/" + unique("with space")
		sh(t, "mkdir '%[1]s'; mount -t tmpfs tmpfs '%[1]s'", path)
		t.Cleanup(func() { sh(t, "umount -l '%s'", path) })
		paths = append(paths, path)
	}
	var owners errgroup.Group
	for _, path := range paths {
		server := newNFS(t)
		owners.Go(func() error {
			return server.Export(t.Context(), export.Share{ID: unique("id"), Path: path, Networks: loopback})
		})
	}
	require.NoError(t, owners.Wait())

	served := sh(t, "exportfs")
	for _, path := range paths {
		assert.Contains(t, served, path)
	}
}
