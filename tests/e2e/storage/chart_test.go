package storage

import (
	"context"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
	"github.com/stowage-dev/stowage/tests/lab/storagehost"
)

// chart returns a function that upgrades the lab's release with the values that it has now, and with flags.
func (n *tenant) chart() func(flags ...string) {
	helm := func(stdin string, args ...string) string {
		cmd := n.Command(context.WithoutCancel(n.t.Context()), "helm", append(args, "--namespace", n.Lab.Namespace)...)
		cmd.Stdin = strings.NewReader(stdin)
		return n.succeeded(harness.Exec(n.t, cmd))
	}
	values := helm("", "get", "values", "lab", "--output", "yaml")
	return func(flags ...string) {
		helm(values, append([]string{"upgrade", "lab", "../../../deploy/helm/stowage", "--values=-"}, flags...)...)
	}
}

func TestKeysFollowAChangeOfTheirNamespace(t *testing.T) {
	n := alone(t)
	upgrade, elsewhere := n.chart(), harness.Name("keys")
	move := func(flags ...string) {
		upgrade(flags...)
		n.succeeded(harness.Exec(t, n.Command(n.ctx(), "kubectl", "rollout", "status", "deployment,daemonset", "--namespace", n.Lab.Namespace)))
		require.NoError(t, n.Lab.Restart(n.ctx(), "stowage-cluster"))
	}
	spec := v1alpha1.VolumeSpec{Encrypted: true}
	volume, retained := n.create("data", "8Mi", spec), n.create("retained", "8Mi", spec)
	n.sh("echo data >%s/note; echo retained >%s/note", volume.Status.ExportPath, retained.Status.ExportPath)
	n.lose("volume/retained")
	n.sh("zfs unmount -u %s; zfs unmount -u %s", volume.Status.Dataset, retained.Status.Dataset)
	home, key := volume.Status.Key.Namespace, n.key(volume)
	assert.NotEqual(t, n.Lab.Namespace, home)

	n.succeeded(n.kubectl("", "create", "namespace", elsewhere))
	move("--set", `stowageDefaults.volumes\.keyNamespace=`+elsewhere)
	clone := n.made("volume", "clone", "data", "clone", "--no-claim")
	assert.Equal(t, "data\ndata", n.sh("cat %s/note %s/note", volume.Status.ExportPath, clone.Status.ExportPath))
	n.stowage("sweep")
	assert.Equal(t, elsewhere, n.volume("data").Status.Key.Namespace)
	assert.Equal(t, key, n.key(n.volume("data")))
	_, err := n.secret(volume.Status.Key)
	assert.True(t, apierrors.IsNotFound(err), err)

	move()
	n.stowage("sweep")
	n.succeeded(n.kubectl("", "delete", "namespace", elsewhere))
	assert.Equal(t, home, n.volume("clone").Status.Key.Namespace)
	adopted := n.made("volume", "adopt", retained.Status.Dataset, "adopted", "--no-claim")
	assert.Equal(t, "retained", n.sh("cat %s/note", adopted.Status.ExportPath))
	move()
}

func TestAnOwnerThatLeavesTheChartKeepsItsDataAndCarriesOnWhenItReturns(t *testing.T) {
	n := alone(t)
	upgrade := n.chart()
	volume := n.create("data", "8Mi", v1alpha1.VolumeSpec{Protocol: v1alpha1.NVMe, Pool: "vault"})
	device := "/dev/zvol/" + volume.Status.Dataset
	n.sh("echo kept | dd of=%s conv=fsync", device)
	before := n.owner(beta)

	t.Cleanup(func() {
		if t.Failed() {
			upgrade()
		}
	})
	upgrade("--set", "storageOwners[1].enabled=false")
	n.eventually(func(c *assert.CollectT) {
		pods, err := n.Kube.CoreV1().Pods(n.Lab.Namespace).List(t.Context(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/component=storage-" + beta})
		require.NoError(c, err)
		assert.Empty(c, pods.Items)
	})
	assert.Contains(t, n.exports(), volume.Status.NQN)

	upgrade()
	require.NoError(t, n.host.AwaitPods(n.ctx(), "", storagehost.Agent(beta)))
	assert.Equal(t, before.UID, n.owner(beta).UID)
	n.made("volume", "expand", "data", "--size", "16Mi")
	assert.Equal(t, "kept", n.sh("head -c 4 %s", device))
}
