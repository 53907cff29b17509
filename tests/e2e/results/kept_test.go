package results

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// unsaved is a task whose executors succeed, and whose upload fails until mend is called.
type unsaved struct {
	id     api.TaskID
	bucket bucket
	runs   *gate
	mend   func()
}

func submitUnsaved(t *testing.T, in *harness.Installation, proxy *s3Proxy, profile string, fault s3Fault) unsaved {
	t.Helper()
	u := holdUnsaved(t, in, proxy, profile, fault)
	u.runs.open()
	return u
}

// holdUnsaved leaves the task's executor waiting at its gate.
func holdUnsaved(t *testing.T, in *harness.Installation, proxy *s3Proxy, profile string, fault s3Fault) unsaved {
	t.Helper()
	u := unsaved{bucket: newBucket(t, nil), runs: newGate(t)}
	u.mend = proxy.inject(u.bucket, fault)
	task := in.Script(u.runs.pass + "; echo result >/out/result; echo beside >/etc/report; exit 3")
	task.Executors[0].IgnoreError = true
	task.Outputs = []tes.Output{{Path: "/out/result", URL: u.bucket.url("result")}, {Path: "/etc/report", URL: u.bucket.url("report")}}
	u.id = in.Submit(t, harness.InProfile(task, profile))
	return u
}

// save mends the upload and reruns a task, which must store the result and run no executor.
func (u unsaved) save(t *testing.T, in *harness.Installation, id api.TaskID) {
	t.Helper()
	u.mend()
	status := in.FinishUpload(t, in.Rerun(t, id), u.id).Status
	assert.Equal(t, map[string]string{"result": "result\n", "report": "beside\n"}, u.bucket.objects(t, ""))
	assert.Equal(t, []harness.Outcome{{ExitCode: 3}}, harness.Streams(status))
	assert.Len(t, status.Outputs, 2)
	assert.Equal(t, 1, u.runs.count())
}

func TestAResultThatWasNotUploadedIsKeptForARerun(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		proxy := newS3Proxy(t)
		options := optionsFor(t, layout, storageProfiles+proxy.document())
		options.ClusterRules = volumeRights
		in := harness.Install(t, options)
		addSecret(t, in, "s3", in.Lab.S3Key, in.Lab.S3Secret)
		volume := in.Dir(t)
		in.BindClaim(t, "shared", volume)
		run, wait := sideBySide(t)
		defer wait()

		run("on a claim of a class, even if the first rerun fails too", func(t *testing.T) {
			u := submitUnsaved(t, in, proxy, "", refusal)
			assert.Contains(t, in.Kept(t, u.id, tes.SystemError).Status.Reason, "403")

			failed := in.Rerun(t, u.id)
			assert.Equal(t, tes.SystemError, in.Await(t, failed, harness.Released).State)

			assert.Contains(t, in.Objects(t, u.id), "PersistentVolumeClaim/"+string(u.id)+"-workspace")
			kept, err := in.Client.GetKept(harness.Context(t), failed)
			require.NoError(t, err)
			assert.Equal(t, u.id, kept.TaskID)
			u.save(t, in, map[storageconfig.Layout]api.TaskID{storageconfig.LayoutPod: u.id, storageconfig.LayoutJobs: failed}[layout])
			assert.Empty(t, in.Objects(t, failed))
		})

		run("on an existing claim, even one that is deleted by hand", func(t *testing.T) {
			for _, deleted := range []bool{false, true} {
				u := holdUnsaved(t, in, proxy, "existing", refusal)
				u.runs.await(t, in, u.id, 1)
				if deleted {
					require.NoError(t, in.Kube.CoreV1().PersistentVolumeClaims(in.Namespace).Delete(harness.Context(t), "shared", metav1.DeleteOptions{}))
				}
				u.runs.open()
				in.Kept(t, u.id, tes.SystemError)
				assert.FileExists(t, volume+"/"+string(u.id)+"/files/out/result")

				u.save(t, in, u.id)

				assert.Empty(t, harness.ReadFiles(t, volume))
			}
		})

		run("on a pair of PV and claim, when its workflow is terminated during the upload", func(t *testing.T) {
			u := submitUnsaved(t, in, proxy, "pair", outage)
			in.Await(t, u.id, waitsOn(proxy.url, "503"))

			require.NoError(t, in.Temporal.TerminateWorkflow(harness.Context(t), string(u.id), "", "a test"))
			sweepUntilKept(t, in, u.id)

			assert.Subset(t, in.Objects(t, u.id), []string{"PersistentVolumeClaim/" + string(u.id) + "-workspace", "PersistentVolume/disk-" + string(u.id)})
			u.save(t, in, u.id)
			assert.NoDirExists(t, pairDir(in, u.id))
		})

		run("when its workflow is terminated after a failure, with an output held back", func(t *testing.T) {
			b := newBucket(t, map[string]string{"result": "yesterday\n"})
			mend := proxy.inject(b, outage)
			task := in.Script("echo half >/out/result; exit 1")
			task.Outputs = []tes.Output{{Path: "/out/result", URL: b.url("result")}}
			id := in.Submit(t, harness.InProfile(task, "pair"))
			in.Await(t, id, waitsOn(proxy.url, "503"))

			require.NoError(t, in.Temporal.TerminateWorkflow(harness.Context(t), string(id), "", "a test"))
			mend()
			sweepUntilKept(t, in, id)

			assert.Equal(t, map[string]string{"result": "half\n"}, harness.ReadFiles(t, pairDir(in, id)+"/files/out"))
			in.Release(t, id)
			assert.Equal(t, map[string]string{"result": "yesterday\n"}, b.objects(t, ""))
		})

		run("but nothing is kept of a workflow that is terminated during an executor", func(t *testing.T) {
			held := newGate(t)
			task := in.Script("echo half >/out/result; " + held.pass)
			task.Outputs = []tes.Output{{Path: "/out/result", URL: in.Dir(t) + "/result"}}
			id := in.Submit(t, harness.InProfile(task, "pair"))
			held.await(t, in, id, 1)

			require.NoError(t, in.Temporal.TerminateWorkflow(harness.Context(t), string(id), "", "a test"))

			sweepUntil(t, in, func(c *assert.CollectT) { assert.Empty(c, in.Objects(t, id)) })
			assert.NoDirExists(t, pairDir(in, id))
		})
	})
}

