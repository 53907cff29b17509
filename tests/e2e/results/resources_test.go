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

const placed = `
Profiles:
  placed:
    Kubernetes:
      ImagePullSecrets: [registry]
      Zones: {near: {kubernetes.io/os: linux}, far: {topology.kubernetes.io/zone: far}}
      NotPreemptible: {NodeSelector: {example.org/capacity: on-demand}}
`

func TestATaskGetsWhatItAsksForAndNoMore(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in := install(t, layout, placed)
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

		run("it starts again with more memory, and only the last attempt's files are stored", func(t *testing.T) {
			dir := in.Dir(t)
			task := in.Script("echo one | tee -a /out/r", "mktemp /out/half.XXXXXX >/tmp/name; dd if=/dev/zero of=/dev/null bs=150M count=1; rm $(cat /tmp/name); echo two >>/out/r")
			task.Resources.RAMGb = 0.0625
			task.Outputs = []tes.Output{{Path: "/out", URL: dir, Type: tes.Directory}}

			record := in.Run(t, harness.WithParameter(task, "max_ram_gb", "0.2"), tes.Complete)

			assert.Equal(t, map[string]string{"r": "one\ntwo\n"}, harness.ReadFiles(t, dir))
			assert.Regexp(t, "(?s)executor 1 ran out of memory.*has 128Mi of memory.*executor 1 ran out of memory.*has 205Mi of memory", harness.Log(record.Status))
			require.Len(t, record.TES().Logs, 1)
			assert.Len(t, record.TES().Logs[0].Logs, 2)
		})

		run("it fails once the most memory that it allows is not enough", func(t *testing.T) {
			dir := in.Dir(t)
			task := in.Script("echo half >/out/r; dd if=/dev/zero bs=300M count=1 | wc -c")
			task.Resources.RAMGb = 0.0625
			task.Outputs = []tes.Output{{Path: "/out/r", URL: dir + "/r"}}

			status := in.Run(t, harness.WithParameter(task, "max_ram_gb", "0.1"), tes.ExecutorError).Status

			assert.Contains(t, status.Reason, "raise backend_parameters.max_ram_gb")
			assert.Equal(t, map[string]string{"r": "half\n"}, harness.ReadFiles(t, dir))
		})

		run("a timeout fails a command that then exits with zero, and keeps its logs", func(t *testing.T) {
			task := in.Script("trap 'exit 0' TERM; echo begun; sleep 3600 & wait", "echo never")

			status := in.Run(t, harness.WithParameter(task, "timeout", "3s"), tes.ExecutorError).Status

			assert.Equal(t, []harness.Outcome{{Stdout: "begun\n", ExitCode: 124}}, harness.Streams(status))
			assert.Contains(t, status.Reason, "its timeout of 3s")
		})

		run("it runs only in its zones, and on the nodes for its kind", func(t *testing.T) {
			task := harness.InProfile(in.Script("true"), "placed")
			task.Resources.Zones, task.Resources.Preemptible = []string{"far"}, true
			far := in.Submit(t, task)
			task.Resources.Zones = []string{"far", "near"}
			near := in.Submit(t, task)
			task.Resources.Preemptible = false
			steady := in.Submit(t, task)

			in.Finish(t, near, tes.Complete)
			for _, id := range []api.TaskID{far, steady} {
				in.Await(t, id, harness.Says("didn't match Pod's node affinity/selector"))
				assert.Equal(t, []corev1.LocalObjectReference{{Name: "registry"}}, in.Pods(t, id)[0].Spec.ImagePullSecrets)
				in.Cancel(t, id)
			}
		})

		run("an input cannot name Temporal, or another private address", func(t *testing.T) {
			for url, setting := range map[string]string{"http://" + in.Lab.PodTemporalAddress: "service.deniedNetworks", "http://localhost:1": "service.allowedNetworks"} {
				task := in.Script("true")
				task.Inputs = []tes.Input{{Path: "/in/page", URL: url + "/"}}
				assert.Contains(t, in.Run(t, task, tes.SystemError).Status.Reason, setting)
			}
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

func TestUsageIsRecorded(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in := install(t, layout, "")
		in.CheckUsage(t, "", in.Dir(t)+"/r")
	})
}
