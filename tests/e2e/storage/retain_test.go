package storage

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// deleteNamespace waits until the namespace has gone.
func (n *tenant) deleteNamespace() {
	n.t.Helper()
	n.succeeded(n.kubectl("", "delete", "namespace", n.Namespace, "--timeout=5m"))
}

func (n *tenant) persistentVolume(volume *v1alpha1.Volume) *corev1.PersistentVolume {
	n.t.Helper()
	pv, err := n.Kube.CoreV1().PersistentVolumes().Get(n.ctx(), "stowage-"+string(volume.DatasetID()), metav1.GetOptions{})
	require.NoError(n.t, err)
	return pv
}

func (n *tenant) snapshot(args ...string) *v1alpha1.Snapshot {
	n.t.Helper()
	var snapshot v1alpha1.Snapshot
	require.NoError(n.t, json.Unmarshal([]byte(n.stowage(append(append([]string{"snapshot"}, args...), "-o", "json")...)), &snapshot))
	return &snapshot
}

// retained returns the datasets that the namespace has left, by the names of their last records.
func (n *tenant) retained() map[string]string {
	n.t.Helper()
	var list api.RetainedList
	require.NoError(n.t, json.Unmarshal([]byte(n.stowage("volume", "retained", "-o", "json")), &list))
	found := map[string]string{}
	for _, item := range list.Items {
		if item.Record.Namespace == n.Namespace {
			found[item.Record.Name] = item.Dataset
		}
	}
	return found
}

func TestRetainedDatasetsKeepTheirSnapshotsKeysAndRoomUntilEachIsDeleted(t *testing.T) {
	n := together(t)
	files := n.made("volume", "create", "files", "--size", "8Mi", "--encrypted")
	// No other test commits this much.
	device := n.made("volume", "create", "device", "--size", "40Gi", "--protocol", "nvme", "--owner", alpha, "--raw", "--no-claim")
	n.apply(claim("scratch", "stowage-nfs", "8Mi"))
	scratch := n.provisioned("scratch")
	n.sh("echo monday > %s/day", files.Status.ExportPath)
	monday, spare := n.snapshot("create", "files", "monday"), n.snapshot("create", "files", "spare")
	n.snapshot("create", scratch.Name, "scrap")
	n.sh("echo tuesday > %s/day", files.Status.ExportPath)

	n.deleteNamespace()

	n.awaitGone(scratch)
	assert.Equal(t, map[string]string{
		"files": files.Status.Dataset, "device": device.Status.Dataset, "monday": monday.Status.Dataset, "spare": spare.Status.Dataset,
	}, n.retained())
	assert.NotRegexp(t, string(files.UID)+"|"+string(device.UID), n.exports())
	seen := n.owner(alpha).Status.Observation
	heir := newTenant(t)
	n.sh("zfs unmount -u %s", files.Status.Dataset)

	// A tenant cannot name another namespace's dataset, and an adoption that fails gives up nothing.
	heir.apply("apiVersion: stowage.dev/v1alpha1\nkind: Volume\nspec: {size: 8Mi}\nmetadata: {name: thief, annotations: {"+api.AnnotationDatasetID+": "+string(files.UID)+"}}",
		claim("taken", "standard", "1Mi"))
	heir.awaitVolume("thief", stalled("is another namespace's"))
	assert.Contains(t, heir.refused("volume", "adopt", files.Status.Dataset, "taken"), "already exists")
	assert.Contains(t, heir.refused("volume", "adopt", device.Status.Dataset, "device", "--fs-type", "xfs"), "is raw, and the record asks for xfs")

	assert.Len(t, n.retained(), 4)

	adopted := heir.made("volume", "adopt", files.Status.Dataset, "again")
	assert.Equal(t, files.Status.PersistentVolume, heir.awaitBound("again").Spec.VolumeName)
	assert.Contains(t, heir.refused("volume", "adopt", files.Status.Dataset, "twice"), "belongs to "+heir.Namespace+"/again")
	heir.made("volume", "expand", "again", "--size", "16Mi")
	heir.snapshot("adopt", monday.Status.Dataset, "old")
	restored := heir.made("snapshot", "restore", "old", "restored", "--no-claim")
	assert.Equal(t, "tuesday\nmonday", n.sh("cat %s/day %s/day", adopted.Status.ExportPath, restored.Status.ExportPath))
	n.awaitOwner(alpha, func(c *assert.CollectT, node *v1alpha1.StorageNode) {
		assert.Greater(c, node.Status.Observation, seen+1)
		assert.Greater(c, poolNamed(node, "tank").CommittedBytes, int64(40<<30))
	})

	heir.stowage("volume", "delete", device.Status.Dataset)
	heir.stowage("snapshot", "delete", spare.Status.Dataset)
	heir.stowage("snapshot", "delete", "old")
	heir.stowage("volume", "delete", "restored")
	heir.stowage("volume", "delete", "again")
	heir.awaitGone(adopted)
	heir.awaitGone(device)
	heir.awaitNoKey(adopted)
	assert.Empty(t, n.retained())
}

