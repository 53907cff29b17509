package storage

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/temporal"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/volume/placement"
	"github.com/stowage-dev/stowage/starter"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
	"github.com/stowage-dev/stowage/tests/lab/storagehost"
)

// background runs an operation, and returns the channels of its waits and its end.
func background(run func(starter.OperationOption) error) (waits chan string, end chan error) {
	waits, end = make(chan string, 100), make(chan error, 1)
	go func() {
		end <- run(starter.WithWaits(func(message string) { waits <- message }))
		close(waits)
	}()
	return waits, end
}

// newVolume is the manifest of a block volume that says that it had no dataset before.
func newVolume(name, pool string) string {
	return fmt.Sprintf("apiVersion: stowage.dev/v1alpha1\nkind: Volume\nmetadata: {name: %s, annotations: {%s: new}}\nspec: {size: 8Mi, protocol: nvme, pool: %q}",
		name, api.AnnotationDatasetID, pool)
}

func TestOperationsOnAnOfflineOwnerWaitAndSaySoAndCanceledOnesLeaveNothing(t *testing.T) {
	n := alone(t)
	onVault := v1alpha1.VolumeSpec{Protocol: v1alpha1.NVMe, Pool: "vault"}
	existing := n.create("existing", "8Mi", onVault)
	zvol := "vault/" + n.Namespace
	n.legacyZvol(zvol)
	sum := n.sh("zfs snapshot %[1]s@old; md5sum < /dev/zvol/%[1]s", zvol)

	require.NoError(t, n.host.Stop(n.ctx(), storagehost.Agent(beta)))
	stopped := true
	t.Cleanup(func() {
		if stopped {
			assert.NoError(t, n.host.Start(context.WithoutCancel(t.Context()), storagehost.Agent(beta)))
		}
	})
	ctx := n.ctx()
	abandoned, abandon := context.WithCancel(ctx)
	defer abandon()
	growing, grown := background(func(waits starter.OperationOption) error {
		_, err := n.Client.ExpandVolume(ctx, n.ref("existing"), resource.MustParse("16Mi"), waits)
		return err
	})
	creating, created := background(func(waits starter.OperationOption) error {
		_, err := n.Client.CreateVolume(abandoned, n.request("canceled", "8Mi", onVault), waits)
		return err
	})
	importing, imported := background(func(waits starter.OperationOption) error {
		_, err := n.Client.ImportVolume(abandoned, api.VolumeRequest{Ref: n.ref("import"), Spec: v1alpha1.VolumeSpec{Protocol: v1alpha1.NVMe, ImportPath: zvol}}, waits)
		return err
	})
	for _, waits := range []chan string{growing, creating, importing} {
		assert.Contains(t, <-waits, "offline")
	}
	canceled := n.awaitVolume("canceled", stalled("offline"))
	abandon()
	require.ErrorIs(t, <-created, context.Canceled)
	require.ErrorIs(t, <-imported, context.Canceled)

	// Once its inventory is stale, nothing more is placed on it.
	n.awaitOwner(beta, func(c *assert.CollectT, node *v1alpha1.StorageNode) { assert.False(c, placement.Online(node)) })
	n.apply(newVolume("patient", "vault"))
	// A manifest's dataset may be one that this owner retains.
	n.apply("apiVersion: stowage.dev/v1alpha1\nkind: Volume\nmetadata: {name: from-git}\nspec: {size: 8Mi}")
	assert.Nil(t, n.awaitVolume("from-git", stalled("the storage owner beta is offline")).Status.Placement)
	assert.Nil(t, n.awaitVolume("patient", stalled("beta/vault: its owner is offline")).Status.Placement)
	assert.True(t, placement.Holds(n.owner(beta).Status.Pool(canceled.Status.Placement.PoolGUID), canceled.UID, 8<<20), "a deleting volume reserves until it is destroyed")
	n.eventually(func(c *assert.CollectT) {
		report := n.CLI(t, "", "doctor").Stdout
		assert.Regexp(c, `ok +\d+ on the queue stowage-storage/alpha`, report)
		assert.Regexp(c, `failed +beta is offline`, report)
		assert.Regexp(c, `failed +nothing polls the queue stowage-storage/beta`, report)
	})

	require.NoError(t, n.host.Start(n.ctx(), storagehost.Agent(beta)))
	stopped = false
	require.NoError(t, <-grown)
	assert.Equal(t, fmt.Sprint(16<<20), n.property(existing.Status.Dataset, "volsize"))
	n.awaitVolume("patient", available)
	n.awaitVolume("from-git", available)
	for _, name := range []string{"canceled", "import"} {
		err := n.Temporal.GetWorkflow(n.ctx(), api.VolumeWorkflowID(n.ref(name), "create"), "").Get(n.ctx(), nil)
		assert.True(t, temporal.IsCanceledError(err), "%s: %v", name, err)
	}
	assert.ElementsMatch(t, []string{"existing", "patient", "from-git"}, n.volumeNames())
	assert.NotContains(t, fmt.Sprint(n.datasets(), n.owner(beta).Status), string(canceled.UID))
	assert.Equal(t, sum, n.sh("zfs list %[1]s@old > /dev/null; md5sum < /dev/zvol/%[1]s", zvol))
}

