package storage

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/placement"
	"github.com/stowage-dev/stowage/starter"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
	"github.com/stowage-dev/stowage/tests/lab/storagehost"
)

// gamma is an owner that a test adds, and the name of its one pool.
const gamma = "gamma"

// addOwner installs gamma with the chart, as an NFS server. destroy takes it away for good, with its pool.
func (n *tenant) addOwner() (destroy func()) {
	n.t.Helper()
	upgrade, spec := n.chart(), n.owner(alpha).Spec
	guid := n.sh("truncate -s 512M /var/tmp/%[1]s; zpool create -m /srv/%[1]s %[1]s /var/tmp/%[1]s; zpool get -Ho value guid %[1]s", gamma)
	spec.NFS.Host = n.owner(beta).Spec.NVMe.Host
	nfs, err := json.Marshal(spec.NFS)
	require.NoError(n.t, err)
	destroyed := false
	destroy = func() {
		if destroyed {
			return
		}
		destroyed = true
		ctx := context.WithoutCancel(n.t.Context())
		upgrade()
		assert.NoError(n.t, records.IgnoreNotFound(n.records.StorageNodes().Delete(ctx, gamma, metav1.DeleteOptions{})))
		_, err := n.host.Run(ctx, "sh", "-ec", fmt.Sprintf(
			"rm -f /etc/exports.d/*%[1]s*; exportfs -r; until zpool destroy -f %[1]s; do exportfs -f; sleep 1; done; rm /var/tmp/%[1]s", gamma))
		assert.NoError(n.t, err)
	}
	n.t.Cleanup(destroy)
	upgrade("--set-json", fmt.Sprintf(`storageOwners[2]={"name": %q, "authoritativePoolGUIDs": [%q], "networkDomain": %q, "poolMountRoot": "/srv/%[1]s",
"nfs": %[4]s, "healthPort": 9877, "nodeSelector": {"kubernetes.io/hostname": %q}, "tolerations": [{"operator": "Exists"}]}`, gamma, guid, spec.NetworkDomain, nfs, storagehost.Node))
	n.awaitOwner(gamma, func(c *assert.CollectT, node *v1alpha1.StorageNode) { assert.True(c, placement.Online(node)) })
	return destroy
}

// withoutNFS does work while alpha serves no NFS, since a host's NFS server takes new volumes for only one owner.
func (n *tenant) withoutNFS(work func()) {
	nfs, err := json.Marshal(n.owner(alpha).Spec.NFS)
	require.NoError(n.t, err)
	restore := fmt.Sprintf(`{"spec": {"nfs": %s}}`, nfs)
	n.patchOwner(alpha, `{"spec": {"nfs": null}}`, restore)
	work()
	n.patchOwner(alpha, restore, restore)
}

