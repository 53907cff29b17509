package storage

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
)

func (n *tenant) secret(name *corev1.SecretReference) (*corev1.Secret, error) {
	return n.Kube.CoreV1().Secrets(name.Namespace).Get(n.ctx(), name.Name, metav1.GetOptions{})
}

func (n *tenant) key(volume *v1alpha1.Volume) []byte {
	n.t.Helper()
	secret, err := n.secret(volume.Status.Key)
	require.NoError(n.t, err)
	require.Len(n.t, secret.Data[v1alpha1.KeyField], 32)
	return secret.Data[v1alpha1.KeyField]
}

func (n *tenant) history(workflowID string) (all []byte) {
	n.t.Helper()
	for events := n.Temporal.GetWorkflowHistory(n.ctx(), workflowID, "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		require.NoError(n.t, err)
		encoded, err := event.Marshal()
		require.NoError(n.t, err)
		all = append(all, encoded...)
	}
	return all
}

func TestEachEncryptedVolumeHasAKeyThatIsOnlyEverInASecret(t *testing.T) {
	n := together(t)
	files := n.made("volume", "create", "files", "--size", "8Mi", "--encrypted", "--no-claim")
	blocks := n.made("volume", "create", "blocks", "--size", "8Mi", "--encrypted", "--no-claim", "--protocol", "nvme")
	assert.Equal(t, "aes-256-gcm\naes-256-gcm", n.property(files.Status.Dataset+" "+blocks.Status.Dataset, "encryption"))
	key := n.key(files)
	assert.NotEqual(t, key, n.key(blocks))

	// A key stays for as long as its dataset does, and a snapshot has a copy.
	n.sh("echo private > %s/note", files.Status.ExportPath)
	n.stowage("snapshot", "create", "files", "first")
	n.stowage("volume", "delete", "files")
	assert.Equal(t, key, n.key(files), "its dataset is still there")
	n.stowage("volume", "delete", "blocks")
	_, err := n.secret(blocks.Status.Key)
	assert.True(t, apierrors.IsNotFound(err), err)
	n.sh("zfs unload-key %s", files.Status.Dataset)
	restored := n.made("snapshot", "restore", "first", "restored", "--no-claim")
	assert.Equal(t, "private", n.sh("cat %s/note", restored.Status.ExportPath))

	traces := map[string][]byte{"ZFS's log of commands": []byte(n.sh("zpool history tank | grep -e %s -e %s", files.UID, restored.UID))}
	for _, id := range []string{
		api.VolumeWorkflowID(n.ref("files"), "create"), api.SnapshotWorkflowID(n.ref("first"), "create"),
		api.VolumeWorkflowID(n.ref("files"), "delete"), api.VolumeWorkflowID(n.ref("restored"), "create"),
		api.VolumeDriverID(n.ref("files")), api.SnapshotDriverID(n.ref("first")), api.VolumeDriverID(n.ref("restored")),
	} {
		traces[id] = n.history(id)
	}
	logs, err := filepath.Glob(filepath.Join(filepath.Dir(n.Lab.Files), "logs", "stowage-*.log"))
	require.NoError(t, err)
	require.NotEmpty(t, logs)
	for _, log := range logs {
		traces[log], err = os.ReadFile(log)
		require.NoError(t, err)
	}
	for where, trace := range traces {
		for _, form := range []string{string(key), hex.EncodeToString(key), base64.RawStdEncoding.EncodeToString(key)} {
			assert.False(t, bytes.Contains(trace, []byte(form)), "the key is in %s", where)
		}
	}
}

func TestAKeyOutlivesItsVolumeForAsLongAsAnAdministratorsSnapshotDoes(t *testing.T) {
	n := together(t)
	volume := n.made("volume", "create", "files", "--size", "8Mi", "--encrypted", "--no-claim")
	n.sh("echo private > %s/note; zfs snapshot %s@backup", volume.Status.ExportPath, volume.Status.Dataset)
	n.stowage("volume", "delete", "files")
	n.stowage("sweep")

	assert.Equal(t, "private", n.sh(`zfs unload-key %[1]s; echo %[2]s | base64 -d | zfs load-key %[1]s
zfs clone %[1]s@backup tank/%[3]s; cat /srv/tank/%[3]s/note`, volume.Status.Dataset, base64.StdEncoding.EncodeToString(n.key(volume)), n.Namespace))

	require.NoError(t, n.host.Destroy(n.ctx(), "tank/"+n.Namespace))
	n.sh("zfs destroy %s@backup", volume.Status.Dataset)
	n.awaitNoKey(volume)
	assert.NotContains(t, n.datasets(), volume.Status.Dataset)
}

func (n *tenant) awaitNoKey(volume *v1alpha1.Volume) {
	n.t.Helper()
	n.eventually(func(c *assert.CollectT) {
		_, err := n.Client.Sweep(n.t.Context(), false)
		require.NoError(c, err)
		_, err = n.secret(volume.Status.Key)
		assert.True(c, apierrors.IsNotFound(err), err)
	})
}
