package results

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

func TestATaskGetsWhatItAsksForAndNoMore(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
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

		run("the same goes where only the runtime sees it, and no file is replaced", func(t *testing.T) {
			dir := in.Dir(t)
			harness.WriteFiles(t, dir, map[string]string{"kept": "yesterday\n", "replaced": "yesterday\n"})
			blind := func(script, name string) api.TaskID {
				held := newGate(t)
				task := in.Script(held.pass + "; echo today >/out/r; " + script)
				task.Resources.RAMGb = 0.06
				task.Outputs = []tes.Output{{Path: "/out/r", URL: dir + "/" + name}}
				id := in.Submit(t, task)
				held.await(t, in, id, 1)
				inContainer(t, in, livePod(t, in, id), in.Await(t, id, harness.Running).Live.Name,
					`nsenter --mount --target "$($ctr tasks list | awk -v id="$id" '$1 == id { print $2 }')" /bin/mount -t tmpfs none /sys/fs/cgroup`)
				held.open()
				return id
			}
			starved, fed := blind("dd if=/dev/zero bs=300M count=1 | wc -c", "kept"), blind("true", "replaced")

			assert.Contains(t, in.Kept(t, starved, tes.ExecutorError).Status.Reason, "out of memory")
			in.Release(t, starved)
			in.Finish(t, fed, tes.Complete)
			assert.Equal(t, map[string]string{"kept": "yesterday\n", "replaced": "today\n"}, harness.ReadFiles(t, dir))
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
