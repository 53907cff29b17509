package bench

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// BenchmarkFiftyClones shows what fifty tasks take from a pool, and count
// against it, while each holds a clone of one snapshot and a workspace.
func BenchmarkFiftyClones(b *testing.B) {
	const tasks, diskGb = 50, 1.0 / 64
	g := newGenome(b)
	client, err := records.New(g.REST)
	require.NoError(b, err)
	at := g.snapshot.Status.Placement
	// settled returns the ledger once a sample that began after the call has been published.
	settled := func() (pool v1alpha1.Pool) {
		before, err := records.Get(b.Context(), client.StorageNodes(), v1alpha1.Ref{Name: at.Owner})
		require.NoError(b, err)
		harness.Eventually(b, func(c *assert.CollectT) {
			node, err := records.Get(b.Context(), client.StorageNodes(), v1alpha1.RefTo(before))
			require.NoError(c, err)
			pool = *node.Status.Pool(at.PoolGUID)
			assert.Greater(c, node.Status.Observation, before.Status.Observation+1)
		})
		return pool
	}
	before, start := settled(), time.Now()
	ids := make([]api.TaskID, tasks)
	for i := range ids {
		ids[i] = g.Submit(b, g.task(diskGb, hasGenome+"; sleep 86400", g.clone()))
	}
	for _, id := range ids {
		g.Await(b, id, harness.Running)
	}
	b.Logf("all %d run after %s", tasks, time.Since(start).Round(time.Second))
	during := settled()
	require.Len(b, strings.Split(g.sh("zfs get -Ho value clones "+g.snapshot.Status.Dataset), ","), tasks)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(before.FreeBytes-during.FreeBytes)/tasks/(1<<20), "MiB-used/task")
	b.ReportMetric(float64(during.CommittedBytes-before.CommittedBytes)/tasks/(1<<20), "MiB-committed/task")

	for _, id := range ids {
		require.NoError(b, g.Client.Cancel(b.Context(), id))
	}
	for _, id := range ids {
		g.Finish(b, id, tes.Canceled)
	}
}
