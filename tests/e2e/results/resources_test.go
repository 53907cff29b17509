package results

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/policy"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

func TestATaskGetsWhatItAsksForAndNoMore(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout policy.Layout) {
		in := install(t, layout, "")
		run, wait := sideBySide(t)
		defer wait()

		run("a process that runs out of memory fails its executor, whatever the shell says", func(t *testing.T) {
			task := in.Script("dd if=/dev/zero bs=300M count=1 | wc -c")
			task.Resources.RAMGb = 0.06

			status := in.Run(t, task, tes.ExecutorError).Status

			assert.Equal(t, 137, harness.Streams(status)[0].ExitCode)
			assert.Contains(t, status.Reason, "out of memory")
		})

		run("it has a part of a core, shared memory by its size, and no autoscaler evicts it", func(t *testing.T) {
			held := newGate(t)
			task := in.Script(held.pass + "; dd if=/dev/zero of=/dev/shm/block bs=1M count=128")
			task.Resources = tes.Resources{CPUCores: 0.25, RAMGb: 0.5}
			id := in.Submit(t, task)

			live, pod := in.Await(t, id, harness.Running).Live, livePod(t, in, id)
			held.open()

			assert.Subset(t, pod.Annotations, map[string]string{"karpenter.sh/do-not-disrupt": "true", "cluster-autoscaler.kubernetes.io/safe-to-evict": "false"})
			executor := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == live.Name })
			require.NotEqual(t, -1, executor)
			assert.Equal(t, "250m", pod.Spec.Containers[executor].Resources.Requests.Cpu().String())
			in.Finish(t, id, tes.Complete)
		})
	})
}
