package storage

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
)

func TestARollbackNamesWhatItLosesAndSparesWhatItMayNotDestroy(t *testing.T) {
	n := together(t)
	volume := n.made("volume", "create", "data", "--size", "32Mi", "--no-claim", "--encrypted")
	dataset := volume.Status.Dataset
	write := func() string {
		return n.sh("cd %s; head -c 2097152 /dev/urandom > data; sync data; md5sum < data", volume.Status.ExportPath)
	}
	read := func() string { return n.sh("md5sum < %s/data", volume.Status.ExportPath) }
	n.stowage("snapshot", "create", "data", "empty")
	first := write()
	n.stowage("snapshot", "create", "data", "first")
	second := write()
	n.stowage("snapshot", "create", "data", "second")

	assert.Contains(t, n.refused("volume", "rollback", "data", "no/such", "--yes"), `has no snapshot named "no/such"`)
	unasked := n.CLI(t, "", "volume", "rollback", "data", "first")
	assert.Equal(t, 2, unasked.ExitCode)
	assert.Regexp(t, `(?s)since first will be lost, with 2\.\d MiB.*the later snapshot second will be destroyed.*add --yes`, unasked.Stderr)
	_, err := n.Client.RollBackVolume(n.ctx(), api.RollbackRequest{Volume: n.ref("data"), Snapshot: "first"})
	assert.ErrorContains(t, err, "not named for deletion: second")

	n.made("snapshot", "restore", "second", "copy", "--no-claim")
	assert.Contains(t, n.refused("volume", "rollback", "data", "first", "--yes"), "the clone "+n.Namespace+"/copy")
	n.stowage("volume", "delete", "copy")
	n.sh("zfs snapshot %s@theirs", dataset)
	assert.Contains(t, n.refused("volume", "rollback", "data", "first", "--yes"), "@theirs is later, and Stowage did not make it")
	n.sh("zfs bookmark %[1]s@theirs %[1]s#theirs; zfs destroy %[1]s@theirs", dataset)
	assert.Contains(t, n.refused("volume", "rollback", "data", "first", "--yes"), "#theirs is later")
	n.sh("zfs destroy %s#theirs", dataset)
	require.Equal(t, second, read(), "a refusal changes nothing")

	// A snapshot that is named, and is not in the way, stays.
	loss, err := n.Client.RollBackVolume(n.ctx(), api.RollbackRequest{Volume: n.ref("data"), Snapshot: "first", DeleteSnapshots: []string{"empty", "second"}})
	require.NoError(t, err)
	assert.Equal(t, []string{"second"}, loss.Snapshots)
	assert.Equal(t, first, read())
	n.eventually(func(c *assert.CollectT) {
		assert.Equal(c, "empty first", n.kubectl("", "get", "snapshots.stowage.dev", "-o", "jsonpath={.items[*].metadata.name}").Stdout)
	})
}

func TestARollbackInTheSpecHappensOnce(t *testing.T) {
	n := together(t)
	declare := func(serial int, snapshot, more string) {
		n.apply(fmt.Sprintf("apiVersion: stowage.dev/v1alpha1\nkind: Volume\nmetadata: {name: data}\nspec: {size: 8Mi, rollback: {serial: %d, snapshot: %s}, %s}", serial, snapshot, more))
	}
	ended := func(serial int64, state v1alpha1.RollbackState) *v1alpha1.RollbackStatus {
		return n.awaitVolume("data", func(c *assert.CollectT, volume *v1alpha1.Volume) {
			require.Equal(c, serial, volume.Status.RollbackSerial)
			assert.Equal(c, state, volume.Status.Rollback.State)
		}).Status.Rollback
	}
	declare(1, "first", "")
	folder := n.awaitVolume("data", available).Status.ExportPath
	n.stowage("snapshot", "create", "data", "first")
	assert.Nil(t, n.volume("data").Status.Rollback, "the rollback in a new record is ignored")

	n.sh("touch %s/lost", folder)
	declare(2, "absent", "")
	assert.Contains(t, ended(2, v1alpha1.RollbackRefused).Message, "has no snapshot named")
	declare(3, "first", "")
	ended(3, v1alpha1.RollbackDone)

	n.sh("touch %s/kept", folder)
	declare(2, "first", "compression: zstd")
	n.awaitVolume("data", func(c *assert.CollectT, volume *v1alpha1.Volume) { assert.Equal(c, "zstd", volume.Status.Compression) })
	assert.Equal(t, "kept", n.sh("ls %s", folder))
}

func TestPodsFindTheRolledBackDataUnderTheSameClaims(t *testing.T) {
	n := together(t)
	protocols := map[string]string{"files": "nfs", "block": "nvme", "unformatted": "nvme"}
	for name, protocol := range protocols {
		n.made("volume", "create", name, "--size", "32Mi", "--protocol", protocol, "--domain", "east")
	}
	n.stowage("snapshot", "create", "unformatted", "unformatted")
	n.start(n.pod("writer", "files", "block", "unformatted"))
	const fill = "for d in files block unformatted; do head -c 1048576 /dev/urandom > /$d/data; sync /$d/data; done; sync -f /block; "
	const sum = "md5sum /files/data /block/data"
	before := n.in("writer", fill+sum)
	n.stowage("snapshot", "create", "files", "files")
	n.stowage("snapshot", "create", "block", "block")
	require.NotEqual(t, before, n.in("writer", fill+sum))
	assert.Contains(t, n.refused("volume", "rollback", "files", "files", "--yes"), "is in use on node")

	n.deletePods("writer")
	n.made("volume", "expand", "block", "--size", "64Mi")
	for name := range protocols {
		n.awaitVolume(name, func(c *assert.CollectT, volume *v1alpha1.Volume) { assert.Empty(c, volume.Status.Attachments) })
		assert.Contains(t, n.stowage("volume", "rollback", name, name, "--yes"), "to "+name+": Done")
	}
	assert.Equal(t, strconv.Itoa(64<<20), n.property(n.volume("block").Status.Dataset, "volsize"), "a rollback does not shrink")
	n.start(n.pod("reader", "files", "block", "unformatted"))
	assert.Equal(t, before, n.in("reader", sum))
	assert.Equal(t, "lost+found", n.in("reader", "ls /unformatted"))
	n.deletePods("reader")
}

func TestBackupsStartANewChainAfterARollbackAndTheOldOneStaysWhole(t *testing.T) {
	n := together(t)
	b := n.bucket()
	volume := n.create("data", "8Mi", v1alpha1.VolumeSpec{})
	kept := n.scribble(volume, 256)
	n.stowage("snapshot", "create", "data", "first")
	lost := n.scribble(volume, 128)
	before := b.backUp("data")

	n.stowage("volume", "rollback", "data", "first", "--yes")
	after := b.backUp("data")
	assert.Empty(t, after.Status.Parent)
	assert.Equal(t, lost, n.checksum(n.restore(before.Status.URL, "before")))
	assert.Equal(t, kept, n.checksum(n.restore(after.Status.URL, "after")))
}
