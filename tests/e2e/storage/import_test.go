package storage

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/starter"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// legacy makes a dataset outside Stowage's care, with a file, a snapshot and a
// clone. It returns a function that sums all that an import must not change.
func (n *tenant) legacy() (dataset string, fingerprint func() string) {
	n.t.Helper()
	dataset = "tank/" + harness.Name("legacy")
	n.destroyAfterwards(dataset)
	n.destroyAfterwards(dataset + "-copy")
	n.sh(`zfs create %[1]s; cd /srv/%[1]s; head -c 65536 /dev/urandom > data; chown 1234:5678 . data; chmod 750 .
zfs snapshot %[1]s@old; zfs clone %[1]s@old %[1]s-copy`, dataset)
	return dataset, func() string {
		return n.sh(`cd /srv/%[1]s; md5sum data /srv/%[1]s-copy/data; stat -c '%%u:%%g %%a' . data
zfs get -Hr -o name,property,value guid %[1]s; zfs get -Hr -s local all %[1]s`, dataset)
	}
}

// legacyZvol makes a zvol outside Stowage's care, which starts with "legacy".
func (n *tenant) legacyZvol(zvol string) {
	n.t.Helper()
	n.destroyAfterwards(zvol)
	// udev now and then misses a new device, so it is asked again.
	n.sh(`zfs create -s -V 8M %[1]s; waited=0
until [ -e /dev/zvol/%[1]s ]; do
  sleep 1; waited=$((waited + 1))
  [ $((waited %% 8)) != 0 ] || udevadm trigger --action=change --subsystem-match=block --sysname-match='zd*'
done
echo legacy | dd of=/dev/zvol/%[1]s conv=fsync`, zvol)
}

// deleteInABurst stops the Pod of an NFS volume and deletes the volume. Until its export has gone,
// the clock of the kernel's export cache is kept ahead, as by a burst of export changes, so that the cache drops nothing.
func (n *tenant) deleteInABurst(volume *v1alpha1.Volume, pod string) {
	n.t.Helper()
	const runAhead = `clock=/proc/net/rpc/nfsd.export/flush; until [ $(($(cat $clock) - $(date +%s))) -ge 5 ]; do echo 1 > $clock; done`
	n.sh("%s", runAhead)
	n.in(pod, "touch /"+volume.Name+"/never/there 2>/dev/null || true")
	n.deletePods(pod)
	n.succeeded(n.kubectl("", "delete", "volume", volume.Name, "--wait=false"))
	n.sh(`for i in $(seq 60); do ls /etc/exports.d | grep -q %s || break; %s; sleep 1; done`, volume.UID, runAhead)
	n.succeeded(n.kubectl("", "delete", "volume", volume.Name, "--ignore-not-found"))
}

func TestAnImportIsServedAsItIsAndSurvivesTheSweepAndDeadoption(t *testing.T) {
	n := together(t)
	dataset, fingerprint := n.legacy()
	before := fingerprint()
	zvol := dataset + "-zvol"
	n.legacyZvol(zvol)

	volume := n.made("volume", "import", dataset, "old")
	device := n.made("volume", "import", zvol, "raw", "--protocol", "nvme", "--raw")
	assert.Equal(t, dataset, volume.Status.Dataset)
	assert.Equal(t, "/srv/"+dataset, volume.Status.ExportPath)
	assert.False(t, device.Status.Blank)
	pv, err := n.Kube.CoreV1().PersistentVolumes().Get(n.ctx(), volume.Status.PersistentVolume, metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, corev1.PersistentVolumeReclaimRetain, pv.Spec.PersistentVolumeReclaimPolicy)
	n.start(n.pod("reader", "old", "raw"))
	assert.Equal(t, strings.Fields(before)[0]+"  -\nlegacy", n.in("reader", "md5sum < /old/data; head -c 6 /dev/raw"))
	// A deletion for a maker is the undo of a request. It comes too late for a volume that a Pod has.
	undo, err := n.Temporal.ExecuteWorkflow(n.ctx(), client.StartWorkflowOptions{TaskQueue: api.PoolControl.Queue()},
		api.WorkflowDeleteVolume, api.Deletion{Ref: n.ref("old"), Maker: volume.Annotations[api.AnnotationMaker]})
	require.NoError(t, err)
	require.NoError(t, undo.Get(n.ctx(), nil))
	assert.Nil(t, n.volume("old").DeletionTimestamp)

	assert.Contains(t, n.refused("snapshot", "create", "old", "first"), "cannot be snapshotted")
	assert.Contains(t, n.refused("volume", "clone", "old", "copy"), "cannot be cloned")
	assert.Contains(t, n.refused("volume", "expand", "old", "--size", "1Ti"), "cannot be expanded")
	assert.Contains(t, n.refused("volume", "import", dataset, "again"), "already imported, as "+n.Namespace+"/old")
	n.patchClaim("old", `{"spec": {"volumeAttributesClassName": "`+n.attributesClass("zstd")+`"}}`)
	n.awaitEvent("old", "cannot be given other attributes")
	_, err = n.Client.Sweep(n.ctx(), false)
	require.NoError(t, err)
	assert.Contains(t, n.exports(), dataset)

	n.deleteInABurst(volume, "reader")
	n.succeeded(n.kubectl("", "delete", "volume/raw"))
	assert.NotContains(t, n.sh("cat /proc/net/rpc/nfsd.export/content"), dataset, "the kernel still holds the filesystem")
	assert.NotContains(t, n.exports(), dataset)
	assert.NotContains(t, n.exports(), string(device.UID))
	assert.Equal(t, before, fingerprint())
	assert.Equal(t, "legacy", n.sh("head -c 6 /dev/zvol/%s", zvol))
}