func TestMovesTakeAnNFSVolumeToAnotherOwnerAndADrainEmptiesThat(t *testing.T) {
	n := alone(t)
	volume := n.made("volume", "create", "files", "--size", "16Mi")
	sum := n.scribble(volume, 1024)
	n.sh("chown 7:8 %[1]s; chmod 2775 %[1]s", volume.Status.ExportPath)
	n.snapshot("create", "files", "kept")
	n.addOwner()
	n.withoutNFS(func() {
		volume = n.made("volume", "move", "files", "--owner", gamma)
		n.create("retained", "8Mi", v1alpha1.VolumeSpec{Owner: gamma})
	})
	retained := n.volume("retained")
	n.lose("volume/retained")
	assert.Equal(t, fmt.Sprint(16<<20, "\noff\noff\noff"), n.property(volume.Status.Dataset, "refquota,setuid,devices,sharenfs"))
	n.start(n.pod("writer", "files"))
	assert.Contains(t, n.in("writer", "grep ' /files ' /proc/mounts"), "/srv/gamma/")
	assert.Equal(t, sum+"\n7:8 2775", n.in("writer", "md5sum </files/data; stat -c '%u:%g %a' /files"))

	waits, end := background(func(waits starter.OperationOption) error {
		return n.Client.DrainOwner(n.ctx(), api.DrainRequest{Owner: gamma}, waits)
	})
	until := func(text string) {
		t.Helper()
		for wait := range waits {
			if strings.Contains(wait, text) {
				return
			}
		}
		require.FailNow(t, "the drain has ended", "with %v, and never said %q", <-end, text)
	}
	until("files has been copied, and is in use on node")
	n.in("writer", "echo last >/files/last")
	n.deletePods("writer")
	until("it has retained datasets, such as " + retained.Status.Dataset)
	n.made("volume", "adopt", retained.Status.Dataset, "adopted", "--no-claim")
	for range waits { //nolint:revive // Only the end matters from here on.
	}
	require.NoError(t, <-end)

	assert.Equal(t, "gamma\ngamma/csi", n.sh("zfs list -rH -t all -o name gamma"))
	assert.NotContains(t, n.exports(), "/srv/gamma")
	assert.Equal(t, alpha, n.awaitSnapshot("kept").Status.Placement.Owner)
	assert.Equal(t, alpha, n.volume("adopted").Status.Placement.Owner)
	assert.Contains(t, n.refused("volume", "create", "new", "--size", "8Mi", "--owner", gamma), gamma)
	n.start(n.pod("reader", "files"))
	assert.Equal(t, sum+"\nlast", n.in("reader", "md5sum </files/data; cat /files/last"))
	n.deletePods("reader")
	n.stowage("owner", "drain", gamma, "--stop")
	assert.False(t, n.owner(gamma).Spec.Drain)
}

func TestBackupsRestoreByTheHowToOnceThePoolAndTheRecordsAreDestroyed(t *testing.T) {
	n := alone(t)
	b, destroy := n.bucket(), n.addOwner()
	var volume *v1alpha1.Volume
	n.withoutNFS(func() { volume = n.create("data", "16Mi", v1alpha1.VolumeSpec{Owner: gamma, Encrypted: true}) })
	// follow runs the line of the how-to that has a text, with this test's names.
	howTo, err := os.ReadFile("../../../docs/how-to/back-up-a-volume.md")
	require.NoError(t, err)
	dir, key := t.TempDir(), volume.Status.Key
	names := strings.NewReplacer("s3://backups/cluster1", b.url, "genomics", n.Namespace, "stowage-keys", key.Namespace, "stowage-key-ID", key.Name,
		"volume.key", filepath.Join(dir, "volume.key"))
	follow := func(text string) string {
		t.Helper()
		for line := range strings.Lines(string(howTo)) {
			if strings.Contains(line, text) {
				return n.succeeded(harness.Exec(t, n.Command(n.ctx(), "sh", "-ec", names.Replace(line))))
			}
		}
		require.FailNow(t, "the how-to has no such step", text)
		return ""
	}
	n.scribble(volume, 1024)
	follow("stowage backup create")
	sum := n.scribble(volume, 128)
	follow("stowage backup create")
	follow("get secret stowage-key-ID")

	backups, err := n.records.Backups(n.Namespace).List(n.ctx(), metav1.ListOptions{})
	require.NoError(t, err)
	secrets := n.Kube.CoreV1().Secrets(key.Namespace)
	n.lose("volume/data")
	for _, backup := range backups.Items {
		n.lose("backups.stowage.dev/" + backup.Name)
		require.NoError(t, secrets.Delete(n.ctx(), backup.Status.Key.Name, metav1.DeleteOptions{}))
	}
	require.NoError(t, secrets.Delete(n.ctx(), key.Name, metav1.DeleteOptions{}))
	destroy()
	require.Empty(t, n.datasetsOf(volume))

	follow("create secret generic stowage-key-ID")
	n.cleanup(func(ctx context.Context) error { return secrets.Delete(ctx, key.Name, metav1.DeleteOptions{}) })
	assert.Equal(t, 2, strings.Count(follow("stowage backup list"), b.url))
	follow("stowage backup restore")
	n.start(n.pod("reader", "data"))
	assert.Equal(t, sum, n.in("reader", "md5sum </data/data"))
	n.deletePods("reader")
}
