package workspaces

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

const retaining = `
Kubernetes:
  WorkerImage: ${STOWAGE_IMAGE}
  NodeSelector: {kubernetes.io/hostname: lab}
  Retention: {Policy: KeepOnFailure, Expiry: 1h}
Profiles:
  briefly:
    Kubernetes:
      Retention: {Policy: Keep, Expiry: 1s}
  pairs:
    Kubernetes:
      Retention: {Policy: Keep, Expiry: 1h}
      Storage:
        WorkspaceVolume: work
        volumeClaimTemplates:
          - metadata: {name: work}
            spec: {volumeName: "kept-{{.TaskId}}", storageClassName: "", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
        persistentVolumeTemplates:
          - metadata: {name: "kept-{{.TaskId}}"}
            spec:
              hostPath: {path: "${VOLUMES}/{{.TaskId}}", type: DirectoryOrCreate}
              accessModes: [ReadWriteOnce]
              capacity: {storage: 1Gi}
`

func sweepUntilGone(t *testing.T, s *harness.Stowage, id api.TaskID) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) {
		_, err := s.Client.Sweep(harness.Context(t), false)
		assert.NoError(c, err)
		assert.Empty(c, s.Objects(t, id))
	})
}

func deleteJob(t *testing.T, s *harness.Stowage, id api.TaskID) {
	t.Helper()
	require.NoError(t, s.Kube.BatchV1().Jobs(s.Namespace).Delete(harness.Context(t), string(id),
		metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}))
}

func TestRetention(t *testing.T) {
	t.Parallel()
	in := harness.Install(t, harness.Options{Document: retaining, ClusterRules: harness.VolumeRules("create", "get", "list", "delete")})
	run := func(name string, test func(*testing.T)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}

	run("KeepOnFailure keeps a failed task's claim through a sweep, and no other task's", func(t *testing.T) {
		failed, passed := in.Submit(t, in.Script("exit 1")), in.Submit(t, in.Script("true"))
		status := in.Await(t, failed, harness.Released)
		assert.Equal(t, tes.ExecutorError, status.State)
		assert.WithinDuration(t, status.EndTime.Add(time.Hour), status.RetainedUntil, time.Minute)
		in.Finish(t, passed, tes.Complete)

		_, err := in.Client.Sweep(harness.Context(t), false)
		require.NoError(t, err)
		assert.Subset(t, in.Objects(t, failed), []string{"Job/" + string(failed), "PersistentVolumeClaim/" + string(failed) + "-workspace"})
		assert.Empty(t, in.Pods(t, failed))
		assert.Contains(t, in.CLI(t, "", "task", "rerun", string(failed)).Stderr, "no snapshot of its workspace was kept")
	})

	run("what has expired is swept", func(t *testing.T) {
		id := in.Submit(t, harness.InProfile(in.Script("true"), "briefly"))
		assert.NotZero(t, in.Await(t, id, harness.Released).RetainedUntil)
		sweepUntilGone(t, in.Stowage, id)
	})

	run("Keep leaves the files on a PV until its Job is deleted", func(t *testing.T) {
		task := harness.InProfile(in.Script("echo kept >/v/file"), "pairs")
		task.Volumes = []string{"/v"}
		id := in.Submit(t, task)
		require.Equal(t, tes.Complete, in.Await(t, id, harness.Released).State)
		dir := filepath.Join(in.Lab.Volumes, string(id), string(id))
		assert.Equal(t, map[string]string{"v/file": "kept\n"}, harness.ReadFiles(t, filepath.Join(dir, "files")))

		deleteJob(t, in.Stowage, id)
		sweepUntilGone(t, in.Stowage, id)
		_, err := os.Stat(dir)
		assert.ErrorIs(t, err, os.ErrNotExist)
	})

	run("a canceled task keeps nothing, and a terminated one counts as failed", func(t *testing.T) {
		canceled, terminated := in.Submit(t, in.Script("sleep 600")), in.Submit(t, in.Script("sleep 600"))
		in.Await(t, canceled, harness.Running)
		in.Cancel(t, canceled)

		in.Await(t, terminated, harness.Running)
		require.NoError(t, in.Temporal.TerminateWorkflow(harness.Context(t), string(terminated), "", "test"))
		harness.Eventually(t, func(c *assert.CollectT) {
			_, err := in.Client.Sweep(harness.Context(t), false)
			assert.NoError(c, err)
			assert.Empty(c, in.Pods(t, terminated))
			job, err := in.Kube.BatchV1().Jobs(in.Namespace).Get(harness.Context(t), string(terminated), metav1.GetOptions{})
			require.NoError(c, err)
			assert.Contains(c, job.Annotations, api.AnnotationRetainUntil)
		})
		assert.Contains(t, in.Objects(t, terminated), "PersistentVolumeClaim/"+string(terminated)+"-workspace")
	})
}
