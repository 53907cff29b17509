package storage

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/starter"
)

func (n *tenant) declareMove(volume, more string) {
	n.t.Helper()
	n.apply(fmt.Sprintf("---\n{apiVersion: stowage.dev/v1alpha1, kind: VolumeMove, metadata: {name: %s}, spec: {volume: %[1]s, %s}}", volume, more))
}

// awaitMove returns a move once its conditions say text.
func (n *tenant) awaitMove(name, text string) (move *v1alpha1.VolumeMove) {
	n.t.Helper()
	n.eventually(func(c *assert.CollectT) {
		var err error
		move, err = n.records.VolumeMoves(n.Namespace).Get(n.t.Context(), name, metav1.GetOptions{})
		require.NoError(c, err)
		assert.Contains(c, fmt.Sprint(move.Status.Conditions), text)
	})
	return move
}

// awaitMoved returns a volume once its move has let go of it.
func (n *tenant) awaitMoved(name string) *v1alpha1.Volume {
	n.t.Helper()
	return n.awaitVolume(name, func(c *assert.CollectT, volume *v1alpha1.Volume) {
		assert.True(c, volume.Status.MovedBy != "" && volume.Status.Move == nil, "%s", n.kubectl("", "get", "volumemoves").Stdout)
	})
}

// datasetsOf lists each dataset and snapshot of a volume, on any pool, with "ID" in place of its ID.
func (n *tenant) datasetsOf(volume *v1alpha1.Volume) (found []string) {
	for _, dataset := range n.datasets() {
		if id := string(volume.DatasetID()); strings.Contains(dataset, "/"+id) {
			found = append(found, strings.Replace(dataset, id, "ID", 1))
		}
	}
	return found
}

func (n *tenant) awaitNoReservation(volume *v1alpha1.Volume) {
	n.t.Helper()
	for _, owner := range []string{alpha, beta} {
		n.awaitOwner(owner, func(c *assert.CollectT, node *v1alpha1.StorageNode) {
			assert.NotContains(c, fmt.Sprint(node.Status.Pools), string(volume.DatasetID()))
		})
	}
}

func TestAVolumeMovesWithItsSnapshotsAndItsSourceLingersForItsClone(t *testing.T) {
	n := together(t)
	volume := n.made("volume", "create", "data", "--size", "8Mi", "--protocol", "nvme", "--encrypted", "--compression", "zstd", "--owner", alpha, "--no-claim")
	first := n.scribble(volume, 512)
	snapshot := n.snapshot("create", "data", "first")
	clone := n.made("snapshot", "restore", "first", "clone", "--no-claim")
	sum := n.scribble(volume, 128)
	assert.Contains(t, n.refused("volume", "move", "data", "--owner", beta, "--pool", "absent"), "the pool absent was asked for")

	moved := n.made("volume", "move", "data", "--owner", beta, "--pool", "vault")

	ofSnapshot := "/csi/ID@" + string(snapshot.UID)
	assert.Equal(t, sum, n.checksum(moved))
	assert.ElementsMatch(t, []string{"vault/csi/ID", "vault" + ofSnapshot, "tank/csi/ID", "tank" + ofSnapshot}, n.datasetsOf(volume))
	assert.Equal(t, "aes-256-gcm\nzstd", n.property(moved.Status.Dataset, "encryption,compression"))
	assert.Contains(t, n.exports(), moved.Status.NQN)
	assert.NotContains(t, n.exports(), volume.Status.NQN)
	assert.Equal(t, first, n.checksum(clone))
	restored := n.made("snapshot", "restore", "first", "restored", "--no-claim")
	assert.Equal(t, beta, restored.Status.Placement.Owner)
	assert.Equal(t, first, n.checksum(restored))
	n.stowage("volume", "delete", "restored")

	// It moves between one owner's pools, and then back to where its old dataset still lingers.
	assert.Equal(t, sum, n.checksum(n.made("volume", "move", "data", "--owner", beta, "--pool", "annex")))
	assert.Contains(t, n.sh("cat /sys/kernel/config/nvmet/subsystems/%s/namespaces/1/device_path", moved.Status.NQN), "/annex/")
	back := n.made("volume", "move", "data", "--owner", alpha)
	assert.Equal(t, sum, n.checksum(back))
	assert.Equal(t, first, n.checksum(clone))
	assert.Equal(t, back.Status.MovedBy, n.made("volume", "move", "data", "--owner", alpha).Status.MovedBy, "it is already there")

	n.stowage("volume", "delete", "clone")
	assert.ElementsMatch(t, []string{"tank/csi/ID", "tank" + ofSnapshot}, n.datasetsOf(volume))
	n.stowage("volume", "rollback", "data", "first", "--yes")
	assert.Equal(t, first, n.checksum(back))
	assert.Empty(t, n.names("volumemoves"))
	n.awaitNoReservation(volume)
}

