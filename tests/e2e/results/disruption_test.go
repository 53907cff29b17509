package results

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// livePod returns the Pod of the executor that is at a gate.
func livePod(t *testing.T, in *harness.Installation, id api.TaskID) corev1.Pod {
	t.Helper()
	var live []corev1.Pod
	harness.Eventually(t, func(c *assert.CollectT) {
		live = slices.DeleteFunc(in.Pods(t, id), func(pod corev1.Pod) bool {
			return pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		})
		assert.Len(c, live, 1)
	})
	return live[0]
}

func evict(t *testing.T, in *harness.Installation, id api.TaskID) {
	t.Helper()
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: livePod(t, in, id).Name}}
	require.NoError(t, in.Kube.CoreV1().Pods(in.Namespace).EvictV1(harness.Context(t), eviction))
}

func TestWithKeepWorkspaceOnRetryAnEvictedExecutorRunsAgainAndAFinishedOneDoesNot(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in := install(t, layout, "")
		dir, first, second := in.Dir(t), newGate(t), newGate(t)
		first.open()
		// A command that exits 0 when told to stop has still not finished.
		task := in.Script(first.pass+"; echo one | tee -a /out/steps", "trap 'exit 0' TERM; "+second.pass+" & wait $!; echo two | tee -a /out/steps")
		task.Inputs = []tes.Input{inline("/out/steps", "staged\n")}
		task.Outputs = []tes.Output{{Path: "/out/steps", URL: dir + "/steps"}}
		id := in.Submit(t, harness.WithParameter(task, "keep_workspace_on_retry", "true"))

		second.await(t, in, id, 1)
		evict(t, in, id)
		second.await(t, in, id, 2)
		second.open()

		status := in.Finish(t, id, tes.Complete).Status
		assert.Regexp(t, "executor 1: .*retrying", harness.Log(status))
		assert.Contains(t, harness.Log(status), "evicted")
		assert.Equal(t, []harness.Outcome{{Stdout: "one\n"}, {Stdout: "two\n"}}, harness.Streams(status))
		assert.Equal(t, map[string]string{"steps": "staged\none\ntwo\n"}, harness.ReadFiles(t, dir))
		assert.Equal(t, 1, first.count())
	})
}

func TestEvictionsBeyondMaxRetriesEndTheTask(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in, held := install(t, layout, "", "service.maxRetries", "1"), newGate(t)
		task := in.Script("echo half >/out/result; " + held.pass)
		task.Outputs = []tes.Output{{Path: "/out/result", URL: in.Dir(t) + "/result"}}
		id := in.Submit(t, task)

		for attempt := 1; attempt <= 2; attempt++ {
			held.await(t, in, id, attempt)
			evict(t, in, id)
		}

		status := in.Finish(t, id, tes.SystemError).Status
		assert.Regexp(t, "evicted.*service.maxRetries", status.Reason)
		assert.Empty(t, status.Executors)
		assert.Equal(t, 2, held.count())
	})
}

// addDevice gives the node one unit of a resource that no other test asks for.
func addDevice(t *testing.T, in *harness.Installation) corev1.ResourceName {
	t.Helper()
	name := "lab.invalid/" + in.Namespace
	advertise := func(ctx context.Context, amount string) {
		patch := fmt.Appendf(nil, `{"status": {"capacity": {%[1]q: %[2]s}, "allocatable": {%[1]q: %[2]s}}}`, name, amount)
		_, err := in.Kube.CoreV1().Nodes().Patch(ctx, "lab", types.MergePatchType, patch, metav1.PatchOptions{}, "status")
		require.NoError(t, err)
	}
	t.Cleanup(func() { advertise(context.WithoutCancel(t.Context()), "null") })
	advertise(harness.Context(t), `"1"`)
	return corev1.ResourceName(name)
}

func TestATaskGetsItsGPUAndRunsAgainWhenPreemptedForIt(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in, held := install(t, layout, ""), newGate(t)
		device := addDevice(t, in)
		task := in.Script(held.pass)
		task.Resources = tes.Resources{RAMGb: 0.25, BackendParameters: map[string]string{"gpu_count": "1", "gpu_resource": string(device)}}
		id := in.Submit(t, task)

		held.await(t, in, id, 1)
		spec := livePod(t, in, id).Spec
		assert.True(t, slices.ContainsFunc(slices.Concat(spec.InitContainers, spec.Containers), func(c corev1.Container) bool {
			limits := c.Resources.Limits
			return limits.Name(device, "").Value() == 1 && limits.Memory().String() == "256Mi" && c.Resources.Requests.Memory().String() == "256Mi"
		}), "no container has the task's resources")
		in.Apply(t, fmt.Sprintf(`
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: %[1]s}
value: 1000
---
apiVersion: v1
kind: Pod
metadata: {name: urgent}
spec:
  priorityClassName: %[1]s
  restartPolicy: Never
  containers: [{name: main, image: %[2]q, command: ["true"], resources: {limits: {%[3]s: 1}}}]
`, in.Namespace, in.Lab.Image, device))
		held.await(t, in, id, 2)
		held.open()

		assert.Regexp(t, "executor 0: .*preempted.*retrying", harness.Log(in.Finish(t, id, tes.Complete).Status))
	})
}

