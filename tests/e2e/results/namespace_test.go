package results

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

func TestTasksRunInARestrictedNamespace(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		b, shared := newBucket(t, map[string]string{"given": "given\n"}), harness.Shared(t).Dir(t)
		require.NoError(t, os.Chmod(shared, 0o777))
		in := install(t, layout, "GenericS3: ["+labS3+"]"+storageProfiles)
		addSecret(t, in, "s3", b.lab.S3Key, b.lab.S3Secret)
		in.BindClaim(t, "shared", shared)
		labelled := harness.Exec(t, in.Command(harness.Context(t), "kubectl", "label", "namespace", in.Namespace, "pod-security.kubernetes.io/enforce=restricted"))
		require.Zero(t, labelled.ExitCode, labelled.Stderr)
		run, wait := sideBySide(t)
		defer wait()

		run("an image of any user reads and writes its files, and they are all removed", func(t *testing.T) {
			task := in.Script("umask 077; mkdir /out/locked; id -u | cat /in/given - >/out/locked/r; chmod 500 /out/locked", "cat /out/locked/r")
			task.Executors[1].Image = in.Lab.UserImage
			task.Inputs = []tes.Input{{Path: "/in/given", URL: b.url("given")}}
			task.Outputs = []tes.Output{{Path: "/out", URL: b.url("out"), Type: tes.Directory}}

			record := in.Run(t, harness.InProfile(task, "existing"), tes.Complete)

			assert.Equal(t, []harness.Outcome{{}, {Stdout: "given\n65532\n"}}, harness.Streams(record.Status))
			assert.Equal(t, map[string]string{"locked/r": "given\n65532\n"}, b.objects(t, "out/"))
			assert.NoDirExists(t, filepath.Join(shared, string(record.ID)))
		})
		run("a command that needs root is explained", func(t *testing.T) {
			status := in.Run(t, in.Script("touch /etc/setting"), tes.ExecutorError).Status
			assert.Contains(t, harness.Streams(status)[0].Stderr, "Permission denied")
			assert.Contains(t, harness.Log(status), "executor 0: it ran as user 65532, since the namespace "+in.Namespace+" enforces the Pod Security level restricted")
		})
		run("a folder of the node is refused at once", func(t *testing.T) {
			task := in.Script("true")
			task.Inputs = []tes.Input{{Path: "/in", URL: shared, Type: tes.Directory}}
			assert.Regexp(t, "refuses the task's Pod: violates PodSecurity .*hostPath", in.Run(t, task, tes.SystemError).Status.Reason)
		})
	})
}

func TestTasksFitALimitRangeOrSayAtOnceThatTheyCannot(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in := install(t, layout, "")
		in.Apply(t, `
apiVersion: v1
kind: LimitRange
metadata: {name: ordinary}
spec:
  limits:
    - type: Container
      default: {cpu: 200m, memory: 64Mi}
      defaultRequest: {cpu: 20m, memory: 48Mi}
      min: {cpu: 20m, memory: 48Mi}
      max: {memory: 256Mi}
      maxLimitRequestRatio: {cpu: 10, memory: 3}
    - {type: Pod, min: {memory: 100Mi}, max: {cpu: 2}}
    - {type: PersistentVolumeClaim, min: {storage: 2Gi}}`)
		asking := func(cores, ram float64) tes.Task {
			task := in.Script("echo one >/data/f", "cat /data/f")
			task.Volumes, task.Resources = []string{"/data"}, tes.Resources{CPUCores: cores, RAMGb: ram, DiskGb: 1}
			return task
		}

		assert.Equal(t, "one\n", harness.Streams(in.Run(t, asking(0.25, 0.125), tes.Complete).Status)[1].Stdout)

		status := in.Run(t, asking(0, 1), tes.SystemError).Status
		assert.Contains(t, status.Reason, "the task needs 1Gi of memory, and the namespace's LimitRange allows a container at most 256Mi")
		assert.NotContains(t, harness.Log(status), "the workspace is ready")
		assert.Contains(t, in.Run(t, asking(3, 0), tes.SystemError).Status.Reason, "maximum cpu usage per Pod is 2")
	})
}

func TestSixTasksQueueUnderAQuotaAndAllFinish(t *testing.T) {
	for _, hard := range []string{"requests.storage: 10Gi", "requests.memory: 10Gi, limits.memory: 10Gi, limits.cpu: 100", "count/jobs.batch: 3"} {
		t.Run(hard, func(t *testing.T) {
			inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
				// Without the right to read its class, each workspace needs a Job that wipes it.
				in, g, dir := install(t, layout, ""), newGate(t), harness.Shared(t).Dir(t)
				in.Quota(t, "team", hard)
				want := map[string]string{}
				var ids []api.TaskID
				for i := range 6 {
					name := fmt.Sprint("result-", i)
					task := in.Script(g.pass, "echo "+name+" >/out/r")
					task.Resources, task.Outputs = tes.Resources{RAMGb: 2, DiskGb: 2}, []tes.Output{{Path: "/out/r", URL: filepath.Join(dir, name)}}
					ids, want[name] = append(ids, in.Submit(t, task)), name+"\n"
				}

				harness.Eventually(t, func(c *assert.CollectT) {
					assert.True(c, slices.ContainsFunc(ids, func(id api.TaskID) bool {
						record, _ := in.Client.Get(t.Context(), id) // An error has no log.
						return harness.Says("exceeded quota: team")(record.Status)
					}))
				})
				g.open()

				for _, id := range ids {
					in.Finish(t, id, tes.Complete)
				}
				assert.Equal(t, want, harness.ReadFiles(t, dir))
			})
		})
	}
}