func TestAResultIsKeptThatEndedUnseenInALostPod(t *testing.T) {
	t.Parallel()
	proxy := newS3Proxy(t)
	in := install(t, storageconfig.LayoutPod, proxy.document(), "service.maxRetries", "0")
	addSecret(t, in, "s3", in.Lab.S3Key, in.Lab.S3Secret)
	var uploads sync.Map
	stall := func(w http.ResponseWriter, r *http.Request) bool {
		uploads.Store(strings.Split(r.URL.Path, "/")[1], true)
		return outage(w, r)
	}
	outOfRetries, terminated := holdUnsaved(t, in, proxy, "", stall), holdUnsaved(t, in, proxy, "", stall)
	both := []unsaved{outOfRetries, terminated}
	for _, u := range both {
		u.runs.await(t, in, u.id, 1)
	}

	in.Kill(t)
	require.NoError(t, in.Temporal.TerminateWorkflow(harness.Context(t), string(terminated.id), "", "a test"))
	for _, u := range both {
		u.runs.open()
		harness.Eventually(t, func(c *assert.CollectT) {
			_, begun := uploads.Load(u.bucket.name)
			assert.True(c, begun)
		})
		evict(t, in, u.id)
	}
	harness.Eventually(t, func(c *assert.CollectT) {
		assert.Empty(c, append(in.Pods(t, outOfRetries.id), in.Pods(t, terminated.id)...))
	})
	in.Start(t)

	assert.Contains(t, in.Kept(t, outOfRetries.id, tes.SystemError).Status.Reason, "service.maxRetries")
	sweepUntilKept(t, in, terminated.id)
	outOfRetries.save(t, in, outOfRetries.id)
	terminated.mend()
	in.FinishUpload(t, in.Rerun(t, terminated.id), terminated.id)
	assert.Equal(t, map[string]string{"result": "result\n", "report": "beside\n"}, terminated.bucket.objects(t, ""))
	assert.Equal(t, 1, terminated.runs.count())
}

func sweepUntilKept(t *testing.T, in *harness.Installation, id api.TaskID) {
	t.Helper()
	sweepUntil(t, in, func(c *assert.CollectT) {
		_, err := in.Client.GetKept(harness.Context(t), id)
		assert.NoError(c, err)
		assert.Empty(c, in.Pods(t, id))
	})
}

func sweepUntil(t *testing.T, in *harness.Installation, check func(c *assert.CollectT)) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) {
		_, err := in.Client.Sweep(harness.Context(t), false)
		assert.NoError(c, err)
		check(c)
	})
}
