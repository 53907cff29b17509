package plan_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/internal/task/plan"
)

const (
	onDataset = `
Kubernetes:
  Storage:
    WorkspaceVolume: work
    Datasets: [{Name: work, StorageClass: zfs}]
    AllowedSnapshots: ["genome-*"]
`
	keepFailures = "  Retention: {Policy: KeepOnFailure}\n"
)

func withClone(url, path string) tes.Task {
	task := simpleTask()
	task.Inputs = []tes.Input{{URL: url, Path: path}}
	return task
}

func TestADatasetHasDiskGbAsItsSizeAndNeedsNoWipe(t *testing.T) {
	task := simpleTask()
	task.Resources.DiskGb = 1.5
	built := build(t, onDataset, task)

	require.Len(t, built.Datasets, 1)
	assert.Equal(t, "1536Mi", built.Datasets[0].Request.Spec.Size.String())
	name := []string{"task-a-work"}
	assert.Equal(t, payload.Holdings{Claims: name, PersistentVolumes: name, Datasets: name}, built.Storage.Holdings())
	assert.Contains(t, built.Jobs[0].Object.Finalizers, api.Finalizer)
	assert.Nil(t, built.Wipe)
}

func TestOnlyExecutorsMountAClone(t *testing.T) {
	inEachLayout(t, onDataset, withClone("snapshot://genome-v2", "/ref"), func(t *testing.T, built payload.Plan) {
		assert.Equal(t, "genome-v2", built.Datasets[0].Request.Spec.Source.Snapshot, "a clone comes first, since it decides the domain")
		assert.Equal(t, &built.Datasets[1].Request.Spec.Size, built.Datasets[0].Request.Spec.WriteLimit, "both are disk_gb")
		for _, job := range built.Jobs {
			for _, container := range job.Object.Spec.Template.Spec.Containers {
				mounted := slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == "snapshot-0" })
				assert.Equal(t, container.Name != "worker", mounted, container.Name)
			}
		}
	})
}

func TestACloneIsRefusedWhereItIsNotAllowedOrWouldBeHidden(t *testing.T) {
	hidden := withClone("snapshot://genome-v2", "/data/ref")
	hidden.Volumes = []string{"/data"}
	for _, row := range []struct {
		task tes.Task
		path fault.Path
		says string
	}{
		{withClone("snapshot://payroll", "/ref"), "inputs[0].url", "AllowedSnapshots"},
		{withClone("snapshot://genome-v2/chr1", "/ref"), "inputs[0].url", "whole snapshot"},
		{withClone("snapshot://genome-v2", "/proc/ref"), "inputs[0].path", "reserved"},
		{hidden, "volumes[0]", "would hide the snapshot"},
	} {
		_, err := plan.Build(request(t, onDataset, row.task))
		assertFault(t, err, row.path, row.says)
	}
}

func TestARetainedDatasetIsCheckpointedAndSoGetsAJobForEachExecutor(t *testing.T) {
	r := request(t, onDataset+keepFailures, simpleTask())
	r.Document.Kubernetes.Layout = ""
	built := mustBuild(t, r)
	assert.True(t, built.Checkpoints)
	assert.Len(t, built.Jobs, 2)
	assert.Equal(t, payload.Retention{Policy: payload.RetentionKeepOnFailure, Expiry: 72 * time.Hour}, built.Storage.Retention)

	r.Document.Kubernetes.Layout = storageconfig.LayoutPod
	_, err := plan.Build(r)
	assertFault(t, err, "Kubernetes.Layout", "snapshotted between executors")
}

func TestARerunClonesTheCheckpointAndKeepsItsDirectory(t *testing.T) {
	r := request(t, onDataset+keepFailures, simpleTask())
	r.Resume = &api.Checkpoint{Dir: "first", Snapshots: map[string]string{"work": "first-work-0"}}
	built := mustBuild(t, r)
	assert.Equal(t, "first-work-0", built.Datasets[0].Request.Spec.Source.Snapshot)
	assert.Equal(t, "first", built.Jobs[0].Object.Spec.Template.Spec.Containers[0].VolumeMounts[0].SubPath)

	r.Document = request(t, classClaim, simpleTask()).Document
	_, err := plan.Build(r)
	assertFault(t, err, "Kubernetes.Storage.WorkspaceVolume", "must be a dataset")
}

func TestATaskMayCloneSixteenSnapshots(t *testing.T) {
	task := simpleTask()
	for i := range 17 {
		task.Inputs = append(task.Inputs, tes.Input{URL: "snapshot://genome-v2", Path: fmt.Sprint("/ref/", i)})
	}
	_, err := plan.Build(request(t, onDataset, task))
	assertFault(t, err, "inputs[16].path", "the limit is 16")

	task.Inputs = task.Inputs[:16]
	assert.Len(t, build(t, onDataset, task).Datasets, 1+16)
}

func TestNoURLReachesTheTasksDirectoriesOnASharedClaim(t *testing.T) {
	document := existingClaim + `    volumeMounts: [{name: workspace, mountPath: /data}]
LocalStorage: {AllowedDirs: [/data]}
`
	for _, url := range []string{"/data", "/data/t0123456789abcdefghj/files/in"} {
		_, err := plan.Build(request(t, document, withClone(url, "/in")))
		assertFault(t, err, "inputs[0].url", "task's directory")
	}
	build(t, document, withClone("/data/samples/a", "/in"))
}
