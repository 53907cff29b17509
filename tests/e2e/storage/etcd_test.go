package storage

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// backUpEtcd returns a function that gives the cluster the database that it has now. All that
// was written meanwhile is then lost, and no finalizer or controller has a say in that.
func (n *tenant) backUpEtcd() (restore func()) {
	t := n.t
	live, saved := filepath.Join(filepath.Dir(n.Lab.Files), "data", "etcd"), filepath.Join(t.TempDir(), "etcd")
	stopped := func(work func() error) {
		require.NoError(t, errors.Join(n.Lab.Stop(n.ctx(), "kube-apiserver"), n.Lab.Stop(n.ctx(), "etcd"), work()))
		for _, part := range []string{"etcd", "kube-apiserver"} {
			require.NoError(t, n.Lab.Restart(n.ctx(), part))
		}
	}
	revision := func() int {
		account, err := n.Kube.CoreV1().ServiceAccounts(n.Namespace).Patch(n.ctx(), "default", types.MergePatchType,
			fmt.Appendf(nil, `{"metadata": {"annotations": {"touched": %q}}}`, rand.Text()), metav1.PatchOptions{})
		require.NoError(t, err)
		number, err := strconv.Atoi(account.ResourceVersion)
		require.NoError(t, err)
		return number
	}
	stopped(func() error { return os.CopyFS(saved, os.DirFS(live)) })
	return func() {
		last := revision()
		stopped(func() error { return errors.Join(os.RemoveAll(live), os.CopyFS(live, os.DirFS(saved))) })
		// As etcd's own restore is told to, this takes the revision past any that a client has seen.
		for reached := 0; reached < last+100; {
			reached = revision()
		}
		for _, part := range []string{"kube-controller-manager", "kube-scheduler", "stowage-cluster"} {
			require.NoError(t, n.Lab.Restart(n.ctx(), part))
		}
		require.NoError(t, n.host.Start(n.ctx(), "storage-kubelet"))
	}
}

func TestRestoredEtcdLosesRecordsThatZFSAndTheKeysBringBack(t *testing.T) {
	n, tasks := alone(t), harness.Shared(t)
	restore := n.backUpEtcd()
	files := n.made("volume", "create", "files", "--size", "8Mi", "--encrypted")
	blocks := n.made("volume", "create", "blocks", "--size", "320Mi", "--protocol", "nvme", "--fs-type", "xfs")
	n.start(n.pod("writer", "files", "blocks"))
	n.in("writer", "echo monday | tee /files/day >/blocks/day; sync")
	monday := n.snapshot("create", "files", "monday")
	n.in("writer", "echo tuesday >/files/day")
	n.deletePods("writer")
	unsaved := harness.InProfile(tasks.Script("echo result >/out/result"), "zfs")
	unsaved.Outputs = []tes.Output{{Path: "/out/never-written", URL: "file://" + filepath.Join(tasks.Dir(t), "absent")}}
	task := tasks.Submit(t, unsaved)
	tasks.Kept(t, task, tes.SystemError)
	workspace, err := n.records.Volumes(tasks.Namespace).Get(n.ctx(), string(task)+"-workspace", metav1.GetOptions{})
	require.NoError(t, err)
	n.eventually(func(c *assert.CollectT) {
		attachments, err := n.Kube.StorageV1().VolumeAttachments().List(t.Context(), metav1.ListOptions{})
		require.NoError(c, err)
		assert.Empty(c, attachments.Items)
	})
	var keys []*corev1.Secret
	for _, name := range []*corev1.SecretReference{files.Status.Key, monday.Status.Key} {
		key, err := n.secret(name)
		require.NoError(t, err)
		keys = append(keys, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}, Data: key.Data})
	}

	restore()
	require.Empty(t, n.volumeNames())
	n.sh("exportfs -f; zfs unmount -u %s", files.Status.Dataset)
	n.eventually(func(c *assert.CollectT) {
		assert.Regexp(c, workspace.Status.Dataset+".*kept its workspace", strings.ReplaceAll(n.CLI(t, "", "sweep").Stdout, "\n", " "))
	})

	for _, key := range keys {
		_, err := n.Kube.CoreV1().Secrets(key.Namespace).Create(n.ctx(), key, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	listed := n.stowage("volume", "retained")
	for name, dataset := range map[string]string{"files": files.Status.Dataset, "blocks": blocks.Status.Dataset, "workspace": workspace.Status.Dataset} {
		assert.Contains(t, listed, dataset)
		n.made("volume", "adopt", dataset, name)
	}
	n.snapshot("adopt", monday.Status.Dataset, "monday")
	n.made("snapshot", "restore", "monday", "earlier")
	n.start(n.pod("reader", "files", "blocks", "earlier", "workspace"))
	assert.Equal(t, "tuesday\nmonday\nmonday\nresult", n.in("reader", "cat /files/day /blocks/day /earlier/day $(find /workspace -name result -type f | head -n 1)"))
	n.deletePods("reader")
}
