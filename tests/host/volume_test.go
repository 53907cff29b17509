package host_test

import (
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

func TestAFilesystemHasItsExactQuotaAndItsOwnerCanWrite(t *testing.T) {
	t.Parallel()
	spec := specOf(zfs.Filesystem, 2*mib+1)
	spec.Root = &zfs.Access{UID: 1000, GID: 2000, Mode: 0o2770}
	volume := create(t, spec)
	assert.Equal(t, spec.Size, volume.Size)

	touch := exec.Command("touch", filepath.Join(volume.Mountpoint, "mine"))
	touch.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 1000, Gid: 1000}}
	require.NoError(t, touch.Run())
	assert.Equal(t, "1000:2000", sh(t, "stat -c %%u:%%g %s/mine", volume.Mountpoint))

	// ZFS notices a full quota only as it commits, so one write may overshoot.
	noise := make([]byte, mib)
	_, _ = rand.Read(noise)
	require.Eventually(t, func() bool {
		err := os.WriteFile(filepath.Join(volume.Mountpoint, unique("noise")), noise, 0o644)
		return errors.Is(err, syscall.EDQUOT)
	}, patience, poll)
}

func TestAZvolIsRoundedUpAndOnlyGrows(t *testing.T) {
	t.Parallel()
	ctx, spec := t.Context(), specOf(zfs.Zvol, 8*mib+1)
	volume := create(t, spec)
	assert.EqualValues(t, 8*mib+zfs.BlockSize, volume.Size)
	assert.FileExists(t, volume.Device())

	for range 2 {
		grown, err := shared.Expand(ctx, spec.Ref(), 16*mib+1)
		require.NoError(t, err)
		assert.EqualValues(t, 16*mib+zfs.BlockSize, grown.Size)
	}
	_, err := shared.Expand(ctx, spec.Ref(), 8*mib)
	assert.ErrorIs(t, err, zfs.ErrShrink)
	_, err = shared.SetCompression(ctx, spec.Ref(), "zstd-3")
	require.NoError(t, err)

	late := create(t, spec)
	assert.EqualValues(t, 16*mib+zfs.BlockSize, late.Size, "a late create must undo nothing")
	assert.Equal(t, "zstd-3", late.Compression)
}

func TestNeitherOfTwoAgentsCreatingOneVolumeIsRefusedForGood(t *testing.T) {
	t.Parallel()
	spec := specOf(zfs.Filesystem, 8*mib)
	var agents errgroup.Group
	for range 2 {
		agents.Go(func() error {
			pool, err := zfs.NewHost(shared.guid).Open(t.Context(), shared.guid)
			if err == nil {
				_, err = pool.CreateVolume(t.Context(), spec)
			}
			if zfs.Permanent(err) {
				return err
			}
			return nil
		})
	}
	require.NoError(t, agents.Wait())
	create(t, spec)
}

func TestACreateThatWasKilledBeforeItMountedIsFinished(t *testing.T) {
	t.Parallel()
	spec := specOf(zfs.Filesystem, 8*mib)
	volume := create(t, spec)
	sh(t, "chmod 755 %s; zfs unmount %s", volume.Mountpoint, volume.Path)

	create(t, spec)

	assert.Equal(t, "777", sh(t, "mountpoint -q %[1]s; stat -c %%a %[1]s", volume.Mountpoint))
}

