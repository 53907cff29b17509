package results

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/policy"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

func TestARetryStartsFromFreshInputsOutOfReachOfTheEarlierAttempt(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout policy.Layout) {
		in, volume := installShared(t, layout)
		dir, first, second := in.Dir(t), newGate(t), newGate(t)
		first.open()
		task := in.Script(first.pass+"; echo one | tee -a /out/r", "echo two | tee -a /out/r; mktemp /out/half.XXXXXX >/dev/null; "+second.pass+"; rm $(ls /out/half.* | head -1)")
		task.Inputs = []tes.Input{inline("/out/r", "staged\n")}
		task.Outputs = []tes.Output{{Path: "/out", URL: dir, Type: tes.Directory}}
		id := in.Submit(t, task)
		second.await(t, in, id, 1)
		// A command on a node that has lost touch still has its files open, and their directory mounted.
		mounted, err := os.OpenRoot(filepath.Join(volume, string(id), "files", "out"))
		require.NoError(t, err)
		defer mounted.Close()
		opened, err := mounted.OpenFile("r", os.O_WRONLY|os.O_APPEND, 0)
		require.NoError(t, err)
		defer opened.Close()
		lost := livePod(t, in, id).Name
		in.Await(t, id, harness.Running)

		evict(t, in, id)
		in.Await(t, id, func(status api.Status) bool {
			assert.Equal(t, tes.Running, status.State)
			return harness.Says("retrying")(status) && status.Live != nil && status.Live.Pod != lost
		})
		second.await(t, in, id, 2)
		// Each fails if the earlier attempt's files have been removed, which is as good.
		_, _ = opened.WriteString("late\n")
		_ = mounted.WriteFile("late", nil, 0o644)
		assert.FileExists(t, filepath.Join(volume, string(id), "attempt-1", "files", "out", "r"))
		second.open()

		status := in.Finish(t, id, tes.Complete).Status
		assert.Equal(t, map[string]string{"r": "staged\none\ntwo\n"}, harness.ReadFiles(t, dir))
		assert.Equal(t, []harness.Outcome{{Stdout: "one\n"}, {Stdout: "two\n"}}, harness.Streams(status))
		assert.Equal(t, 2, first.count())
		assert.Equal(t, neighbour, harness.ReadFiles(t, volume))
	})
}

// killWorker ends a task's worker container with SIGKILL, so that it can tidy nothing.
func killWorker(t *testing.T, in *harness.Installation, id api.TaskID) {
	t.Helper()
	const kill = `ctr="ctr --namespace=k8s.io"
$ctr tasks kill --signal KILL $($ctr containers list --quiet "labels.\"io.kubernetes.pod.uid\"==$0,labels.\"io.kubernetes.container.name\"==$1")`
	pod := livePod(t, in, id)
	outcome := harness.Exec(t, in.Lab.Command(harness.Context(t), "sh", "-ec", kill, string(pod.UID), pod.Annotations[api.AnnotationWorkerContainer]))
	require.Zero(t, outcome.ExitCode, outcome.Stderr)
}

func TestAWorkerThatIsKilledDuringAnUploadLeavesNoneUnfinished(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout policy.Layout) {
		proxy := newS3Proxy(t)
		in := install(t, layout, proxy.document())
		addSecret(t, in, "s3", in.Lab.S3Key, in.Lab.S3Secret)
		// uploading returns a task in mid-upload. No part that is sent before mend is ever answered.
		uploading := func(t *testing.T, b bucket, runs *gate) (id api.TaskID, mend func()) {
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
		run, wait := sideBySide(t)
		defer wait()

		run("its retry only uploads", func(t *testing.T) {
			b, runs := newBucket(t, nil), newGate(t)
			id, mend := uploading(t, b, runs)

			mend()
			killWorker(t, in, id)

			assert.Contains(t, harness.Log(in.Finish(t, id, tes.Complete).Status), "retrying")
			assert.Equal(t, largeBytes, b.size(t, "large"))
			assert.Empty(t, b.unfinished(t))
			assert.Equal(t, 1, runs.count())
		})

		run("its task is canceled", func(t *testing.T) {
			b := newBucket(t, nil)
			id, _ := uploading(t, b, newGate(t))

			killWorker(t, in, id)
			in.Cancel(t, id)

			assert.Empty(t, b.unfinished(t))
			assert.Empty(t, b.objects(t, ""))
		})
	})
}
