package storage

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
	"github.com/stowage-dev/stowage/tests/lab/storagehost"
)

func TestAnOwnerThatLeavesTheChartKeepsItsDataAndCarriesOnWhenItReturns(t *testing.T) {
	n := alone(t)
	helm := func(stdin string, args ...string) string {
		cmd := n.Command(context.WithoutCancel(t.Context()), "helm", append(args, "--namespace", n.Lab.Namespace)...)
		cmd.Stdin = strings.NewReader(stdin)
		return n.succeeded(harness.Exec(t, cmd))
	}
	values := helm("", "get", "values", "lab", "--output", "yaml")
	upgrade := func(flags ...string) {
		helm(values, append([]string{"upgrade", "lab", "../../../deploy/helm/stowage", "--values=-"}, flags...)...)
	}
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