func TestARenamedPoolIsTheSameStorageAndItsNamesakeIsRefused(t *testing.T) {
	n := alone(t)
	volume := n.create("data", "8Mi", v1alpha1.VolumeSpec{Protocol: v1alpha1.NVMe, Pool: "annex"})
	guid := volume.Status.Placement.PoolGUID
	// An exported zvol keeps its pool busy, so the target lets go of it first.
	release := fmt.Sprintf(`for namespace in /sys/kernel/config/nvmet/subsystems/*:beta:*/namespaces/1; do
  case $(cat "$namespace/device_path") in /dev/zvol/annex/*|/dev/zvol/renamed/*) echo 0 > "$namespace/enable";; esac
done
while pool=$(zpool list -H -o guid,name | awk '$1 == "%s" { print $2 }'); [ -n "$pool" ]; do zpool export "$pool" || sleep 1; done`, guid)
	n.afterwards("[ ! -e /tmp/namesake ] || { while zpool list annex && ! zpool destroy annex; do sleep 1; done; rm /tmp/namesake; }\n%s\nzpool import -d /dev %s annex", release, guid)

	n.sh("%s\ntruncate -s 128M /tmp/namesake; zpool create -m none annex /tmp/namesake", release)
	n.awaitOwner(beta, func(c *assert.CollectT, node *v1alpha1.StorageNode) {
		assert.Contains(c, node.Status.Pool(guid).Problem, "no imported pool has the GUID "+guid)
	})
	n.apply(newVolume("later", guid))
	n.awaitVolume("later", stalled("no imported pool has the GUID"))

	n.sh("zpool import -d /dev %s renamed", guid)
	assert.Equal(t, "renamed/csi/"+string(volume.UID), n.awaitVolume("data", func(c *assert.CollectT, now *v1alpha1.Volume) {
		assert.NotEqual(c, volume.Status.Dataset, now.Status.Dataset)
	}).Status.Dataset)
	assert.Contains(t, n.awaitVolume("later", available).Status.Dataset, "renamed/csi/")
	assert.Equal(t, "annex", n.sh("zfs list -H -o name -r annex"), "the namesake is untouched")
	n.succeeded(n.kubectl("", "delete", "volumes", "--all"))
	assert.Equal(t, "renamed\nrenamed/csi", n.sh("zfs list -H -o name -r renamed"))
}

func TestASuspendedPoolDoesNotStallItsOwnersOtherPool(t *testing.T) {
	n := alone(t)
	// With its partition cut short, the pool's next write fails, and suspends it.
	partition := n.sh(`zpool list -vHPL annex | awk '$1 ~ "^/dev/" { print $1 }'`)
	resize := "resizepart " + strings.TrimSuffix(partition, "1") + " 1 "
	mend := resize + n.sh("blockdev --getsz %s", partition) + "; zpool clear annex"
	n.afterwards("%s", mend)
	n.sh("%s 8", resize)
	n.apply(newVolume("stuck", "annex"))
	n.awaitVolume("stuck", stalled("pool annex is SUSPENDED"))
	n.awaitOwner(beta, func(c *assert.CollectT, node *v1alpha1.StorageNode) {
		assert.Equal(c, "SUSPENDED", poolNamed(node, "annex").Health)
	})

	n.create("spared", "8Mi", v1alpha1.VolumeSpec{Protocol: v1alpha1.NVMe, Pool: "vault"})

	n.sh("%s", mend)
	n.awaitVolume("stuck", available)
	n.succeeded(n.kubectl("", "delete", "volumes", "--all"))
}

