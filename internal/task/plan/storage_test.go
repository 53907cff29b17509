package plan_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/task/plan"
)

func TestAnExistingClaimGivesEachTaskAPrivateDirectory(t *testing.T) {
	inEachLayout(t, existingClaim, simpleTask(), func(t *testing.T, built payload.Plan) {
		assert.Empty(t, built.Claims)
		assert.Empty(t, built.PersistentVolumes)
		assert.Zero(t, built.Storage.Holdings())
		job, worker := workerOf(t, built)
		assert.Contains(t, claimsOf(job), "scratch")
		assert.Contains(t, worker.VolumeMounts, corev1.VolumeMount{Name: "workspace", MountPath: "/work/task-a", SubPath: taskID})
		assert.Equal(t, []string{api.Finalizer}, job.Finalizers, "only the plan leads to the directory")
		require.NotNil(t, built.Wipe)
		assert.Equal(t, []string{"stowage-step", "wipe", "/work/task-a"}, built.Wipe.Object.Spec.Template.Spec.Containers[0].Command)
	})
}

func TestLeaveWorkDirPlansNoRemovalOfTheDirectory(t *testing.T) {
	built := build(t, edit(t, existingClaim, "WorkDir: /work", "LeaveWorkDir: true"), simpleTask())
	assert.False(t, built.Storage.RemoveDir)
	assert.Nil(t, built.Wipe)
	assert.Empty(t, built.Jobs[0].Object.Finalizers)
}

func TestAClaimTemplateIsNamedAfterItsTask(t *testing.T) {
	built := build(t, classClaim, simpleTask())
	require.Len(t, built.Claims, 1)
	claim := built.Claims[0]
	assert.Equal(t, metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"}, claim.TypeMeta)
	assert.Equal(t, "batch/task-a-workspace", claim.Namespace+"/"+claim.Name)
	assert.Equal(t, new("fast"), claim.Spec.StorageClassName)
	assert.Equal(t, []payload.Volume{{Name: "workspace", Claim: "task-a-workspace", Owned: true, StorageClass: new("fast")}}, built.Storage.Volumes)
	assert.Empty(t, built.PersistentVolumes)
	assert.Equal(t, []string{api.Finalizer}, built.Jobs[0].Object.Finalizers)
	assert.NotNil(t, built.Wipe, "the StorageClass may retain the files")
}

func TestNoConfigurationGivesAClaimOfTheDefaultClass(t *testing.T) {
	built := build(t, "", simpleTask())
	require.Len(t, built.Claims, 1)
	assert.Equal(t, "task-a-workspace", built.Claims[0].Name)
	assert.Nil(t, built.Claims[0].Spec.StorageClassName)
}

func TestTheNamespaceFallsBackFromJobsNamespaceToNamespaceToTheProcess(t *testing.T) {
	for document, want := range map[string]string{
		"Kubernetes: {Namespace: own, JobsNamespace: batch}": "batch",
		"Kubernetes: {Namespace: own}":                       "own",
		"":                                                   "home",
	} {
		built := build(t, document, simpleTask())
		assert.Equal(t, []string{want, want, want}, []string{built.Storage.Namespace, built.Claims[0].Namespace, built.Jobs[0].Object.Namespace})
	}
}

func TestAPairIsReservedForItsClaimAndGuardedByTheFinalizer(t *testing.T) {
	for _, claimRef := range []string{"", `          claimRef: {name: "{{.TaskId}}-workspace"}`, `          claimRef: {namespace: "{{.Namespace}}"}`} {
		built := build(t, boundPair+claimRef, simpleTask())
		require.Len(t, built.PersistentVolumes, 1)
		volume := built.PersistentVolumes[0]
		assert.Equal(t, "disk-task-a", volume.Name)
		assert.Empty(t, volume.Namespace)
		assert.Equal(t, "/srv/tasks/task-a", volume.Spec.HostPath.Path)
		assert.Equal(t, &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: "batch", Name: "task-a-workspace"}, volume.Spec.ClaimRef)
		assert.Equal(t, "disk-task-a", built.Claims[0].Spec.VolumeName)
		assert.Equal(t, new(""), built.Claims[0].Spec.StorageClassName)
		assert.Equal(t, []string{api.Finalizer}, built.Jobs[0].Object.Finalizers)
		assert.Equal(t, payload.Holdings{Claims: []string{"task-a-workspace"}, PersistentVolumes: []string{"disk-task-a"}}, built.Storage.Holdings())
	}
}

