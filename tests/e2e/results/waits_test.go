package results

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// deadline leaves a busy machine time to find the reason for a wait.
const deadline = "8s"

// givesUp checks that a task said why it waited, and then ended for that reason.
func givesUp(t *testing.T, in *harness.Installation, task tes.Task, reason string) {
	t.Helper()
	status := in.Run(t, task, tes.SystemError).Status
	assert.Regexp(t, "waiting: .*"+reason, harness.Log(status))
	assert.Regexp(t, "gave up after "+deadline+": .*"+reason, status.Reason)
	assert.Empty(t, status.Executors)
}

func TestAnUnschedulablePodSaysWhyUntilItsDeadline(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in := install(t, layout, "", "service.scheduleTimeout", deadline)
		task := in.Script("true")
		task.Resources.CPUCores = 4096

		givesUp(t, in, task, "unschedulable.*Insufficient cpu")
	})
}

func TestAnUnboundClaimSaysWhyUntilItsDeadline(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in := install(t, layout, `
Kubernetes:
  Storage:
    WorkspaceVolume: workspace
    volumeClaimTemplates:
      - metadata: {name: workspace}
        spec: {storageClassName: misspelt, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
`, "service.volumeBindTimeout", deadline)

		givesUp(t, in, in.Script("true"), "is not bound.*misspelt")
	})
}

func TestAFailingImagePullSaysWhyUntilItsDeadline(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in := install(t, layout, "", "service.imagePullTimeout", deadline)
		task := tes.Task{Volumes: []string{"/data"}, Executors: []tes.Executor{{Image: "lab.invalid/absent:1", Command: []string{"true"}}}}

		givesUp(t, in, task, "lab.invalid/absent:1 cannot be pulled")
	})
}

func TestAFailingMountSaysWhyUntilItsDeadline(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in := install(t, layout, "LocalStorage: {AllowedDirs: [/not-on-the-node]}", "service.mountTimeout", deadline)
		task := in.Script("true")
		task.Inputs = []tes.Input{{Path: "/in/file", URL: "/not-on-the-node/file"}}

		givesUp(t, in, task, "FailedMount.*/not-on-the-node")
	})
}

func TestAMissingSecretSaysSoUntilItsDeadline(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in := install(t, layout, "GenericS3: ["+labS3+"]", "service.mountTimeout", deadline)
		task := in.Script("true")
		task.Inputs = []tes.Input{{Path: "/in/file", URL: "s3://bucket/file"}}

		givesUp(t, in, task, `secret "s3" not found`)
	})
}

func TestATaskGoesOnOnceItsMissingSecretAppears(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		// What kubelet makes in this volume, only root may write to.
		b, volume := newBucket(t, map[string]string{"given": "given\n"}), harness.Shared(t).Dir(t)
		require.NoError(t, os.Chmod(volume, 0o755))
		in := install(t, layout, sharedWorkspace)
		in.BindClaim(t, "shared", volume)
		id := in.Submit(t, tes.Task{
			Inputs:    []tes.Input{{Path: "/data/given", URL: b.url("given")}},
			Outputs:   []tes.Output{{Path: "/data/copy", URL: b.url("out/copy")}},
			Executors: []tes.Executor{{Image: in.Lab.UserImage, Command: []string{"cp", "/data/given", "/data/copy"}}},
		})

		in.Await(t, id, harness.Says(`secret "s3" not found`))
		addSecret(t, in, "s3", b.lab.S3Key, b.lab.S3Secret)

		in.Finish(t, id, tes.Complete)
		assert.Equal(t, map[string]string{"copy": "given\n"}, b.objects(t, "out/"))
	})
}

func TestAFullQuotaQueuesATaskUntilThereIsRoom(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in := install(t, layout, "")
		// A task needs these in this order.
		full := []struct{ name, resource string }{{"jobs", "count/jobs.batch"}, {"claims", "persistentvolumeclaims"}, {"pods", "pods"}}
		lift := map[string]func(){}
		for _, quota := range full {
			lift[quota.name] = in.Quota(t, quota.name, quota.resource+": 0")
		}
		id := in.Submit(t, in.Script("echo ran"))

		for _, quota := range full {
			assert.Equal(t, tes.Queued, in.Await(t, id, harness.Says("exceeded quota: "+quota.name)).State)
			lift[quota.name]()
		}

		assert.Equal(t, []harness.Outcome{{Stdout: "ran\n"}}, harness.Streams(in.Finish(t, id, tes.Complete).Status))
	})
}