func TestMovesCopyAVolumeInUseAndItsNextPodFindsAllUnderTheSameClaim(t *testing.T) {
	n := together(t)
	n.made("volume", "create", "everywhere", "--size", "8Mi", "--protocol", "nvme", "--owner", beta)
	assert.Contains(t, n.refused("volume", "move", "everywhere", "--owner", alpha), "node affinity of the volume's PV, which cannot change, names [east west]")
	volume := n.made("volume", "create", "data", "--size", "32Mi", "--protocol", "nvme", "--owner", alpha)
	n.start(n.pod("writer", "data"))
	const write = "head -c 1048576 /dev/urandom >>/data/file; md5sum /data/file"
	n.in("writer", write+"; sync /data/file")
	doomed := n.snapshot("create", "data", "doomed")

	ctx, cancel := context.WithCancel(n.ctx())
	defer cancel()
	waits, end := background(func(waits starter.OperationOption) error {
		_, err := n.Client.MoveVolume(ctx, n.ref("data"), beta, "annex", waits)
		return err
	})
	for wait := range waits {
		if strings.Contains(wait, "stop its Pods to finish the move") {
			cancel()
		}
	}
	require.ErrorIs(t, <-end, context.Canceled)
	n.eventually(func(c *assert.CollectT) { assert.Empty(c, n.names("volumemoves")) })
	assert.Equal(t, []string{"tank/csi/ID", "tank/csi/ID@" + string(doomed.UID)}, n.datasetsOf(volume), "a canceled move leaves nothing")
	n.awaitNoReservation(volume)

	n.declareMove("data", "owner: beta, pool: vault")
	assert.EqualValues(t, 1, n.awaitMove("data", "stop its Pods").Status.Passes)
	// All of this comes after the first pass.
	n.stowage("snapshot", "delete", "doomed")
	later := n.snapshot("create", "data", "later")
	n.made("volume", "expand", "data", "--size", "48Mi")
	sum := n.in("writer", write)
	n.deletePods("writer")

	moved := n.awaitMoved("data")
	assert.Equal(t, []string{"vault/csi/ID", "vault/csi/ID@" + string(later.UID)}, n.datasetsOf(volume))
	assert.Equal(t, fmt.Sprint(48<<20), n.property(moved.Status.Dataset, "volsize"))
	assert.Equal(t, volume.Status.PersistentVolume, moved.Status.PersistentVolume)
	assert.True(t, meta.IsStatusConditionTrue(n.awaitMove("data", "").Status.Conditions, v1alpha1.ConditionReady))
	n.start(n.pod("reader", "data"))
	assert.Equal(t, sum, n.in("reader", "md5sum /data/file"))
	n.deletePods("reader")
	n.stowage("snapshot", "delete", "later")
	assert.Equal(t, []string{"vault/csi/ID"}, n.datasetsOf(volume))
}

func TestMovesResumeAfterAPowerCutAndEndWithTheirVolume(t *testing.T) {
	n := alone(t)
	onAlpha := v1alpha1.VolumeSpec{Protocol: v1alpha1.NVMe, Owner: alpha, Encrypted: true}
	volume, deleted := n.create("data", "32Mi", onAlpha), n.create("deleted", "32Mi", onAlpha)
	sum := n.scribble(volume, 24<<10)
	n.scribble(deleted, 24<<10)
	// Each stream stalls halfway, until the restart drops this rule.
	n.afterwards("nft delete table inet stall; true")
	n.sh(`zpool sync; nft 'add table inet stall; add chain inet stall out { type filter hook output priority 0; }
add rule inet stall out tcp sport 4430 ct reply bytes > 12000000 drop'`)
	for _, v := range []*v1alpha1.Volume{volume, deleted} {
		n.declareMove(v.Name, "owner: beta, pool: vault")
		n.awaitMove(v.Name, "copied 11 MiB")
	}

	n.stowage("volume", "delete", "deleted")
	assert.Equal(t, v1alpha1.ReasonFailed, phase.Of(n.awaitMove("deleted", "is being deleted")))
	n.eventually(func(c *assert.CollectT) { assert.Empty(c, n.datasetsOf(deleted)) })

	n.sh("zpool sync vault")
	require.NoError(t, n.host.PowerCut(n.ctx()))

	assert.Equal(t, sum, n.checksum(n.awaitMoved("data")))
	assert.Regexp(t, "resume receive.*"+string(volume.UID), n.sh("zpool history -i vault | grep %s", volume.UID))
	assert.Equal(t, []string{"vault/csi/ID"}, n.datasetsOf(volume))
	n.awaitNoReservation(deleted)
}

func TestMovesLeaveABackupThatIsUnderWayToFinishFromTheSource(t *testing.T) {
	n := together(t)
	b := n.bucket()
	g := b.gate()
	volume := n.create("data", "32Mi", v1alpha1.VolumeSpec{Protocol: v1alpha1.NVMe, Owner: alpha})
	sum := n.scribble(volume, 17<<10)
	g.set(onlyFirstChunks)
	n.apply(fmt.Sprintf("---\n{apiVersion: stowage.dev/v1alpha1, kind: Backup, metadata: {name: slow}, spec: {volume: data, to: %q}}", b.url))
	slow := n.awaitBackup("slow", func(c *assert.CollectT, backup *v1alpha1.Backup) { waitingForTheBucket(c, backup) })
	later := n.scribble(volume, 128)

	assert.Equal(t, later, n.checksum(n.made("volume", "move", "data", "--owner", beta, "--pool", "vault")))

	assert.ElementsMatch(t, []string{"vault/csi/ID", "tank/csi/ID", "tank/csi/ID@" + string(slow.UID)}, n.datasetsOf(volume))
	assert.NotContains(t, fmt.Sprint(n.retained()), string(volume.UID))
	g.set(nil)
	n.awaitBackup("slow", func(c *assert.CollectT, backup *v1alpha1.Backup) { assert.True(c, backup.Finished()) })
	assert.Equal(t, []string{"vault/csi/ID"}, n.datasetsOf(volume))
	assert.Equal(t, sum, n.checksum(n.restore(slow.Status.URL, "restored")))
	assert.Empty(t, b.backUp("data").Status.Parent)
}
