package workspaces

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/starter"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

var genome = strings.Repeat("ACGT", 1<<18)

// serveGenome returns the URL of a file, and the count of its downloads.
func (z *zfsLab) serveGenome() (string, *atomic.Int32) {
	z.t.Helper()
	listener, err := z.Lab.Listen(z.t.Context())
	require.NoError(z.t, err)
	var downloads atomic.Int32
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/genome.fa" {
			http.NotFound(w, r)
			return
		}
		if r.Method == http.MethodGet {
			downloads.Add(1)
		}
		http.ServeContent(w, r, "", time.Unix(1e9, 0), strings.NewReader(genome))
	})}}
	server.Start()
	z.t.Cleanup(server.Close)
	return server.URL + "/genome.fa", &downloads
}

func TestAVolumeIsFilledFromAURLOrNotMadeAtAll(t *testing.T) {
	z := onZFS(t)
	url, _ := z.serveGenome()
	ref := v1alpha1.Ref{Namespace: z.Namespace, Name: harness.Name("filled")}
	create := func(from string) harness.Outcome {
		return z.CLI(t, "", "volume", "create", ref.Name, "--size", "32Mi", "--class", "stowage-nfs", "--from", from)
	}

	failed := create(url + ".absent")
	assert.NotZero(t, failed.ExitCode)
	assert.Contains(t, failed.Stderr, "404")
	_, err := z.Client.GetVolume(harness.Context(t), ref)
	require.ErrorIs(t, err, starter.ErrNoRecord)

	filled := create(url)
	require.Zero(t, filled.ExitCode, filled.Stderr)
	assert.Contains(t, z.sh(`cd "$(zfs get -Ho value mountpoint `+z.dataset(ref.Name)+`)"; sha256sum *`), fmt.Sprintf("%x  genome.fa", sha256.Sum256([]byte(genome))))
	// The node may have yet to give the volume up.
	harness.Eventually(t, func(c *assert.CollectT) { assert.NoError(c, z.Client.DeleteVolume(harness.Context(t), ref)) })
}

const onNFS = `
Cache: {StorageClass: stowage-nfs, MaxSize: 64Mi}
Kubernetes:
  WorkerImage: "${STOWAGE_IMAGE}"
  Storage:
    WorkspaceVolume: workspace
    volumeClaimTemplates:
      - metadata: {name: workspace}
        spec: {storageClassName: stowage-nfs, accessModes: [ReadWriteMany], resources: {requests: {storage: 64Mi}}}
`

func TestACacheOnNFSIsCopiedByItsServerOrReadInPlace(t *testing.T) {
	z := onZFS(t)
	url, downloads := z.serveGenome()
	in := harness.Install(t, harness.Options{Document: onNFS, ClusterRules: []rbacv1.PolicyRule{{APIGroups: []string{"storage.k8s.io"}, Resources: []string{"storageclasses"}, Verbs: []string{"get"}}}})
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		assert.NoError(t, in.Kube.CoreV1().PersistentVolumeClaims(in.Namespace).Delete(ctx, "stowage-cache-stowage-nfs", metav1.DeleteOptions{}))
		harness.Eventually(t, func(c *assert.CollectT) {
			volumes, err := z.records.Volumes(in.Namespace).List(ctx, metav1.ListOptions{})
			require.NoError(c, err)
			assert.Empty(c, volumes.Items)
		})
	})
	// The line holds a count for each operation of NFS version 4, after two words. COPY is number 60.
	copies := func() int {
		count, err := strconv.Atoi(z.sh(`awk '/^proc4ops/ { print $63 }' /proc/net/rpc/nfsd`))
		require.NoError(t, err)
		return count
	}
	// On an emulated host, the new claim may take longer than a Pod waits for its cache.
	harness.Eventually(t, func(c *assert.CollectT) {
		_, err := in.Client.WarmCache(harness.Context(t), "", url)
		assert.NoError(c, err)
	})
	task := in.Script("cat /ref/copy /ref/streamed | sha256sum; echo changed >/ref/copy; test -L /ref/streamed")
	task.Inputs = []tes.Input{{Path: "/ref/copy", URL: url}, {Path: "/ref/streamed", URL: url, Streamable: true}}
	before := copies()

	record := in.Run(t, task, tes.Complete)

	assert.Equal(t, fmt.Sprintf("%x  -\n", sha256.Sum256([]byte(genome+genome))), harness.Streams(record.Status)[0].Stdout)
	assert.EqualValues(t, 1, downloads.Load())
	assert.Greater(t, copies(), before)
}
