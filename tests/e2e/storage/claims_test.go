package storage

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
	"github.com/stowage-dev/stowage/tests/lab/storagehost"
)

func TestAClaimBecomesADatasetThatPodsShareUntilItIsDeleted(t *testing.T) {
	n := together(t)
	n.apply(claim("data", "stowage-nfs", "4Mi"))
	writer := n.pod("writer", "data")
	writer.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(1000))}
	n.start(writer, n.pod("reader", "data"))
	volume := n.provisioned("data")

	assert.Equal(t, "1000", n.in("writer", "echo shared > /data/note; id -u"))
	assert.Equal(t, "shared\nnfs4", n.in("reader", "cat /data/note; awk '$2 == \"/data\" { print $3 }' /proc/mounts"))
	assert.Equal(t, "shared", n.sh("cat %s/note", volume.Status.ExportPath))
	assert.Equal(t, "tank/csi/"+string(volume.UID), volume.Status.Dataset)
	assert.Equal(t, []string{n.owner(alpha).Spec.NFS.Host + "/32"}, n.nfsClients(volume))

	assert.Regexp(t, `nosuid,nodev.*\nfalse$`, n.sh("findmnt -no options %s; zfs get -Ho value com.sun:auto-snapshot %s", volume.Status.ExportPath, volume.Status.Dataset))

	plugin, err := n.Kube.StorageV1().CSINodes().Get(n.ctx(), storagehost.Node, metav1.GetOptions{})
	require.NoError(t, err)
	require.Len(t, plugin.Spec.Drivers, 1)
	assert.Equal(t, []string{api.LabelNetworkDomain}, plugin.Spec.Drivers[0].TopologyKeys)

	// ZFS checks a quota as it commits, so the refusal may come a write later. The
	// file is opened only once: nfsd may keep the state of an open that was refused.
	const fill = "for i in 1 2 3 4; do dd if=/dev/urandom bs=1M count=3 conv=fsync; done > /data/fill"
	assert.Contains(t, n.try("writer", fill).Stderr, "quota exceeded")
	n.resizeClaim("data", "32Mi")
	n.awaitClaim("data", hasCapacity("32Mi"))
	// A new file, since the client remembers the error of one that it could not write.
	n.in("writer", "dd if=/dev/urandom of=/data/more bs=1M count=8 conv=fsync")

	assert.Contains(t, n.refused("volume", "delete", volume.Name), "is in use on node "+storagehost.Node)
	n.deletePods("writer", "reader")
	n.eventually(func(c *assert.CollectT) { assert.Empty(c, n.nfsClients(volume), "an idle volume admits nobody") })
	n.deleteClaim("data")
	n.awaitGone(volume)
}

func TestAClaimWaitsForItsConsumerAndARetainedVolumeOutlivesItsNamespace(t *testing.T) {
	n := together(t)
	class := n.class(`volumeBindingMode: WaitForFirstConsumer
reclaimPolicy: Retain
parameters: {uid: "1000", gid: "2000", mode: "2750"}
allowedTopologies: [{matchLabelExpressions: [{key: ` + api.LabelNetworkDomain + `, values: [east, west]}]}]`)
	n.apply(claim("kept", class, "8Mi"))
	n.awaitEvent("kept", "waiting for first consumer")
	assert.Empty(t, n.volumeNames())

	// No nfs reaches the west. The node is cordoned, so the scheduler's next choice is the other.
	nodes, western := n.Kube.CoreV1().Nodes(), harness.Name("west")
	_, err := nodes.Create(n.ctx(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: western, Labels: map[string]string{api.LabelNetworkDomain: "west"}},
		Spec:       corev1.NodeSpec{Unschedulable: true},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, nodes.Delete(context.WithoutCancel(t.Context()), western, metav1.DeleteOptions{}))
	})
	n.patchClaim("kept", `{"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "`+western+`"}}}`)
	n.awaitEvent("kept", "the domain east has room, so another node is asked for")

	pod := n.pod("user", "kept", "scratch")
	pod.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(1000))}
	pod.Spec.Volumes[1].VolumeSource = corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{
		VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: new("stowage-nfs"), AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("8Mi")}},
		}},
	}}
	n.start(pod)
	kept, scratch := n.provisioned("kept"), n.provisioned("user-scratch")
	assert.Equal(t, []v1alpha1.Domain{storagehost.NetworkDomain}, kept.Spec.NetworkDomains)
	assert.Equal(t, "1000:2000 2750", n.in("user", "echo precious > /kept/note; touch /scratch/note; stat -c '%u:%g %a' /kept"))

	n.deletePods("user")
	n.awaitGone(scratch)

	n.deleteNamespace()
	assert.Equal(t, corev1.VolumeReleased, n.persistentVolume(kept).Status.Phase)
	require.NoError(t, n.Kube.CoreV1().PersistentVolumes().Delete(n.ctx(), kept.Status.PersistentVolume, metav1.DeleteOptions{}))
	assert.NotContains(t, n.exports(), string(kept.UID))

	heir := newTenant(t)
	adopted := heir.made("volume", "adopt", kept.Status.Dataset, "data")
	heir.awaitBound("data")
	assert.Equal(t, "precious", n.sh("cat %s/note", adopted.Status.ExportPath))
	heir.stowage("volume", "delete", "data")
	heir.awaitGone(adopted)
}