func TestAJobDeletedByHandEndsTheTaskWithAReason(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in := install(t, layout, "")
		for _, propagation := range []metav1.DeletionPropagation{metav1.DeletePropagationBackground, metav1.DeletePropagationOrphan} {
			held := newGate(t)
			id := in.Submit(t, in.Script(held.pass))
			held.await(t, in, id, 1)
			job := livePod(t, in, id).OwnerReferences[0].Name

			require.NoError(t, in.Kube.BatchV1().Jobs(in.Namespace).Delete(harness.Context(t), job, metav1.DeleteOptions{PropagationPolicy: &propagation}))

			assert.Regexp(t, "Job "+job+" was deleted", in.Finish(t, id, tes.SystemError).Status.Reason, propagation)
			assert.Equal(t, 1, held.count())
		}
	})
}

func TestAnExecutorThatDiesBeforeItsTurnCostsARetryThatWaitsForTheRunningOne(t *testing.T) {
	t.Parallel()
	in, held := install(t, storageconfig.LayoutPod, ""), newGate(t)
	task := in.Script("echo start >>/work/runs; trap 'sleep 4; echo stop >>/work/runs; exit' TERM; "+held.pass+" & wait $!", "cat /work/runs")
	task.Volumes = []string{"/work"}
	id := in.Submit(t, harness.WithParameter(task, "keep_workspace_on_retry", "true"))

	held.await(t, in, id, 1)
	// Its exit code says nothing: the container may take the command with it.
	harness.Exec(t, in.Command(harness.Context(t), "kubectl", "exec", "--namespace", in.Namespace, livePod(t, in, id).Name, "-c", "executor-1", "--", "kill", "1"))
	held.await(t, in, id, 2)
	held.open()

	status := in.Finish(t, id, tes.Complete).Status
	assert.Contains(t, harness.Log(status), "executor-1 ended before its turn")
	assert.Equal(t, []harness.Outcome{{}, {Stdout: "start\nstop\nstart\n"}}, harness.Streams(status))
}

func TestAPodThatLosesItsSandboxWhileStartingIsReplaced(t *testing.T) {
	t.Parallel()
	in := install(t, storageconfig.LayoutPod, "")
	// The image that cannot be pulled holds the Pod half started.
	id := in.Submit(t, tes.Task{Executors: []tes.Executor{{Image: "lab.invalid/absent:1", Command: []string{"true"}}}})
	in.Await(t, id, func(status api.Status) bool { return strings.Contains(status.Waiting, "cannot be pulled") })

	const kill = `ctr="ctr --namespace=k8s.io"
$ctr tasks kill --signal KILL $($ctr containers list --quiet "labels.\"io.kubernetes.pod.uid\"==$0,labels.\"io.cri-containerd.kind\"==sandbox")`
	outcome := harness.Exec(t, in.Lab.Command(harness.Context(t), "sh", "-ec", kill, string(livePod(t, in, id).UID)))
	require.Zero(t, outcome.ExitCode, outcome.Stderr)

	in.Await(t, id, func(status api.Status) bool {
		return regexp.MustCompile("lost its sandbox.*retrying").MatchString(harness.Log(status))
	})
	in.Cancel(t, id)
}

func TestAnEvictedPodThatStillFinishesUnseenIsNotRunAgain(t *testing.T) {
	t.Parallel()
	// The hook holds back the signal, as a busy kubelet does.
	const slowToStop = `'{spec: {template: {spec: {containers: [{name: main, lifecycle: {preStop: {sleep: {seconds: 8}}}}]}}}}'`
	in, held := install(t, storageconfig.LayoutPod, `
Kubernetes:
  WorkerTemplate: `+slowToStop+`
  Storage:
    WorkspaceVolume: workspace
    volumes: [{name: workspace, persistentVolumeClaim: {claimName: shared}}]
`), newGate(t)
	dir := in.Dir(t)
	in.BindClaim(t, "shared", dir)
	// After this much output, an executor that has finished lingers for kubelet to rotate its log.
	id := in.Submit(t, in.Script(held.pass+"; yes | head -c 12000000"))
	held.await(t, in, id, 1)

	in.Kill(t)
	held.open()
	harness.Eventually(t, func(c *assert.CollectT) { assert.FileExists(c, fmt.Sprintf("%s/%s/results/%[2]s-0.json", dir, id)) })
	evict(t, in, id)
	harness.Eventually(t, func(c *assert.CollectT) { assert.Empty(c, in.Pods(t, id)) })
	in.Start(t)

	in.Finish(t, id, tes.Complete)
	assert.Equal(t, 1, held.count())
}
