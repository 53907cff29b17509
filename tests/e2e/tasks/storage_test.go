package tasks_test

import (
	"net/http"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// inBothLayouts runs a check under the base policy and under the profile "jobs".
func inBothLayouts(t *testing.T, check func(t *testing.T, profile string)) {
	t.Helper()
	for layout, profile := range map[string]string{"Pod": "", "Jobs": "jobs"} {
		t.Run(layout, func(t *testing.T) { check(t, profile) })
	}
}

var jobsProfile = profiles(map[string]string{"jobs": inJobs})

func assertNoPVCall(t *testing.T, in *harness.Installation, tap *wiretap) {
	t.Helper()
	report, err := in.Client.Sweep(harness.Context(t), false)
	require.NoError(t, err)
	assert.Empty(t, report.Warnings)
	assert.NotEmpty(t, tap.seen("GET", "persistentvolumeclaims"))
	assert.Empty(t, tap.seen("", "persistentvolumes"))
	assert.Empty(t, tap.seen("", "selfsubjectaccessreviews"))
}

func TestFilesPassThroughAClaimOfAStorageClassWithNoPVCall(t *testing.T) {
	t.Parallel()
	for name, storage := range map[string]string{"from a template": classClaim, "with no configuration": ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var tap wiretap
			in := harness.Install(t, harness.Options{Document: base + storage + jobsProfile, Intercept: tap.intercept})
			inBothLayouts(t, func(t *testing.T, profile string) { exchange(t, in, profile) })
			assertNoPVCall(t, in, &tap)
		})
	}
}

func TestFilesPassThroughAnExistingClaimThatIsLeftAsItWas(t *testing.T) {
	t.Parallel()
	var tap wiretap
	in := harness.Install(t, harness.Options{Document: base + existingClaim + jobsProfile + "  keep: {Worker: {LeaveWorkDir: true}}", Intercept: tap.intercept})
	dir := operatorsClaim(t, in, "scratch")
	theirs := map[string]string{"notes": "mine", "other-task/file": "also mine"}
	harness.WriteFiles(t, dir, theirs)

	inBothLayouts(t, func(t *testing.T, profile string) {
		exchange(t, in, profile)
		assert.Equal(t, theirs, harness.ReadFiles(t, dir))
		entries, err := os.ReadDir(dir)
		require.NoError(t, err)
		assert.Len(t, entries, len(theirs))
	})
	kept := exchange(t, in, "keep")
	assert.Equal(t, "tea\nrice\n", harness.ReadFiles(t, dir)[string(kept)+"/files/between/all"])

	assertNoPVCall(t, in, &tap)
	for _, method := range []string{"POST", "PUT", "PATCH", "DELETE"} {
		assert.Empty(t, tap.seen(method, "persistentvolumeclaims"))
	}
	claim, err := in.Kube.CoreV1().PersistentVolumeClaims(in.Namespace).Get(harness.Context(t), "scratch", metav1.GetOptions{})
	require.NoError(t, err)
	assert.Nil(t, claim.DeletionTimestamp)
}

func TestFilesPassThroughAPairOfPVAndClaimThatAreReleasedWithNoSearch(t *testing.T) {
	t.Parallel()
	var tap wiretap
	tap.divert(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		assert.NotContains(t, r.URL.Query().Get("labelSelector"), api.LabelTaskID+"=", r.URL.Path)
		next.ServeHTTP(w, r)
	})
	in := harness.Install(t, harness.Options{
		Document: base + boundPair + jobsProfile, ClusterRules: harness.VolumeRules("create", "get", "delete"), Intercept: tap.intercept,
	})
	inBothLayouts(t, func(t *testing.T, profile string) { assertWiped(t, in.Stowage, exchange(t, in, profile)) })
}

func TestAnExistingClaimThatCannotServeIsRefusedBeforeAnythingIsCreated(t *testing.T) {
	t.Parallel()
	var tap wiretap
	in := harness.Install(t, harness.Options{Document: base + existingClaim, Intercept: tap.intercept})
	refusal := func() string { return in.Run(t, in.Script("true"), tes.SystemError).Status.Reason }
	assert.Contains(t, refusal(), in.Namespace+`/scratch of the volume "workspace" does not exist`)

	in.Apply(t, `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: scratch},
  spec: {accessModes: [ReadWriteOncePod], resources: {requests: {storage: 1Gi}}}}`)
	assert.Contains(t, refusal(), "ReadWriteOncePod")
	assert.Empty(t, tap.creations())
}

func TestEverythingThatATaskMakesNamesItsOwner(t *testing.T) {
	t.Parallel()
	in := harness.Install(t, harness.Options{Document: base + nowhere + boundPair, ClusterRules: volumeRights})
	id, ctx := parked(t, in, ""), harness.Context(t)
	worker := workerJob(t, in.Stowage, id)
	claim, err := in.Kube.CoreV1().PersistentVolumeClaims(in.Namespace).Get(ctx, string(id)+"-workspace", metav1.GetOptions{})
	require.NoError(t, err)
	volume, err := in.Kube.CoreV1().PersistentVolumes().Get(ctx, "disk-"+string(id), metav1.GetOptions{})
	require.NoError(t, err)

	labels := map[string]string{api.LabelTaskID: string(id), api.LabelInstallation: in.ID, api.LabelWorkerUID: string(worker.UID)}
	assert.Subset(t, claim.Labels, labels)
	assert.Subset(t, volume.Labels, labels)
	assert.Equal(t, []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: worker.Name, UID: worker.UID}}, claim.OwnerReferences)
	assert.Equal(t, claim.Name, volume.Spec.ClaimRef.Name)
	assert.Equal(t, []string{api.Finalizer}, worker.Finalizers)
	in.Cancel(t, id)
}

func TestInputsAndOutputsPassThroughExtraMountsThatNoExecutorSees(t *testing.T) {
	t.Parallel()
	in := harness.Install(t, harness.Options{Document: `
LocalStorage: {AllowedDirs: [/mnt/maps, /mnt/results]}
Kubernetes:
  WorkerImage: ${STOWAGE_IMAGE}
` + classClaim + `    volumes: [{name: library, persistentVolumeClaim: {claimName: library}}]
    volumeMounts:
      - {name: library, mountPath: /mnt/maps, subPath: maps, readOnly: true}
      - {name: library, mountPath: /mnt/results, subPath: results}
` + jobsProfile})
	dir := operatorsClaim(t, in, "library")
	harness.WriteFiles(t, dir, map[string]string{"maps/coast": "cliffs"})
	inBothLayouts(t, func(t *testing.T, profile string) {
		task := in.Script("test ! -e /mnt/maps; cp /in/coast /out/copy")
		task.Inputs = []tes.Input{{Path: "/in/coast", URL: "file:///mnt/maps/coast"}}
		task.Outputs = []tes.Output{{Path: "/out/copy", URL: "file:///mnt/results/copy-" + profile}}
		in.Run(t, harness.InProfile(task, profile), tes.Complete)
	})
	assert.Equal(t, map[string]string{"maps/coast": "cliffs", "results/copy-": "cliffs", "results/copy-jobs": "cliffs"}, harness.ReadFiles(t, dir))
}