func TestAClaimCanStartAsAnotherClaimOrAsASnapshot(t *testing.T) {
	n := together(t)
	// The copy is asked for before its source exists.
	n.apply(claim("restored", "stowage-nfs", "8Mi", fromSnapshot("monday")), claim("source", "stowage-nfs", "8Mi"))
	source := n.provisioned("source")
	n.awaitEvent("restored", `"monday" not found`)
	n.sh("echo monday > %s/day", source.Status.ExportPath)
	n.stowage("snapshot", "create", "--claim", "source", "monday")
	n.sh("echo tuesday > %s/day", source.Status.ExportPath)
	n.apply(claim("cloned", "stowage-nfs", "16Mi", fromClaim("source")))

	cloned, restored := n.provisioned("cloned"), n.provisioned("restored")
	assert.Equal(t, "monday\ntuesday", n.sh("cat %s/day %s/day", restored.Status.ExportPath, cloned.Status.ExportPath))
	for _, copied := range []*v1alpha1.Volume{cloned, restored} {
		assert.Equal(t, source.Status.Placement, copied.Status.Placement)
		assert.True(t, strings.HasPrefix(n.property(copied.Status.Dataset, "origin"), source.Status.Dataset+"@"))
	}
}

func TestWhatCannotBeServedIsRefusedWhereItsUserLooks(t *testing.T) {
	n := together(t)
	inline := n.pod("inline", "data")
	inline.Spec.NodeName = storagehost.Node
	inline.Spec.Volumes[0].VolumeSource = corev1.VolumeSource{CSI: &corev1.CSIVolumeSource{Driver: api.Driver}}
	n.createPods(inline)
	n.apply(
		claim("typo", n.class("parameters: {compress: lz4}"), "8Mi"),
		claim("device", "stowage-nfs", "8Mi", "volumeMode: Block"),
		claim("huge", "stowage-nfs", "1Ti"),
	)
	n.awaitEvent("typo", `unknown parameter "compress"`)
	n.awaitEvent("device", "an nfs volume cannot be a block device")
	n.awaitEvent("huge", "alpha/tank: 1Ti more would exceed its overcommit ratio of 1")
	n.awaitEvent("inline", `volume mode "Ephemeral" not supported by driver `+api.Driver)

	// A claim that gives up its wait for room leaves no record.
	waiting := n.volumeNames()
	require.Len(t, waiting, 1)
	n.deleteClaim("huge")
	n.awaitNoRecord(waiting[0])
}

func TestAChangedEndpointAppliesToLaterMounts(t *testing.T) {
	n := alone(t)
	n.made("volume", "create", "data", "--size", "8Mi")
	// The scheduler can miss the binding of a claim whose Pod it has already turned away, and then waits five minutes.
	n.awaitBound("data")
	// Both addresses are the storage host's.
	before, after := n.owner(alpha).Spec.NFS.Host, n.owner(beta).Spec.NVMe.Host
	n.patchOwner(alpha, `{"spec": {"nfs": {"host": "`+after+`"}}}`, `{"spec": {"nfs": {"host": "`+before+`"}}}`)
	n.start(n.pod("later", "data"))
	assert.Contains(t, n.in("later", "grep ' /data ' /proc/mounts"), after+":/")
}

func TestANodeWhoseAttachmentIsRemovedByForceLosesItsAccess(t *testing.T) {
	n := together(t)
	n.apply(claim("data", "stowage-nfs", "8Mi"))
	volume := n.provisioned("data")
	n.Apply(t, fmt.Sprintf(`{apiVersion: storage.k8s.io/v1, kind: VolumeAttachment, metadata: {name: %s},
  spec: {attacher: %s, nodeName: %s, source: {persistentVolumeName: %s}}}`, n.Namespace, api.Driver, storagehost.Node, volume.Status.PersistentVolume))
	n.eventually(func(c *assert.CollectT) { assert.Len(c, n.nfsClients(volume), 1) })

	n.lose("volumeattachment/" + n.Namespace)

	n.eventually(func(c *assert.CollectT) { assert.Empty(c, n.nfsClients(volume)) })
}

func TestTheDoctorNamesAClaimThatMayHoldTemporalsDatabase(t *testing.T) {
	n := together(t)
	n.apply(claim("temporal-db", "stowage-nfs", "8Mi"), claim("other", "stowage-nfs", "8Mi"))
	n.provisioned("temporal-db")
	n.provisioned("other")

	report := n.CLI(t, "", "doctor").Stdout

	assert.Regexp(t, "temporal storage +warning +the claim "+n.Namespace+"/temporal-db ", report)
	assert.NotContains(t, report, n.Namespace+"/other")
	// Once the database is stuck, no pool can be asked.
	report = n.CLI(t, "", "doctor", "--set", "temporal.address="+harness.FreeAddress(t), "--set", "volumes.enabled=true").Stdout
	assert.Regexp(t, "temporal storage +warning +the claim "+n.Namespace+"/temporal-db ", report)
}
