package results

import (
	"net/http"
	"net/http/httputil"
	neturl "net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/starter"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

const gathered = 4000

func TestALargeTaskGoesThroughTheServerAndTheLabsBucketAndComesBackWhole(t *testing.T) {
	t.Parallel()
	s := harness.Shared(t)
	dir := s.Dir(t)
	harness.WriteFiles(t, dir, map[string]string{"shard": "calls"})
	task := s.Gather(gathered, func(int) string { return dir + "/shard" })
	require.True(t, task.Large())
	remote := starter.NewRemote(s.Lab.StowageURL, "")

	id, err := remote.Submit(harness.Context(t), task, starter.WithIdempotencyKey(dir))
	require.NoError(t, err)

	assert.Equal(t, "4000\n", harness.Streams(s.Finish(t, id, tes.Complete).Status)[0].Stdout)
	assert.Less(t, s.HistoryBytes(t, id), int64(100<<10))
	again, err := remote.Submit(harness.Context(t), task, starter.WithIdempotencyKey(dir))
	require.NoError(t, err)
	assert.Equal(t, id, again)
	task.Inputs[gathered-1].Name = "another"
	_, err = remote.Submit(harness.Context(t), task, starter.WithIdempotencyKey(dir))
	require.ErrorIs(t, err, starter.ErrKeyReused)
	last := task.Inputs[gathered-1].Path
	assert.HTTPBodyContains(t, relayTo(t, s.Lab.StowageURL), http.MethodGet, "/ga4gh/tes/v1/tasks/"+string(id), map[string][]string{"view": {"FULL"}}, last)
	assert.Contains(t, s.CLI(t, "", "task", "get", "-o", "json", string(id)).Stdout, last)

	for _, url := range []string{"s3://lab-archive", "s3://lab-archive/inputs/planted"} {
		prying := s.Script("true")
		prying.Inputs = []tes.Input{{Path: "/in", URL: url}}
		_, err = remote.Submit(harness.Context(t), prying)
		require.ErrorContains(t, err, "it holds or is inside the archive")
	}
}

func relayTo(t *testing.T, server string) http.HandlerFunc {
	t.Helper()
	target, err := neturl.Parse(server)
	require.NoError(t, err)
	return func(w http.ResponseWriter, r *http.Request) {
		r.Host = target.Host
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
	}
}

func TestALargeTaskInAFolderKeepsItsJobSmallAndItsUploadCanBeRerun(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		shared, runs := harness.Shared(t), newGate(t)
		archive, dir := shared.Dir(t), shared.Dir(t)
		options := optionsFor(t, layout, "")
		options.Archive = "file://" + archive
		in := harness.Install(t, options)
		// A file where a folder must be makes the first upload fail.
		harness.WriteFiles(t, dir, map[string]string{"shard": "calls", "results": ""})
		task := in.Gather(gathered, func(int) string { return dir + "/shard" })
		task.Executors[0].Command[2] = "find /cromwell-executions -type f | wc -l >/out/count; " + runs.pass + `; test "$(grep -c 'archive[d]' /.stowage/control/manifest.json)" = 0`
		task.Outputs = []tes.Output{{Path: "/out/count", URL: dir + "/results/count"}}

		id := in.Submit(t, task)
		runs.await(t, in, id, 1)
		job, err := in.Kube.BatchV1().Jobs(in.Namespace).Get(t.Context(), string(id), metav1.GetOptions{})
		require.NoError(t, err)
		assert.Less(t, job.Size(), 32<<10)
		runs.open()
		status := in.Await(t, id, harness.Released)
		require.Equal(t, tes.SystemError, status.State, harness.Streams(status))

		require.NoError(t, os.Remove(filepath.Join(dir, "results")))
		rerun, err := in.Client.Rerun(harness.Context(t), id)
		require.NoError(t, err)
		record := in.Finish(t, rerun, tes.Complete)
		assert.Equal(t, "4000\n", harness.ReadFiles(t, dir+"/results")["count"])
		assert.Equal(t, task.Inputs, in.Client.WithInputs(t.Context(), record).Task.Inputs)
		for _, stored := range harness.ReadFiles(t, archive) {
			assert.NotContains(t, stored, "shard")
		}
	})
}