func TestExportsAndKeysComeBackFromTheRecordsAfterAResetAndAReinstall(t *testing.T) {
	n := alone(t)
	claimed := func(name string, protocol v1alpha1.Protocol) *v1alpha1.Volume {
		return n.create(name, "32Mi", v1alpha1.VolumeSpec{Protocol: protocol, Owner: alpha, Encrypted: true, Claim: &v1alpha1.VolumeClaim{Name: name}})
	}
	files, blocks := claimed("files", v1alpha1.NFS), claimed("blocks", v1alpha1.NVMe)
	n.start(n.pod("user", "files", "blocks"))
	const write = "for volume in files blocks; do echo %[1]s | dd of=/$volume/%[1]s conv=fsync; done"
	n.in("user", fmt.Sprintf(write, "before"))
	identity := func() string {
		return n.sh("cd /sys/kernel/config/nvmet/subsystems/%s; cat attr_serial namespaces/1/device_uuid namespaces/1/device_nguid; grep %s /var/lib/nfs/etab",
			blocks.Status.NQN, files.UID)
	}
	before := identity()

	// At boot, udev can miss a zvol that is busy.
	n.sh("rm /dev/zvol/%s", blocks.Status.Dataset)
	n.sh(`cd /sys/kernel/config/nvmet; rm ports/*/subsystems/%[1]s subsystems/%[1]s/allowed_hosts/*; rmdir subsystems/%[1]s/namespaces/1 subsystems/%[1]s
exportfs -u %[2]s:%[3]s; rm /etc/exports.d/*%[4]s*`, blocks.Status.NQN, n.nfsClients(files)[0], files.Status.ExportPath, files.UID)
	n.eventually(func(c *assert.CollectT) { assert.Contains(c, n.exports(), blocks.Status.NQN) })
	n.in("user", fmt.Sprintf(write, "between"))
	assert.Equal(t, before, identity())

	// A reinstalled host has nothing but the pools, and joins as another Node.
	n.sh("rm -r /etc/exports.d/stowage* /var/lib/kubelet/plugins/%s/*; rm -f /etc/zfs/zpool.cache; find /var/lib/nfs -type f -delete; touch /var/lib/nfs/etab", api.Driver)
	n.rebootAfterATask()
	n.eventually(func(c *assert.CollectT) {
		outcome := n.try("user", "cat /files/before /files/between /blocks/before /blocks/between")
		assert.Equal(c, "before\nbetween\nbefore\nbetween\n", outcome.Stdout, outcome.Stderr)
	})
	assert.Equal(t, before, identity())
	assert.Equal(t, "available\navailable", n.property(files.Status.Dataset+" "+blocks.Status.Dataset, "keystatus"))

	// Kubernetes deletes the Pods of a Node that stays away, so it is replaced only now.
	require.NoError(t, n.Kube.CoreV1().Nodes().Delete(n.ctx(), storagehost.Node, metav1.DeleteOptions{}))
	require.NoError(t, n.host.Start(n.ctx(), "storage-kubelet"))
	claimed("later", v1alpha1.NFS)
	n.start(n.pod("successor", "files", "later"))
	assert.Equal(t, "before", n.in("successor", "cp /files/before /later; cat /later/before"))
}

func TestAVolumeThatOpensThePortAfterAResetDoesNotTurnOtherNodesAway(t *testing.T) {
	harness.SeizeStorageHost(t)
	n := newTenant(t)
	n.apply(claim("raw", n.class("parameters: {protocol: nvme, pool: vault}"), "8Mi", "volumeMode: Block"))
	n.start(n.pod("user", "raw"))
	nqn := n.provisioned("raw").Status.NQN
	// An agent samples after each change, and then rests.
	seen := n.owner(beta).Status.Observation
	n.awaitOwner(beta, func(c *assert.CollectT, node *v1alpha1.StorageNode) { assert.Greater(c, node.Status.Observation, seen) })

	n.sh("rm /sys/kernel/config/nvmet/ports/*/subsystems/*:beta:*")
	n.create("opener", "8Mi", v1alpha1.VolumeSpec{Protocol: v1alpha1.NVMe, Pool: "vault"})

	n.in("user", "echo after | dd of=/dev/raw conv=fsync")
	assert.NotContains(t, n.sh("dmesg"), "invalid subsystem "+nqn)
}
