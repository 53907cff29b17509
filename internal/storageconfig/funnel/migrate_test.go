package funnel_test

import (
	_ "embed"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/internal/storageconfig/funnel"
	"github.com/stowage-dev/stowage/internal/task/plan"
	"github.com/stowage-dev/stowage/tests/mutate"
)

//go:embed testdata/full-mode.yaml
var fullMode string

// migrate also checks that a second run changes nothing, and plans a task of 7 GiB under the result.
func migrate(t *testing.T, old string) (string, payload.Plan) {
	t.Helper()
	out, notes, err := funnel.Migrate([]byte(old))
	require.NoError(t, err)
	assert.NotEmpty(t, notes)

	again, notes, err := funnel.Migrate(out)
	require.NoError(t, err)
	assert.Equal(t, string(out), string(again))
	assert.Empty(t, notes)

	document, err := storageconfig.Parse(out)
	require.NoError(t, err)
	require.Empty(t, plan.Check(document, "home"))
	planned, err := plan.Build(plan.Request{
		ID: "t1", Document: document, Namespace: "home", WorkerImage: "worker", Installation: "test",
		Task: tes.Task{Resources: tes.Resources{DiskGb: 7}, Executors: []tes.Executor{{Image: "a", Command: []string{"true"}}}},
	})
	require.NoError(t, err)
	return string(out), planned
}

func TestSharedModeBecomesAnExistingClaim(t *testing.T) {
	for old, claim := range map[string]string{
		"Kubernetes: {PVCMode: shared}":                                           "funnel-pvc",
		"\uFEFFkubernetes:\r\n  pvcMode: shared\r\n  SharedPVCName: \"2030\"\r\n": "2030",
	} {
		_, planned := migrate(t, old)
		assert.Equal(t, []payload.Volume{{Name: "workspace", Claim: claim}}, planned.Storage.Volumes)
	}
}

func TestPVCModeBecomesAClaimFromItsClass(t *testing.T) {
	withTemplates := strings.Replace(fullMode, "PVCMode: full", "PVCMode: pvc\n  StorageClassName: quick", 1)
	for _, old := range []string{"Kubernetes: {PVCMode: pvc, StorageClassName: quick}", withTemplates} {
		_, planned := migrate(t, old)
		assert.Empty(t, planned.PersistentVolumes)
		require.Len(t, planned.Claims, 1)
		assert.Equal(t, new("quick"), planned.Claims[0].Spec.StorageClassName)
		assert.Equal(t, "7Gi", planned.Claims[0].Spec.Resources.Requests.Storage().String())
	}
}

func TestFullModeKeepsWhatItsTemplatesMeant(t *testing.T) {
	out, planned := migrate(t, fullMode)
	volume, claim := planned.PersistentVolumes[0], planned.Claims[0]
	assert.Equal(t, "scan-disk-t1", volume.Name)
	assert.Equal(t, "t1", volume.Labels["scan"])
	assert.Equal(t, "scans/t1", volume.Spec.CSI.VolumeHandle)
	assert.Equal(t, []string{"site=north-1"}, volume.Spec.MountOptions)
	assert.Equal(t, "7Gi", volume.Spec.Capacity.Storage().String())
	assert.Equal(t, "t1-workspace", volume.Spec.ClaimRef.Name)
	assert.Equal(t, "imaging/t1-workspace", claim.Namespace+"/"+claim.Name)
	assert.Equal(t, volume.Name, claim.Spec.VolumeName)
	assert.Equal(t, new(""), claim.Spec.StorageClassName)

	for _, kept := range []string{"# The imaging group's", "# agreed with", "# One volume", "# unique", "stowage:1", "{{.Bucket}}"} {
		assert.Contains(t, out, kept)
	}
}

func TestFullModeWithNoTemplatesMountsItsS3Storage(t *testing.T) {
	_, planned := migrate(t, "Kubernetes: {S3FilesFilesystemId: fs-01}")
	assert.Equal(t, &corev1.CSIPersistentVolumeSource{Driver: "efs.csi.aws.com", VolumeHandle: "s3files:fs-01"}, planned.PersistentVolumes[0].Spec.CSI)

	_, planned = migrate(t, "Kubernetes: {PVCMode: full}\nGenericS3: [{Bucket: scans, KmsKeyID: k1}]")
	spec := planned.PersistentVolumes[0].Spec
	assert.Equal(t, map[string]string{"bucketName": "scans"}, spec.CSI.VolumeAttributes)
	assert.Contains(t, spec.MountOptions, "sse-kms-key-id=k1")
}

func TestAPVTemplateAloneGetsAClaimThatFitsIt(t *testing.T) {
	old, _, _ := strings.Cut(fullMode, "  PVCTemplate:")
	_, planned := migrate(t, old)
	assert.Equal(t, planned.PersistentVolumes[0].Spec.Capacity, planned.Claims[0].Spec.Resources.Requests)
}

func TestAJSONDocumentStaysJSON(t *testing.T) {
	out, _ := migrate(t, `{"Kubernetes": {"PVCMode": "shared", /* old */ "JobsNamespace": "batch",}}`)
	assert.True(t, json.Valid([]byte(out)), out)
}

func TestWhatCannotBeConvertedFaithfullyIsRefused(t *testing.T) {
	edited := func(old, replacement string) string { return strings.Replace(fullMode, old, replacement, 1) }
	for old, want := range map[string]string{
		"Kubernetes: {PVCMode: pvc}":                                      "Kubernetes.StorageClassName: is required",
		"Kubernetes: {PVCMode: full}":                                     "needs a source for its PV",
		"Kubernetes: {PVCMode: other}":                                    "must be full, pvc or shared",
		"Kubernetes: {PVCMode: shared, Storage: {WorkspaceVolume: a}}":    "Kubernetes.Storage: is already set",
		"x: &old {PVCMode: shared}\nKubernetes: {<<: *old}":               "YAML anchor",
		edited("scan: {{.TaskId}}", `scan: {{printf "%.4s" .TaskId}}`):    "reshapes a variable",
		edited("gt .DiskGb 0.0", "gt .DiskGb 100.0"):                      "reshapes a variable",
		edited("scan: {{.TaskId}}", "{{.TaskId}}: scan"):                  "variable in a key",
		edited("scan: {{.TaskId}}", "scan: {{.Owner}}"):                   `"Owner"`,
		edited("scan: {{.TaskId}}", "scan: {{range 99999999999}}{{end}}"): "it has a loop",
		edited("name: scan-disk-{{.TaskId}}", "name: one-disk"):           "each task its own PV",
		edited("volumeName: scan-disk", "volumeName: other"):              "make them agree",
	} {
		_, _, err := funnel.Migrate([]byte(old))
		assert.ErrorContains(t, err, want)
	}
}

func FuzzAMigratedDocumentNeedsNoSecondMigration(f *testing.F) {
	for text := range mutate.Corpus(300, fullMode, `{"Kubernetes": {"PVCMode": "pvc", "StorageClassName": "a"}}`) {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if out, _, err := funnel.Migrate(data); err == nil {
			again, _, err := funnel.Migrate(out)
			require.NoError(t, err)
			require.Equal(t, string(out), string(again))
		}
	})
}