func TestAnOperatorsPVThatAClaimNamesIsNotTheTasks(t *testing.T) {
	built := build(t, classClaim+"          volumeName: operators-disk", simpleTask())
	assert.Empty(t, built.Storage.Holdings().PersistentVolumes)
	assert.NotNil(t, built.Wipe)
}

func TestEveryObjectCarriesTheTasksLabels(t *testing.T) {
	inEachLayout(t, boundPair, simpleTask(), func(t *testing.T, built payload.Plan) {
		objects := plan.Objects(built)
		assert.Len(t, objects, len(built.Jobs)+3)
		for _, object := range objects {
			accessor, err := meta.Accessor(object)
			require.NoError(t, err)
			assert.Subset(t, accessor.GetLabels(), map[string]string{api.LabelTaskID: taskID, api.LabelInstallation: "site"}, accessor.GetName())
		}
	})
}

func withNotes(t *testing.T, notes string) string {
	t.Helper()
	return edit(t, classClaim, "name: workspace\n", "name: workspace\n          annotations: "+notes+"\n")
}

func TestStorageTemplatesHaveSixVariables(t *testing.T) {
	document := withNotes(t, `{all: "{{.TaskId}}|{{.Namespace}}|{{.DiskGb}}|{{.Bucket}}|{{.Region}}|{{.KmsKeyID}}"}`)
	task := simpleTask()
	task.Resources.DiskGb = 3
	assert.Equal(t, "task-a|batch|3|||", build(t, document, task).Claims[0].Annotations["all"])
	document += "GenericS3: [{Bucket: first, Region: north, KmsKeyID: key-1}, {Bucket: second, Region: south}]"
	assert.Equal(t, "task-a|batch|3|first|north|key-1", build(t, document, task).Claims[0].Annotations["all"])
}

func TestAVariableCannotChangeTheShapeOfAStorageObject(t *testing.T) {
	const key = "x\"}\nfinalizers: [stuck] {{.TaskId}}"
	built := build(t, withNotes(t, `{"{{.TaskId}}": "{{.KmsKeyID}}"}`)+fmt.Sprintf("GenericS3: [{KmsKeyID: %q}]", key), simpleTask())
	assert.Equal(t, map[string]string{"{{.TaskId}}": key}, built.Claims[0].Annotations)
	assert.Empty(t, built.Claims[0].Finalizers)
}

func TestAnyDiskSizeGivesAValidQuantity(t *testing.T) {
	for gigabytes, want := range map[float64]string{0: "10Gi", 0.5: "512Mi", 0.1: "103Mi", 1.25: "1280Mi", 1e-12: "1Mi", 40: "40Gi", 1 << 30: "1Ei"} {
		task := simpleTask()
		task.Resources.DiskGb = gigabytes
		assert.Equal(t, want, build(t, classClaim, task).Claims[0].Spec.Resources.Requests.Storage().String(), gigabytes)
	}
}

const libraryMounts = `    volumeMounts:
      - {name: library, mountPath: /mnt/maps, subPath: maps, readOnly: true}
      - {name: library, mountPath: /mnt/mapsets, subPath: sets}
`

func TestExtraMountsReachTheWorkerAndNoExecutor(t *testing.T) {
	inEachLayout(t, existingClaim+libraryMounts, simpleTask(), func(t *testing.T, built payload.Plan) {
		_, worker := workerOf(t, built)
		assert.Subset(t, worker.VolumeMounts, []corev1.VolumeMount{
			{Name: "library", MountPath: "/mnt/maps", SubPath: "maps", ReadOnly: true},
			{Name: "library", MountPath: "/mnt/mapsets", SubPath: "sets"},
		})
		_, executor := stepOf(t, built, payload.StepExecutor)
		for _, mount := range executor.VolumeMounts {
			assert.NotEqual(t, "library", mount.Name)
		}
	})
}

func TestAMountCanNameAClaimTemplate(t *testing.T) {
	built := build(t, classClaim+`      - metadata: {name: cache}
        spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
    volumeMounts: [{name: cache, mountPath: /cache}]`, simpleTask())
	job, worker := workerOf(t, built)
	assert.Equal(t, []string{"task-a-workspace", "task-a-cache"}, claimsOf(job))
	assert.Contains(t, worker.VolumeMounts, corev1.VolumeMount{Name: "cache", MountPath: "/cache"})
}