func TestAnImportThatIsCanceledOrDeletedOnceItIsExportedLeavesOnlyItsDataset(t *testing.T) {
	n := together(t)
	dataset, fingerprint := n.legacy()
	before := fingerprint()
	// The quota holds the import at its last step.
	n.apply("apiVersion: v1\nkind: ResourceQuota\nmetadata: {name: none}\nspec: {hard: {persistentvolumeclaims: 0}}")
	n.succeeded(n.kubectl("", "wait", "--for=jsonpath={.status.used.persistentvolumeclaims}=0", "quota/none", "--timeout=5m"))
	for _, name := range []string{"canceled", "terminated"} {
		ctx, cancel := context.WithCancel(n.ctx())
		t.Cleanup(cancel)
		_, ended := background(func(waits starter.OperationOption) error {
			spec := v1alpha1.VolumeSpec{ImportPath: dataset, Claim: &v1alpha1.VolumeClaim{Name: name}}
			_, err := n.Client.ImportVolume(ctx, api.VolumeRequest{Ref: n.ref(name), Spec: spec}, waits)
			return err
		})
		id := string(n.awaitVolume(name, stalled("exceeded quota")).UID)
		require.Contains(t, n.exports(), id)

		if name == "canceled" {
			cancel()
			require.ErrorIs(t, <-ended, context.Canceled)
		} else {
			require.NoError(t, n.Temporal.TerminateWorkflow(ctx, api.VolumeWorkflowID(n.ref(name), "create"), "", "test"))
			require.ErrorContains(t, <-ended, "terminated")
			// Its driver carries on with it, until it is deleted.
			n.awaitVolume(name, stalled("exceeded quota"))
			n.stowage("volume", "delete", name)
		}
		n.awaitNoRecord(name)
		assert.NotContains(t, n.exports(), id)
		assert.Equal(t, before, fingerprint())
	}
}

func TestOnlyAnUnencryptedUnmanagedDatasetOfTheRightKindIsImported(t *testing.T) {
	n := together(t)
	locked := "tank/" + harness.Name("locked")
	n.destroyAfterwards(locked)
	n.sh("head -c 32 /dev/urandom | zfs create -o encryption=on -o keyformat=raw %[1]s; zfs create -o encryption=off %[1]s/plain; zfs create %[1]s/plain/child", locked)
	managed := n.made("volume", "create", "managed", "--size", "8Mi", "--no-claim")

	assert.Contains(t, n.refused("volume", "import", locked, "v"), "is encrypted")
	assert.Contains(t, n.refused("volume", "import", managed.Status.Dataset, "v"), "is managed by Stowage")
	assert.Contains(t, n.refused("volume", "import", "tank/absent", "v"), "tank/absent: not found")
	assert.Contains(t, n.refused("volume", "import", locked+"/plain", "v", "--protocol", "nvme"), "is a ZFS filesystem, and nvme serves a volume")
	assert.Regexp(t, "has child datasets.*: "+locked+"/plain/child", n.refused("volume", "import", locked+"/plain", "v"))
	assert.Contains(t, n.refused("volume", "import", "unrelated/data", "v"), `no pool named "unrelated"`)
	assert.Equal(t, []string{"managed"}, n.volumeNames())
}
