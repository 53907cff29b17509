package host_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

func TestARenamedPoolIsTheSameStorageAndItsNamesakeIsNot(t *testing.T) {
	t.Parallel()
	ctx, name := t.Context(), unique("first")
	original, err := createPool(name)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, original.destroy()) })
	spec := specOf(zfs.Filesystem, 8*mib)
	_, err = original.CreateVolume(ctx, spec)
	require.NoError(t, err)
	host := zfs.NewHost(original.guid, shared.guid)

	sh(t, "zpool export %s", name)
	namesake, err := createPool(name)
	require.NoError(t, err)
	_, err = host.Open(ctx, original.guid)
	assert.ErrorIs(t, err, zfs.ErrPoolUnavailable)
	_, err = host.Open(ctx, namesake.guid)
	assert.ErrorIs(t, err, zfs.ErrNotOwned)
	pools, err := host.Pools(ctx)
	require.NoError(t, err)
	assert.Equal(t, zfs.HealthMissing, pools[0].Health)
	assert.NoError(t, pools[1].Err, "a missing pool must not hide its neighbour")
	require.NoError(t, namesake.destroy())

	sh(t, "zpool import -d %s %s %s-renamed", original.file, original.guid, name)
	original.Pool, err = host.Open(ctx, original.guid)
	require.NoError(t, err)
	volume, err := original.Activate(ctx, spec.Ref(), nil)
	require.NoError(t, err)
	assert.Equal(t, name+"-renamed/csi/"+spec.Name, volume.Path)
}

// It is not parallel, since it compares two readings of the shared pool.
func TestAReservationCountsAgainstAPoolButAnEmptyZvolDoesNot(t *testing.T) {
	available := func() int64 {
		pools, err := zfs.NewHost(shared.guid).Pools(t.Context())
		require.NoError(t, err)
		require.NoError(t, pools[0].Err)
		return pools[0].Available
	}
	before := available()

	create(t, specOf(zfs.Zvol, 1024*mib))
	sh(t, "zfs create -o reservation=256M %s/%s", shared.Name(), unique("reserved"))

	assert.InDelta(t, before-256*mib, available(), 8*mib)
}

func TestInspectDescribesAForeignDataset(t *testing.T) {
	t.Parallel()
	path := shared.Name() + "/" + unique("legacy")
	sh(t, "zfs create -o refquota=10000001 %[1]s; zfs create -s -V 8M %[1]s/disk", path)

	files, err := shared.Inspect(t.Context(), path)
	require.NoError(t, err)
	assert.Equal(t, zfs.Filesystem, files.Kind)
	assert.EqualValues(t, 10000001, files.Size)
	assert.DirExists(t, files.Mountpoint)
	assert.False(t, files.Managed() || files.Encrypted)

	disk, err := shared.Inspect(t.Context(), path+"/disk")
	require.NoError(t, err)
	assert.Equal(t, "/dev/zvol/"+path+"/disk", disk.Device())
	assert.EqualValues(t, 8*mib, disk.Size)

	_, err = shared.Inspect(t.Context(), path+"/absent")
	assert.ErrorIs(t, err, zfs.ErrNotFound)
	_, err = shared.Inspect(t.Context(), path+"/not*a*name")
	assert.ErrorIs(t, err, zfs.ErrInvalid)
	_, err = shared.Inspect(t.Context(), "elsewhere/data")
	assert.ErrorIs(t, err, zfs.ErrInvalid)
}

func TestAFullZvolOnRaidzOccupiesNoMoreThanItsPoolSays(t *testing.T) {
	t.Parallel()
	name, dir := unique("wide"), t.TempDir()
	guid := sh(t, `cd %s; truncate -s 128M 1 2 3 4 5 6; zpool create -m none -o ashift=12 -O compression=off %[2]s raidz $PWD/?; zpool list -Ho guid %[2]s`, dir, name)
	t.Cleanup(func() { eventually(t, func() error { _, err := command("zpool", "destroy", name); return err }) })
	host := zfs.NewHost(guid)
	pool, err := host.Open(t.Context(), guid)
	require.NoError(t, err)
	volume, err := pool.CreateVolume(t.Context(), specOf(zfs.Zvol, 32*mib))
	require.NoError(t, err)

	sh(t, "dd if=/dev/zero of=%s bs=1M count=32 conv=fsync; zpool sync %s", volume.Device(), name)

	statuses, err := host.Pools(t.Context())
	require.NoError(t, err)
	volume, err = pool.Get(t.Context(), ref(t, volume))
	require.NoError(t, err)
	assert.Greater(t, volume.Used, volume.Size+volume.Size/20, "there is padding")
	assert.LessOrEqual(t, volume.Used, statuses[0].ZvolBytesPerGi/32)
}