func TestADatasetIsNeverAdoptedOrDestroyedWithoutProof(t *testing.T) {
	t.Parallel()
	ctx, spec := t.Context(), specOf(zfs.Filesystem, 8*mib)
	volume := create(t, spec)

	stranger := spec
	stranger.Ownership.UID = "another"
	_, err := shared.CreateVolume(ctx, stranger)
	assert.ErrorIs(t, err, zfs.ErrNotOwned)
	_, err = shared.DestroyVolume(ctx, stranger.Ref())
	assert.ErrorIs(t, err, zfs.ErrNotOwned)

	otherKind := spec
	otherKind.Kind = zfs.Zvol
	_, err = shared.CreateVolume(ctx, otherKind)
	assert.ErrorIs(t, err, zfs.ErrConflict)

	// The snapshot inherits the volume's ownership properties, and the copy receives them.
	backup := zfs.Dataset{Path: volume.Path + "@backup"}
	copied := zfs.Dataset{Path: volume.Path + "-copy"}
	sh(t, "zfs snapshot %[1]s; zfs send -p %[1]s | zfs receive -u %[2]s", backup.Path, copied.Path)
	err = shared.DestroySnapshot(ctx, zfs.Ref{Volume: spec.Name, Snapshot: "backup", UID: spec.Ownership.UID})
	assert.ErrorIs(t, err, zfs.ErrNotOwned)
	_, err = shared.DestroyVolume(ctx, zfs.Ref{Volume: spec.Name + "-copy", UID: spec.Ownership.UID})
	assert.Error(t, err)

	assert.False(t, destroy(t, volume), "an administrator's snapshot must keep the volume")
	assert.Len(t, remaining(t, volume, backup, copied), 3)

	sh(t, "zfs destroy %s", backup.Path)
	require.NoError(t, shared.Collect(ctx))
	assert.Equal(t, []string{copied.Path}, remaining(t, volume, backup, copied))
}

func TestListGivesEachDatasetItsOwnMarks(t *testing.T) {
	t.Parallel()
	spec := specOf(zfs.Filesystem, 8*mib)
	spec.Ownership = zfs.Ownership{UID: "uid", Record: "team/data", Installation: "lab", Task: "task-1"}
	volume := create(t, spec)
	taken := snapshot(t, volume)

	all, err := shared.List(t.Context())
	require.NoError(t, err)

	marks := map[string]zfs.Ownership{}
	for _, dataset := range all {
		marks[dataset.Path] = dataset.Ownership
	}
	assert.Equal(t, spec.Ownership, marks[volume.Path])
	assert.Equal(t, zfs.Ownership{UID: taken.Ownership.UID}, marks[taken.Path])
	assert.False(t, slices.ContainsFunc(all, func(d zfs.Dataset) bool { return !d.Managed() }))
}

func TestAVolumeInUseIsBusyAndKeepsItsData(t *testing.T) {
	t.Parallel()
	volume := create(t, specOf(zfs.Filesystem, 8*mib))
	snapshot(t, volume)
	write(t, volume.Mountpoint, "recent", "kept")
	user, err := os.Open(volume.Mountpoint)
	require.NoError(t, err)
	defer user.Close()

	_, err = shared.DestroyVolume(t.Context(), ref(t, volume))

	assert.ErrorIs(t, err, zfs.ErrBusy)
	assert.False(t, zfs.Permanent(err))
	assert.Equal(t, "kept", read(t, volume.Mountpoint, "recent"))
	_, err = shared.Activate(t.Context(), ref(t, volume), nil)
	assert.NoError(t, err)
}

func TestAnEncryptedVolumeAndItsCloneOpenOnlyWithTheirKey(t *testing.T) {
	t.Parallel()
	ctx, key := t.Context(), zfs.NewKey()
	// A raw key must pass through standard input whatever bytes it has.
	key[0], key[zfs.KeySize-1] = 0, '\n'
	spec, cloneSpec := specOf(zfs.Filesystem, 8*mib), specOf(zfs.Filesystem, 8*mib)
	spec.Key, cloneSpec.Key = key, key
	volume := create(t, spec)
	assert.True(t, volume.Encrypted)
	write(t, volume.Mountpoint, "secret", "plans")
	cloned := clone(t, volume, cloneSpec)
	sh(t, "zfs unmount %s; zfs unmount -u %s", cloned.Path, volume.Path)

	for _, wrong := range []zfs.Key{nil, zfs.NewKey()} {
		_, err := shared.Activate(ctx, cloneSpec.Ref(), wrong)
		assert.ErrorIs(t, err, zfs.ErrKey)
	}
	assert.False(t, destroy(t, volume))
	_, err := shared.Activate(ctx, cloneSpec.Ref(), key)
	require.NoError(t, err)
	assert.Equal(t, "plans", read(t, cloned.Mountpoint, "secret"))
}
