// Package tasks_test follows tasks from submission to release on the lab, in
// each storage mode and through the faults that a cluster can put in their way.
package tasks_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// base ends inside its Kubernetes section, where each of the others can follow.
const (
	base = `
LocalStorage:
  AllowedDirs: ["${FILES}"]
Kubernetes:
  WorkerImage: ${STOWAGE_IMAGE}
`
	inJobs = "  Layout: Jobs\n"
	// nowhere keeps a task's Pod from starting, so that the task holds its storage at no cost.
	nowhere = "  NodeSelector: {example.org/pool: absent}\n"

	existingClaim = `  Storage:
    WorkspaceVolume: workspace
    volumes:
      - {name: workspace, persistentVolumeClaim: {claimName: scratch}}
`
	classClaim = `  Storage:
    WorkspaceVolume: workspace
    volumeClaimTemplates:
      - metadata: {name: workspace}
        spec:
          storageClassName: standard
          accessModes: [ReadWriteOnce]
          resources: {requests: {storage: "{{.DiskGb}}Gi"}}
`
	boundPair = `  Storage:
    WorkspaceVolume: workspace
    volumeClaimTemplates:
      - metadata: {name: workspace}
        spec:
          storageClassName: ""
          volumeName: disk-{{.TaskId}}
          accessModes: [ReadWriteOnce]
          resources: {requests: {storage: "{{.DiskGb}}Gi"}}
    persistentVolumeTemplates:
      - metadata: {name: "disk-{{.TaskId}}"}
        spec:
          accessModes: [ReadWriteOnce]
          capacity: {storage: "{{.DiskGb}}Gi"}
          hostPath: {path: "${VOLUMES}/{{.TaskId}}", type: DirectoryOrCreate}
`
)

var volumeRights = harness.VolumeRules("create", "get", "list", "delete")

// profiles follows a document, and gives each name its own Kubernetes keys.
func profiles(sections map[string]string) string {
	var text strings.Builder
	text.WriteString("Profiles:\n")
	for name, section := range sections {
		text.WriteString("  " + name + ":\n    Kubernetes:" + strings.ReplaceAll("\n"+strings.TrimRight(section, "\n"), "\n", "\n    ") + "\n")
	}
	return text.String()
}

// operatorsClaim makes a claim that is not Stowage's, and returns the folder behind it.
func operatorsClaim(t *testing.T, in *harness.Installation, name string) string {
	t.Helper()
	dir := in.Dir(t)
	in.Apply(t, strings.NewReplacer("${NAME}", name, "${DIR}", dir).Replace(in.Expand(`
apiVersion: v1
kind: PersistentVolume
metadata: {name: "${NAMESPACE}-${NAME}"}
spec:
  accessModes: [ReadWriteMany]
  capacity: {storage: 1Gi}
  hostPath: {path: "${DIR}"}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: "${NAME}"}
spec:
  storageClassName: ""
  volumeName: ${NAMESPACE}-${NAME}
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 1Gi}}
`)))
	return dir
}

// exchange runs a task that passes a file in, between two executors, and out.
func exchange(t *testing.T, in *harness.Installation, profile string) api.TaskID {
	t.Helper()
	dir := in.Dir(t)
	harness.WriteFiles(t, dir, map[string]string{"cargo": "tea\n"})
	task := in.Script("cat /in/cargo /in/extra >/between/all", "tr a-z A-Z </between/all >/out/loud")
	task.Inputs = []tes.Input{{Path: "/in/cargo", URL: "file://" + dir + "/cargo"}, {Path: "/in/extra", Content: new("rice\n")}}
	task.Volumes, task.Resources.DiskGb = []string{"/between"}, 0.1
	task.Outputs = []tes.Output{{Path: "/out/loud", URL: "file://" + dir + "/loud"}}
	record := in.Run(t, harness.InProfile(task, profile), tes.Complete)
	assert.Equal(t, map[string]string{"cargo": "tea\n", "loud": "TEA\nRICE\n"}, harness.ReadFiles(t, dir))
	return record.ID
}

// parked submits a task whose Pod has nowhere to run, and waits until it says so.
func parked(t *testing.T, in *harness.Installation, profile string) api.TaskID {
	t.Helper()
	id := in.Submit(t, harness.InProfile(in.Script("true"), profile))
	in.Await(t, id, waitsFor("unschedulable"))
	return id
}

func waitsFor(text string) func(api.Status) bool {
	return func(status api.Status) bool { return strings.Contains(status.Waiting, text) }
}

// untilTold is a script that waits for the file that tell writes.
const untilTold = "until [ -e /signals/go ]; do sleep 0.2; done"

// workspaceFiles returns the folder behind the containers' paths, for a task on boundPair.
func workspaceFiles(s *harness.Stowage, id api.TaskID) string {
	return filepath.Join(s.Lab.Volumes, string(id), string(id), "files")
}

func tell(t *testing.T, s *harness.Stowage, id api.TaskID) {
	t.Helper()
	require.NoError(t, os.WriteFile(filepath.Join(workspaceFiles(s, id), "signals", "go"), nil, 0o644))
}

func assertWiped(t *testing.T, s *harness.Stowage, id api.TaskID) {
	t.Helper()
	assert.NoDirExists(t, filepath.Join(s.Lab.Volumes, string(id), string(id)))
}

func workerJob(t *testing.T, s *harness.Stowage, id api.TaskID) *batchv1.Job {
	t.Helper()
	job, err := s.Kube.BatchV1().Jobs(s.Namespace).Get(harness.Context(t), string(id), metav1.GetOptions{})
	require.NoError(t, err)
	return job
}

// setPlan replaces the annotation's copy of a plan. Nil removes it.
func setPlan(t *testing.T, s *harness.Stowage, id api.TaskID, plan *string) {
	t.Helper()
	patch := asJSON(t, map[string]any{"metadata": map[string]any{"annotations": map[string]*string{api.AnnotationPlan: plan}}})
	_, err := s.Kube.BatchV1().Jobs(s.Namespace).Patch(harness.Context(t), string(id), types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	require.NoError(t, err)
}

// pairOf lists what a task on boundPair holds until its release is over.
func pairOf(id api.TaskID) []string {
	return []string{"Job/" + string(id), "PersistentVolumeClaim/" + string(id) + "-workspace", "PersistentVolume/disk-" + string(id)}
}

func terminate(t *testing.T, s *harness.Stowage, id api.TaskID) {
	t.Helper()
	require.NoError(t, s.Temporal.TerminateWorkflow(harness.Context(t), string(id), "", "a test"))
}

// eventually is harness.Eventually for a check that calls helpers which take t.
func eventually(t *testing.T, holds func() bool) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) { assert.True(c, holds()) })
}

func awaitGone(t *testing.T, s *harness.Stowage, id api.TaskID) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) { assert.Empty(c, s.Objects(t, id)) })
}