func TestRetainedPVThatIsBoundInAnotherNamespaceKeepsWorkingWhenTheFirstGoes(t *testing.T) {
	n := together(t)
	heir, class := newTenant(t), n.class("reclaimPolicy: Retain\nallowVolumeExpansion: true\nparameters: {protocol: nvme, owner: alpha}")
	n.apply(claim("raw", class, "8Mi", "volumeMode: Block"))
	volume := n.provisioned("raw")
	n.succeeded(n.kubectl("", "delete", "pvc/raw"))
	n.succeeded(n.kubectl("", "patch", "pv", volume.Status.PersistentVolume, "--patch", `{"spec": {"claimRef": null}}`))
	heir.apply(claim("raw", class, "8Mi", "volumeMode: Block", "volumeName: "+volume.Status.PersistentVolume))
	heir.start(heir.pod("writer", "raw"))
	const write = "| dd of=/dev/raw conv=fsync,notrunc bs=4096 seek="
	heir.in("writer", "echo before "+write+"0")

	n.deleteNamespace()

	name := api.ProvisionedVolume(v1alpha1.RefTo(heir.awaitBound("raw"))).Name
	moved := heir.awaitVolume(name, available)
	assert.Equal(t, volume.Status.Dataset, moved.Status.Dataset)
	assert.Len(t, moved.Status.Attachments, 1)
	heir.in("writer", "echo after "+write+"1")
	heir.deletePods("writer")
	heir.eventually(func(c *assert.CollectT) { assert.Empty(c, heir.allowedHosts(moved)) })
	heir.start(heir.pod("reader", "raw"))
	assert.Equal(t, "before\nafter", heir.in("reader", `head -c 8192 /dev/raw | tr -d '\0'`))
	heir.snapshot("create", "--claim", "raw", "first")
}

func TestRetainedThroughThePruningOfTheCRDs(t *testing.T) {
	n := alone(t)
	command, unclaimed := n.made("volume", "create", "data", "--size", "8Mi"), n.made("volume", "create", "unclaimed", "--size", "8Mi", "--no-claim")
	n.apply(claim("scratch", "stowage-nfs", "8Mi"))
	scratch, monday := n.provisioned("scratch"), n.snapshot("create", "data", "monday")
	n.start(n.pod("user", "data"))
	n.in("user", "echo before > /data/note")
	admitted := n.nfsClients(command)
	install := func(ctx context.Context) error {
		return n.Command(ctx, "kubectl", "apply", "--server-side", "--force-conflicts", "--filename", "../../../deploy/helm/stowage/crds").Run()
	}
	n.cleanup(install)

	n.succeeded(n.kubectl("", "delete", "crd/volumes.stowage.dev", "crd/snapshots.stowage.dev", "--timeout=5m"))

	assert.Equal(t, "before\nduring", n.in("user", "echo during >> /data/note; sync /data/note; cat /data/note"))
	assert.Subset(t, n.datasets(), []string{command.Status.Dataset, unclaimed.Status.Dataset, scratch.Status.Dataset, monday.Status.Dataset})

	// The volumes of bound claims come back by themselves, and the rest with their manifests.
	require.NoError(t, install(n.ctx()))
	n.succeeded(n.kubectl("", "wait", "--for=condition=Established", "crd/volumes.stowage.dev", "crd/snapshots.stowage.dev"))
	const head = "apiVersion: stowage.dev/v1alpha1\n"
	harness.Eventually(t, func(c *assert.CollectT) {
		manifests := []string{head + "kind: Volume\nmetadata: {name: unclaimed}\nspec: {size: 8Mi}", head + "kind: Snapshot\nmetadata: {name: monday}\nspec: {volume: data}"}
		assert.Zero(c, n.kubectl(strings.Join(manifests, "\n---\n"), "apply", "--validate=false", "--filename", "-").ExitCode)
	})
	for _, volume := range []*v1alpha1.Volume{command, unclaimed, scratch} {
		assert.Equal(t, volume.Status.Dataset, n.awaitVolume(volume.Name, available).Status.Dataset)
	}
	assert.Equal(t, monday.Status.Dataset, n.awaitSnapshot("monday").Status.Dataset)
	assert.Nil(t, n.awaitBound("data").DeletionTimestamp)
	assert.Equal(t, admitted, n.nfsClients(command))
	n.deleteClaim("scratch")
	n.awaitGone(scratch)
}
