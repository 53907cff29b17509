//go:build livelab

package live

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/tests/lab/storagehost"
)

func TestAPodGoesToTheStorageHostOnlyWhenItMust(t *testing.T) {
	f := newFixture(t)
	pods := f.core.Pods(f.namespace)
	f.start("plain", f.Image, "true", nil)
	_, err := pods.Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "in-domain"},
		Spec: corev1.PodSpec{
			NodeSelector:  map[string]string{"topology.stowage.dev/network-domain": storagehost.NetworkDomain},
			RestartPolicy: corev1.RestartPolicyNever,
			Containers: []corev1.Container{{
				Name: "main", Image: f.UserImage,
				Command: []string{"sh", "-c", `nc -w 30 "$KUBERNETES_SERVICE_HOST" 443 -e true`},
			}},
		},
	}, metav1.CreateOptions{})
	require.NoError(t, err)

	for name, onStorageHost := range map[string]bool{"plain": false, "in-domain": true} {
		// An emulated node starts a Pod many times more slowly than the other.
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			pod, err := pods.Get(t.Context(), name, metav1.GetOptions{})
			require.NoError(c, err)
			assert.Equal(c, corev1.PodSucceeded, pod.Status.Phase, name)
			assert.Equal(c, onStorageHost, pod.Spec.NodeName == storagehost.Node, name)
		}, 5*time.Minute, 250*time.Millisecond)
	}
}

// It is not parallel, since it takes the storage host from the other tests.
func TestAPowerCutKeepsThePoolsAndTheExportsOnDisk(t *testing.T) {
	host, err := storagehost.Attach(t.Context())
	require.NoError(t, err)
	run := func(script string) string {
		output, err := host.Run(t.Context(), "sh", "-ec", script)
		require.NoError(t, err)
		return strings.TrimSpace(output)
	}
	owners, err := host.Owners(t.Context())
	require.NoError(t, err)
	run(`echo kept >/srv/unrelated/note
		mkdir -p /etc/exports.d
		echo '/srv/unrelated ` + storagehost.Network + `(ro,no_subtree_check)' >/etc/exports.d/live.exports
		sync -f /; zpool sync unrelated; touch /run/before-the-cut`)

	require.NoError(t, host.PowerCut(t.Context()))

	after, err := host.Owners(t.Context())
	require.NoError(t, err)
	assert.Equal(t, owners, after)
	assert.Equal(t, "kept", run(`test ! -e /run/before-the-cut
		mount -t nfs -o vers=4.2 `+owners[0].Address+`:/srv/unrelated /mnt; cat /mnt/note; umount /mnt
		rm /etc/exports.d/live.exports /srv/unrelated/note; exportfs -u `+storagehost.Network+`:/srv/unrelated`))
}
