package storage

import (
	"fmt"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

func TestSnapshotsLeaveEveryVolumeRoomToBeFilled(t *testing.T) {
	n := alone(t)
	committed := func(want int64) func(*assert.CollectT, *v1alpha1.StorageNode) {
		return func(c *assert.CollectT, node *v1alpha1.StorageNode) {
			assert.Empty(c, poolNamed(node, "annex").Reservations)
			assert.InDelta(c, want<<20, poolNamed(node, "annex").CommittedBytes, 4<<20)
		}
	}
	free := poolNamed(n.awaitOwner(beta, committed(0)), "annex").FreeBytes
	n.destroyAfterwards("annex/ballast")
	n.sh("zfs create -o refreservation=%d annex/ballast", free-128<<20)
	n.awaitOwner(beta, func(c *assert.CollectT, node *v1alpha1.StorageNode) {
		assert.InDelta(c, 128<<20, poolNamed(node, "annex").CapacityBytes, 2<<20)
	})
	// With no compression, zeros take room.
	spec := v1alpha1.VolumeSpec{Protocol: v1alpha1.NVMe, Pool: "annex", Compression: "off"}
	busy, neighbour := n.create("busy", "32Mi", spec), n.create("neighbour", "32Mi", spec)
	fill := func(volume *v1alpha1.Volume) {
		n.sh("dd if=/dev/zero of=/dev/zvol/%s bs=1M count=32 conv=fsync", volume.Status.Dataset)
	}

	fill(busy)
	n.stowage("snapshot", "create", "busy", "first")
	n.awaitOwner(beta, committed(36+36+32))
	fill(busy)
	assert.Regexp(t, `beta/annex has no room for the snapshot, which keeps 32.*Mi .*: 1\d\dMi is committed, of a limit of 1\d\dMi`,
		n.refused("snapshot", "create", "busy", "second"))
	assert.NotContains(t, n.stowage("snapshot", "list"), "second")
	// Of two at once, the later would keep nothing, until the earlier had been refused.
	const manifest = "{apiVersion: stowage.dev/v1alpha1, kind: Snapshot, metadata: {name: %s}, spec: {volume: busy}}"
	n.apply(fmt.Sprintf(manifest, "one"), fmt.Sprintf(manifest, "other"))
	n.eventually(func(c *assert.CollectT) {
		assert.Equal(c, 2, strings.Count(n.CLI(t, "", "snapshot", "list").Stdout, "Failed"))
	})
	assert.Len(t, strings.Fields(n.sh("zfs list -H -o name -t snapshot -r annex")), 1)
	fill(busy)
	fill(neighbour)

	// The clone of a volume takes a snapshot too. There is room for the clone alone.
	n.stowage("snapshot", "delete", "first")
	n.awaitOwner(beta, committed(36+36))
	assert.Contains(t, n.refused("volume", "clone", "busy", "copy", "--no-claim"), "has no room for the snapshot")
	assert.Empty(t, n.sh("zfs list -H -o name -t snapshot -r annex"))
	n.awaitOwner(beta, committed(36+36))
	n.stowage("snapshot", "create", "busy", "second")

	n.succeeded(n.kubectl("", "delete", "volumes,snapshots", "--all"))
}

func TestSnapshotsThatDoNotFitCostATaskOnlyItsCheckpoint(t *testing.T) {
	n, tasks := alone(t), harness.Shared(t)
	task := harness.InProfile(tasks.Script("echo first >/v/note; touch /v/waiting; until ls /v | grep -q go; do sleep 1; done", "cat /v/note"), "zfs-rerun")
	task.Volumes = []string{"/v"}
	id := tasks.Submit(t, task)
	var waiting string
	n.eventually(func(c *assert.CollectT) {
		waiting = n.sh("find /srv/tank/csi -path '*/%s/*' -name waiting || true", id)
		assert.NotEmpty(c, waiting)
	})

	n.patchOwner(alpha, `{"spec": {"overcommitRatio": "0.001"}}`, `{"spec": {"overcommitRatio": null}}`)
	n.sh("touch %s/go", path.Dir(waiting))

	status := tasks.Finish(t, id, tes.Complete).Status
	assert.Equal(t, "first\n", harness.Streams(status)[1].Stdout)
	assert.Regexp(t, "going on without a snapshot before executor 1: .*has no room", harness.Log(status))
}
