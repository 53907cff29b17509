package results

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/policy"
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
	u := unsaved{bucket: newBucket(t, nil), runs: newGate(t)}
	u.runs.open()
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
	inEachLayout(t, func(t *testing.T, layout policy.Layout) {
		proxy := newS3Proxy(t)
		options := optionsFor(t, layout, storageProfiles+proxy.document())
		options.ClusterRules = volumeRights
		in := harness.Install(t, options)
		addSecret(t, in, "s3", in.Lab.S3Key, in.Lab.S3Secret)
		volume := in.Dir(t)
		bindClaim(t, in, "shared", volume)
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
			u.save(t, in, map[policy.Layout]api.TaskID{policy.LayoutPod: u.id, policy.LayoutJobs: failed}[layout])
			assert.Empty(t, in.Objects(t, failed))
		})

		run("on an existing claim", func(t *testing.T) {
			u := submitUnsaved(t, in, proxy, "existing", refusal)
			in.Kept(t, u.id, tes.SystemError)
			assert.FileExists(t, volume+"/"+string(u.id)+"/files/out/result")

			u.save(t, in, u.id)

			assert.Empty(t, harness.ReadFiles(t, volume))
		})

		run("on a pair of PV and claim, when its workflow is terminated during the upload", func(t *testing.T) {
			u := submitUnsaved(t, in, proxy, "pair", outage)
			in.Await(t, u.id, waitsOn(proxy.url, "503"))

			require.NoError(t, in.Temporal.TerminateWorkflow(harness.Context(t), string(u.id), "", "a test"))
			sweepUntil(t, in, func(c *assert.CollectT) {
				_, err := in.Client.GetKept(harness.Context(t), u.id)
				assert.NoError(c, err)
				assert.Empty(c, in.Pods(t, u.id))
			})

			assert.Subset(t, in.Objects(t, u.id), []string{"PersistentVolumeClaim/" + string(u.id) + "-workspace", "PersistentVolume/disk-" + string(u.id)})
			u.save(t, in, u.id)
			assert.NoDirExists(t, pairDir(in, u.id))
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

func sweepUntil(t *testing.T, in *harness.Installation, check func(c *assert.CollectT)) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) {
		_, err := in.Client.Sweep(harness.Context(t), false)
		assert.NoError(c, err)
		check(c)
	})
}
