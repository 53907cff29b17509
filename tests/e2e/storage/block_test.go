package storage

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/volume/export"
	"github.com/stowage-dev/stowage/tests/lab/storagehost"
)

func (n *tenant) allowedHosts(volume *v1alpha1.Volume) string {
	return n.sh("ls /sys/kernel/config/nvmet/subsystems/%s/allowed_hosts", volume.Status.NQN)
}

func TestABlockClaimGrowsWhileMountedAndItsSnapshotHoldsTheSameBytes(t *testing.T) {
	n := together(t)
	n.apply(claim("data", "stowage-nvme", "64Mi"))
	volume := n.provisioned("data")
	assert.True(t, volume.Status.Blank)
	assert.Empty(t, n.allowedHosts(volume))

	writer := n.pod("writer", "data")
	writer.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(1000)), FSGroup: new(int64(2000))}
	n.start(writer)
	sum := n.in("writer", "grep -q ' /data ext4 ' /proc/mounts; dd if=/dev/urandom of=/data/file bs=1M count=2 conv=fsync; md5sum < /data/file")
	assert.False(t, n.volume(volume.Name).Status.Blank)
	attachment, err := n.Kube.StorageV1().VolumeAttachments().Get(n.ctx(), n.volume(volume.Name).Status.Attachments[0].Name, metav1.GetOptions{})
	require.NoError(t, err)
	host := export.HostNQNOf(storagehost.Node, attachment.Status.AttachmentMetadata)
	assert.EqualValues(t, host, n.allowedHosts(volume))
	assert.NotEqual(t, export.HostNQNOf(storagehost.Node, nil), host, "the node's name must not be enough")
	assert.NotContains(t, string(n.history(api.VolumeDriverID(v1alpha1.RefTo(volume))))+n.stowage("volume", "list", "-o", "json"), host.ID())

	n.stowage("snapshot", "create", volume.Name, "first")
	n.apply(claim("restored", "stowage-nvme", "64Mi", fromSnapshot("first")))
	n.in("writer", "echo later > /data/file")
	n.resizeClaim("data", "160Mi")
	n.start(n.pod("reader", "restored"))
	assert.Equal(t, sum, n.in("reader", "md5sum < /restored/file"))

	n.awaitClaim("data", func(c *assert.CollectT, claim *corev1.PersistentVolumeClaim) {
		// Left alone, kubelet looks at a Pod's volumes only about once a minute.
		nudge := fmt.Appendf(nil, `{"metadata": {"annotations": {"nudge": "%d"}}}`, time.Now().Unix()/5)
		_, err := n.Kube.CoreV1().Pods(n.Namespace).Patch(t.Context(), "writer", types.MergePatchType, nudge, metav1.PatchOptions{})
		require.NoError(c, err)
		hasCapacity("160Mi")(c, claim)
	})
	megabytes, err := strconv.Atoi(n.in("writer", "df -Pm /data | awk 'NR == 2 { print $2 }'"))
	require.NoError(t, err)
	assert.Greater(t, megabytes, 128)

	// A record that is deleted while in use waits, and goes on serving.
	require.NoError(t, n.records.Volumes(n.Namespace).Delete(n.ctx(), volume.Name, metav1.DeleteOptions{}))
	n.awaitVolume(volume.Name, stalled("in use by the claim"))
	assert.Equal(t, "later", n.in("writer", "sync -f /data; cat /data/file"))
	n.deletePods("writer")
	n.eventually(func(c *assert.CollectT) { assert.Empty(c, n.volume(volume.Name).Status.Attachments) })
	n.eventually(func(c *assert.CollectT) { assert.Empty(c, n.allowedHosts(volume)) })
	n.deleteClaim("data")
	n.awaitNoRecord(volume.Name)
}

func TestXFSAndRawDevicesAreServedAndClonedByAnOwnerWithSeveralPools(t *testing.T) {
	n := together(t)
	xfs := n.class("parameters: {protocol: nvme, fsType: xfs, pool: vault}\nallowedTopologies: [{matchLabelExpressions: " +
		"[{key: topology.stowage.dev/network-domain, values: [east]}]}]")
	n.apply(claim("xfs", xfs, "320Mi"), claim("raw", "stowage-nvme", "8Mi", "volumeMode: Block"))
	n.start(n.pod("writer", "xfs", "raw"))
	assert.Equal(t, beta, n.provisioned("xfs").Status.Placement.Owner)
	n.in("writer", "grep -q ' /xfs xfs ' /proc/mounts; echo file > /xfs/note; echo device | dd of=/dev/raw conv=fsync; sync -f /xfs")

	n.apply(claim("xfs-clone", xfs, "320Mi", fromClaim("xfs")), claim("raw-clone", "stowage-nvme", "8Mi", "volumeMode: Block", fromClaim("raw")))
	n.start(n.pod("reader", "xfs-clone", "raw-clone"))
	assert.Equal(t, "file\ndevice", n.in("reader", "cat /xfs-clone/note; head -c 6 /dev/raw-clone"))
}

func TestAVolumeAttributesClassChangesCompression(t *testing.T) {
	n := together(t)
	fast, small := n.attributesClass("lz4"), n.attributesClass("gzip-9")
	n.apply(claim("data", "stowage-nvme", "8Mi", "volumeAttributesClassName: "+fast))
	volume := n.provisioned("data")
	assert.Equal(t, "lz4", n.property(volume.Status.Dataset, "compression"))

	n.patchClaim("data", `{"spec": {"volumeAttributesClassName": "`+small+`"}}`)
	n.awaitClaim("data", func(c *assert.CollectT, claim *corev1.PersistentVolumeClaim) {
		assert.Equal(c, &small, claim.Status.CurrentVolumeAttributesClassName)
	})
	assert.Equal(t, "gzip-9", n.property(volume.Status.Dataset, "compression"))

	assert.Contains(t, n.refused("volume", "compress", volume.Name, "zip"), "compression")
	n.stowage("volume", "compress", volume.Name, "zle")
	assert.Equal(t, "zle", n.property(volume.Status.Dataset, "compression"))
}
