package helm_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

const broken = `
Kubernetes:
  WorkerImage: ${STOWAGE_IMAGE}
Profiles:
  unpullable:
    Kubernetes: {WorkerImage: "lab.invalid/missing:1"}
  not-stowage:
    Kubernetes: {WorkerImage: "${IMAGE}"}
  classless:
    Kubernetes:
      Storage:
        WorkspaceVolume: work
        volumes: [{name: reference, persistentVolumeClaim: {claimName: absent}}]
        volumeClaimTemplates:
          - metadata: {name: work}
            spec: {storageClassName: unheard-of, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  static:
    Kubernetes:
      PVTemplate: |
        metadata: {name: "disk-{{.TaskId}}"}
        spec: {hostPath: {path: "${VOLUMES}"}, accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}}
      PVCTemplate: |
        metadata: {name: "work-{{.TaskId}}"}
        spec: {storageClassName: "", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
`

func TestDoctorNamesEachFaultOfABrokenInstallationAndHowToMendIt(t *testing.T) {
	t.Parallel()
	in := harness.Install(t, harness.Options{Document: broken, Stopped: true, ClusterRules: harness.VolumeRules("create", "get")})

	assert.Equal(t, []string{"temporal"}, checks(examine(t, in.Stowage, "--set", "temporal.namespace=unheard-of"), api.VerdictFailed))
	assert.Equal(t, []string{"search attributes", "schedule", "pollers", "pollers"}, checks(examine(t, in.Stowage), api.VerdictFailed))

	in.Start(t)
	// A pool is ready before it has made the Schedule.
	harness.Eventually(t, func(c *assert.CollectT) {
		assert.NoError(c, in.Temporal.ScheduleClient().GetHandle(t.Context(), api.SweepSchedule).Pause(t.Context(), client.SchedulePauseOptions{}))
	})
	// The command runs as an administrator, who has the rights that the pool lacks.
	report := examine(t, in.Stowage)
	assert.Equal(t, []string{"temporal access", "schedule"}, checks(report, api.VerdictWarning), "%+v", report)
	assert.Subset(t, checks(report, api.VerdictOK), []string{"search attributes", "pollers", "permissions", "image", "storage class"})

	var failures []string
	for _, finding := range report.Findings {
		assert.Equal(t, finding.Verdict == api.VerdictOK, finding.Remedy == "", "%+v", finding)
		if finding.Verdict == api.VerdictFailed {
			failures = append(failures, finding.Detail)
		}
	}
	wanted := []string{
		"absent of the volume \"reference\" does not exist",
		in.Lab.Image + " did not start",
		"list, delete persistentvolumes",
		"lab.invalid/missing:1 did not start",
		"unheard-of does not exist",
	}
	require.Len(t, failures, len(wanted))
	for i, text := range wanted {
		assert.Contains(t, failures[i], text)
	}
}
