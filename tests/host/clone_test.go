package host_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

func TestACloneSharesItsBlocksButHasItsOwnQuotaAndMarks(t *testing.T) {
	t.Parallel()
	volume := create(t, specOf(zfs.Filesystem, 32*mib))
	sh(t, "head -c 8M /dev/urandom >%s/genome", volume.Mountpoint)
	taken := snapshot(t, volume)
	spec := specOf(zfs.Filesystem, 16*mib)
	spec.WriteLimit = 2 * mib

	clone(t, taken, spec)
	cloned := clone(t, taken, spec)

	assert.Equal(t, spec.Ownership, cloned.Ownership)
	assert.Equal(t, spec.Size, cloned.Size)
	assert.Greater(t, cloned.Referenced, int64(8*mib))
	assert.Less(t, cloned.Used, int64(mib))
	write(t, cloned.Mountpoint, "private", "x")
	assert.NoFileExists(t, filepath.Join(volume.Mountpoint, "private"))

	assert.Equal(t, spec.WriteLimit, cloned.WriteLimit)
	// Overwriting leaves the clone's size as it was, so only the write limit can stop it.
	assert.Contains(t, sh(t, "for at in 0 2 4 6; do dd if=/dev/urandom of=%s/genome bs=1M seek=$at count=2 conv=notrunc,fsync || break; zpool sync %s; done",
		cloned.Mountpoint, shared.Name()), "quota exceeded")

	_, err := shared.Clone(t.Context(), ref(t, taken), specOf(zfs.Filesystem, 4*mib))
	assert.ErrorIs(t, err, zfs.ErrShrink)
	_, err = shared.Clone(t.Context(), ref(t, volume), spec)
	assert.ErrorIs(t, err, zfs.ErrConflict, "a clone of something else must not be adopted")
}

func TestAFilesystemThatOvershotItsQuotaIsClonedAtItsOwnSize(t *testing.T) {
	t.Parallel()
	volume := create(t, specOf(zfs.Filesystem, 2*mib))
	sh(t, "for i in 1 2 3 4 5 6; do dd if=/dev/urandom of=%s/$i bs=768K count=1 || break; zpool sync %s; done", volume.Mountpoint, shared.Name())
	taken := snapshot(t, volume)
	require.Greater(t, taken.Referenced, volume.Size)

	for _, source := range []zfs.Dataset{taken, volume} {
		cloned := clone(t, source, specOf(zfs.Filesystem, volume.Size))
		assert.Equal(t, read(t, volume.Mountpoint, "2"), read(t, cloned.Mountpoint, "2"))
		assert.InDelta(t, taken.Referenced, cloned.Size, 64<<10)
	}
}

func TestDependantsOutliveTheirSourcesAndTheLastOneTakesThemAll(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	volume := create(t, specOf(zfs.Filesystem, 32*mib))
	write(t, volume.Mountpoint, "data", "original")
	taken := snapshot(t, volume)
	sh(t, "head -c 4M /dev/urandom >%s/later", volume.Mountpoint)

	assert.False(t, destroy(t, volume))
	lingering, err := shared.Inspect(ctx, volume.Path)
	require.NoError(t, err)
	assert.True(t, lingering.Deleted)
	assert.Less(t, lingering.Used, int64(mib), "what no snapshot holds must be freed at once")

	child := clone(t, taken, specOf(zfs.Filesystem, 32*mib))
	grandchild := clone(t, child, specOf(zfs.Filesystem, 32*mib))
	require.NoError(t, shared.DestroySnapshot(ctx, ref(t, taken)))
	assert.False(t, destroy(t, child))
	_, err = shared.Clone(ctx, ref(t, taken), specOf(zfs.Filesystem, 32*mib))
	assert.ErrorIs(t, err, zfs.ErrNotFound)
	assert.Equal(t, "original", read(t, grandchild.Mountpoint, "data"))

	assert.True(t, destroy(t, grandchild))
	assert.Empty(t, remaining(t, volume, taken, child, grandchild))
	assert.NoError(t, shared.DestroySnapshot(ctx, ref(t, taken)))
	_, err = os.Stat(volume.Mountpoint)
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestDeletingTheLastSnapshotTakesItsDeletedZvolDespiteANewerBookmark(t *testing.T) {
	t.Parallel()
	volume := create(t, specOf(zfs.Zvol, 8*mib))
	taken := snapshot(t, volume)
	sh(t, "zfs snapshot %[1]s@sent; zfs bookmark %[1]s@sent %[1]s#sent; zfs destroy %[1]s@sent", volume.Path)
	assert.False(t, destroy(t, volume))
	assert.Equal(t, volume.Path+"#sent", sh(t, "zfs list -H -t bookmark -o name %s", volume.Path))

	eventually(t, func() error { return shared.DestroySnapshot(t.Context(), ref(t, taken)) })

	assert.Empty(t, remaining(t, volume, taken))
}

func TestADestroyThatWasKilledStillCollectsItsOriginWhenRepeated(t *testing.T) {
	t.Parallel()
	volume := create(t, specOf(zfs.Filesystem, 8*mib))
	cloned := clone(t, volume, specOf(zfs.Filesystem, 8*mib))
	assert.False(t, destroy(t, volume))
	sh(t, "zfs destroy %s", cloned.Path)

	assert.True(t, destroy(t, cloned))

	assert.Empty(t, remaining(t, volume))
}

func TestUndoingACloneThatWasKilledRemovesTheSnapshotItTook(t *testing.T) {
	t.Parallel()
	volume, spec := create(t, specOf(zfs.Filesystem, 8*mib)), specOf(zfs.Filesystem, 8*mib)
	bridge := zfs.Dataset{Path: volume.Path + "@clone:" + spec.Name}
	sh(t, "zfs snapshot -o dev.stowage:uid=%s %s", spec.Ownership.UID, bridge.Path)

	gone, err := shared.DestroyVolume(t.Context(), spec.Ref())

	require.NoError(t, err)
	assert.True(t, gone)
	assert.Equal(t, []string{volume.Path}, remaining(t, volume, bridge))
}
