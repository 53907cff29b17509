package plan_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/task/plan"
)

const bounded = `
Kubernetes:
  Resources:
    Defaults: {Cpus: 500m, RamGb: 1, DiskGb: 2}
    Limits: {Cpus: 8, RamGb: 16, DiskGb: 100}
`

func asking(resources tes.Resources) tes.Task {
	task := simpleTask()
	task.Resources = resources
	return task
}

func printed(list corev1.ResourceList) map[string]string {
	text := map[string]string{}
	for name, quantity := range list {
		text[string(name)] = quantity.String()
	}
	return text
}

func TestAnExecutorGetsWhatItAsksForOrTheDefaults(t *testing.T) {
	type amounts = map[string]string
	for name, row := range map[string]struct {
		document         string
		asked            tes.Resources
		requests, limits amounts
		disk             string
	}{
		"nothing set":  {"", tes.Resources{}, amounts{}, amounts{}, "10Gi"},
		"the defaults": {bounded, tes.Resources{}, amounts{"cpu": "500m", "memory": "1Gi"}, amounts{"cpu": "8", "memory": "1Gi"}, "2Gi"},
		"the limits exactly": {bounded, tes.Resources{CPUCores: 8, RAMGb: 16, DiskGb: 100},
			amounts{"cpu": "8", "memory": "16Gi"}, amounts{"cpu": "8", "memory": "16Gi"}, "100Gi"},
		"limits alone reserve nothing": {"Kubernetes: {Resources: {Limits: {Cpus: 8, RamGb: 16, DiskGb: 4}}}", tes.Resources{},
			amounts{"cpu": "0", "memory": "0"}, amounts{"cpu": "8", "memory": "16Gi"}, "4Gi"},
		"GPUs": {"", tes.Resources{RAMGb: 0.3, BackendParameters: amounts{"GPU_count": "2"}},
			amounts{"memory": "308Mi", "nvidia.com/gpu": "2"}, amounts{"memory": "308Mi", "nvidia.com/gpu": "2"}, "10Gi"},
	} {
		t.Run(name, func(t *testing.T) {
			built := build(t, row.document, asking(row.asked))
			_, executor := stepOf(t, built, payload.StepExecutor)
			assert.Equal(t, row.requests, printed(executor.Resources.Requests))
			assert.Equal(t, row.limits, printed(executor.Resources.Limits))
			assert.Equal(t, row.disk, built.Claims[0].Spec.Resources.Requests.Storage().String())
		})
	}
}

func TestAskingForMoreThanTheLimitsIsRefused(t *testing.T) {
	_, err := plan.Build(request(t, bounded, asking(tes.Resources{CPUCores: 9, RAMGb: 16.5, DiskGb: 101})))
	assertFault(t, err, "resources.cpu_cores", "Limits.Cpus allows 8")
	assertFault(t, err, "resources.ram_gb", "Limits.RamGb allows 16Gi")
	assertFault(t, err, "resources.disk_gb", "Limits.DiskGb allows 100Gi")
}

func TestARequestAboveTheTemplatesLimitIsRefusedBeforeAnythingRuns(t *testing.T) {
	document := "Kubernetes:\n" + block("ExecutorTemplate", "spec: {template: {spec: {containers: [{name: main, resources: {limits: {cpu: 2}}}]}}}")
	build(t, document, asking(tes.Resources{CPUCores: 2}))
	_, err := plan.Build(request(t, document, asking(tes.Resources{CPUCores: 3})))
	assertFault(t, err, "Kubernetes.ExecutorTemplate", "limits cpu to 2")
}

func TestEveryPodIsPlacedAsConfiguredAndHoldsNoToken(t *testing.T) {
	task := simpleTask()
	task.Outputs = []tes.Output{{Path: "/out/a", URL: "file:///data/a"}}
	inEachLayout(t, existingClaim+`  NodeSelector: {pool: batch}
  Tolerations: [{key: spot, operator: Exists, effect: NoSchedule}]
LocalStorage: {AllowedDirs: [/data]}`, task, func(t *testing.T, built payload.Plan) {
		for _, job := range append(built.Jobs, *built.Wipe) {
			pod := job.Object.Spec.Template.Spec
			assert.Equal(t, map[string]string{"pool": "batch"}, pod.NodeSelector, job.Object.Name)
			assert.Equal(t, []corev1.Toleration{{Key: "spot", Operator: "Exists", Effect: "NoSchedule"}}, pod.Tolerations, job.Object.Name)
			assert.Equal(t, new(false), pod.AutomountServiceAccountToken, job.Object.Name)
			assert.Equal(t, corev1.RestartPolicyNever, pod.RestartPolicy, job.Object.Name)
		}
	})
}

func TestTheTailsOfAllExecutorsShareOneBudget(t *testing.T) {
	task := simpleTask()
	task.Executors = slices.Repeat(task.Executors, 64)
	assert.Equal(t, 256<<10, 2*64*build(t, classClaim, task).TailBytes)
}
