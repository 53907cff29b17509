package results

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

func TestATaskOfNearlyTheLargestSizeRuns(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in, noise := install(t, layout, ""), make([]byte, 766<<10)
		_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // It cannot fail.
		content := base64.StdEncoding.EncodeToString(noise)
		task := in.Script("sha256sum </in/noise")
		task.Inputs = []tes.Input{inline("/in/noise", content)}

		sum := fmt.Sprintf("%x  -\n", sha256.Sum256([]byte(content)))
		assert.Equal(t, []harness.Outcome{{Stdout: sum}}, harness.Streams(in.Run(t, task, tes.Complete).Status))
	})
}

// Kubelet hears of their ends in any order, and none may pass for a lost container.
func TestTheMostExecutorsCanEachFailAtOnceInOnePod(t *testing.T) {
	t.Parallel()
	in := install(t, storageconfig.LayoutPod, "", "service.maxRetries", "0")
	var task tes.Task
	var want []harness.Outcome
	for i := 1; i <= 64; i++ {
		executor := in.Shell(fmt.Sprint("exit ", i))
		executor.IgnoreError = true
		task.Executors, want = append(task.Executors, executor), append(want, harness.Outcome{ExitCode: i})
	}
	assert.Equal(t, want, harness.Streams(in.Run(t, task, tes.Complete).Status))
}

func TestATaskRunsAndIsWipedUnderAQuotaOnLimits(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in := install(t, layout, `
Kubernetes:
  Resources: {Limits: {Cpus: 1, RamGb: 1}}
  Storage:
    WorkspaceVolume: scratch
    volumes: [{name: scratch, persistentVolumeClaim: {claimName: scratch}}]
  WorkerTemplate: |
    spec: {template: {spec: {containers: [{name: main, resources: {requests: {cpu: 10m}, limits: {cpu: 1, memory: 256Mi}}}]}}}
`)
		dir := in.Dir(t)
		in.BindClaim(t, "scratch", dir)
		in.Quota(t, "limits", "limits.cpu: 8, limits.memory: 8Gi")

		in.Run(t, in.Script("exit 3"), tes.ExecutorError)
		assert.Empty(t, harness.ReadFiles(t, dir))
	})
}
