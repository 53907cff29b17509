package storage

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/tests/lab/storagehost"
)

const waitForConsumer = "volumeBindingMode: WaitForFirstConsumer\n"

// awaitCapacity waits until check holds of the largest volume of a class that each domain is said to take.
func (n *tenant) awaitCapacity(class string, check func(c *assert.CollectT, largest map[string]int64)) {
	n.t.Helper()
	n.eventually(func(c *assert.CollectT) {
		list, err := n.Kube.StorageV1().CSIStorageCapacities(n.Lab.Namespace).List(n.t.Context(), metav1.ListOptions{})
		require.NoError(c, err)
		largest := map[string]int64{}
		for _, capacity := range list.Items {
			if capacity.StorageClassName == class {
				largest[capacity.NodeTopology.MatchLabels[api.LabelNetworkDomain]] = capacity.MaximumVolumeSize.Value()
			}
		}
		check(c, largest)
	})
}

func TestCapacityKeepsAPodWaitingUntilThereIsRoomAndItsClaimSaysWhy(t *testing.T) {
	n := together(t)
	class := n.class(waitForConsumer + "parameters: {protocol: nvme, pool: vault}")
	// The pool has 4Gi, of which ZFS keeps some.
	between := func(least, most int64) func(*assert.CollectT, map[string]int64) {
		return func(c *assert.CollectT, largest map[string]int64) {
			for _, domain := range []string{"east", "west"} {
				assert.Greater(c, largest[domain], least<<30)
				assert.Less(c, largest[domain], most<<30)
			}
		}
	}
	n.awaitCapacity(class, between(3, 4))
	n.create("ballast", "2Gi", v1alpha1.VolumeSpec{Protocol: v1alpha1.NVMe, Pool: "vault"})
	n.awaitCapacity(class, between(1, 2))

	n.apply(claim("data", class, "2Gi"), claim("typo", n.class(waitForConsumer+"parameters: {compress: lz4}"), "8Mi"))
	n.createPods(n.pod("user", "data"))
	n.awaitEvent("user", "did not have enough free storage")
	n.awaitEvent("data", "more would exceed its overcommit ratio of 1")
	n.awaitEvent("typo", `unknown parameter "compress"`)
	assert.Equal(t, []string{"ballast"}, n.volumeNames())

	n.stowage("volume", "delete", "ballast")
	n.awaitBound("data")
	assert.Equal(t, storagehost.Node, n.succeeded(n.kubectl("", "get", "pvc/data", `--output=jsonpath={.metadata.annotations.volume\.kubernetes\.io/selected-node}`)))
	n.deletePods("user")
	n.succeeded(n.kubectl("", "delete", "storageclass", class))
	n.awaitCapacity(class, func(c *assert.CollectT, largest map[string]int64) { assert.Empty(c, largest) })
}

func TestRestoredClaimOfAClassWithNoCapacityStillGetsItsDataset(t *testing.T) {
	n := together(t)
	volume := n.create("data", "8Mi", v1alpha1.VolumeSpec{})
	n.sh("echo kept > %s/note", volume.Status.ExportPath)
	n.lose("volume/data")

	// The owner beta serves no nfs.
	class := n.class(waitForConsumer + "parameters: {owner: beta}")
	n.apply(annotated(claim("data", class, "8Mi"), volume))

	assert.Equal(t, "kept", n.sh("cat %s/note", n.provisioned("data").Status.ExportPath))
}
