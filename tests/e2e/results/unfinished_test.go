package results

import (
	"io"
	"net/http"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// inContainer runs a script on the node, with containerd's client in $ctr and the ID of a container in $id.
func inContainer(t *testing.T, in *harness.Installation, pod corev1.Pod, container, script string) {
	t.Helper()
	const find = `ctr="ctr --namespace=k8s.io"
id=$($ctr containers list --quiet "labels.\"io.kubernetes.pod.uid\"==$0,labels.\"io.kubernetes.container.name\"==$1")
`
	outcome := harness.Exec(t, in.Lab.Command(harness.Context(t), "sh", "-ec", find+script, string(pod.UID), container))
	require.Zero(t, outcome.ExitCode, outcome.Stderr)
}

// killWorker ends a task's worker container with SIGKILL, so that it can tidy nothing.
func killWorker(t *testing.T, in *harness.Installation, id api.TaskID) {
	t.Helper()
	pod := livePod(t, in, id)
	inContainer(t, in, pod, pod.Annotations[api.AnnotationWorkerContainer], "$ctr tasks kill --signal KILL $id")
}

// uploading returns a task in mid-upload. No part that is sent before mend is ever answered.
func uploading(t *testing.T, in *harness.Installation, proxy *s3Proxy, b bucket, runs *gate) (id api.TaskID, mend func()) {
	t.Helper()
	var stalled atomic.Bool
	mend = proxy.inject(b, func(_ http.ResponseWriter, r *http.Request) bool {
		if !r.URL.Query().Has("partNumber") {
			return false
		}
		_, _ = io.Copy(io.Discard, r.Body)
		stalled.Store(true)
		<-r.Context().Done()
		panic(http.ErrAbortHandler)
	})
	runs.open()
	task := in.Script(runs.pass + "; " + writeLarge)
	task.Outputs = []tes.Output{{Path: "/out/large", URL: b.url("large")}}
	id = in.Submit(t, task)
	harness.Eventually(t, func(c *assert.CollectT) { assert.True(c, stalled.Load()) })
	require.Len(t, b.unfinished(t), 1)
	return id, mend
}

func TestAWorkerThatIsKilledDuringAnUploadLeavesNoneUnfinished(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		proxy := newS3Proxy(t)
		in := install(t, layout, "Worker: {TransferRetryWindow: 2s}"+proxy.document())
		addSecret(t, in, "s3", in.Lab.S3Key, in.Lab.S3Secret)
		run, wait := sideBySide(t)
		defer wait()

		run("its retry only uploads", func(t *testing.T) {
			b, runs := newBucket(t, nil), newGate(t)
			id, mend := uploading(t, in, proxy, b, runs)

			mend()
			killWorker(t, in, id)

			assert.Contains(t, harness.Log(in.Finish(t, id, tes.Complete).Status), "retrying")
			assert.Equal(t, largeBytes, b.size(t, "large"))
			assert.Empty(t, b.unfinished(t))
			assert.Equal(t, 1, runs.count())
		})

		run("its task is canceled while the store is down for longer than the retry window", func(t *testing.T) {
			b := newBucket(t, nil)
			id, _ := uploading(t, in, proxy, b, newGate(t))

			mend := proxy.inject(b, outage)
			killWorker(t, in, id)
			require.NoError(t, in.Client.Cancel(harness.Context(t), id))
			in.Await(t, id, harness.Says("waiting: the removal of the upload's unfinished files failed"))
			mend()

			in.Finish(t, id, tes.Canceled)
			assert.Empty(t, b.unfinished(t))
			assert.Empty(t, b.objects(t, ""))
		})
	})
}

func TestAWorkerThatIsKilledWhileItWritesAFileLeavesNoPartOfIt(t *testing.T) {
	t.Parallel()
	in := install(t, storageconfig.LayoutPod, "")
	dir, held := in.Dir(t), newGate(t)
	// The copy takes far longer than the kill.
	task := in.Script(held.pass + "; truncate -s 16G /out/large")
	task.Outputs = []tes.Output{{Path: "/out/large", URL: dir + "/large"}}
	id := in.Submit(t, task)
	held.await(t, in, id, 1)
	in.Kill(t)
	held.open()

	pod := livePod(t, in, id)
	inContainer(t, in, pod, pod.Annotations[api.AnnotationWorkerContainer],
		"until ls "+dir+"/.*.part; do sleep 0.02; done; $ctr tasks kill --signal KILL $id")
	left, err := filepath.Glob(dir + "/*")
	require.NoError(t, err)
	require.Len(t, left, 1)
	require.Equal(t, ".part", filepath.Ext(left[0]))
	require.NoError(t, in.Client.Cancel(harness.Context(t), id))
	in.Start(t)

	in.Finish(t, id, tes.Canceled)
	assert.NoFileExists(t, left[0])
	assert.Empty(t, harness.ReadFiles(t, dir))
}
