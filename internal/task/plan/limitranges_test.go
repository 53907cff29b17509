package plan_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/stowage-dev/stowage/internal/task/plan"
)

func TestAFittedContainerKeepsItsRequestAndBreaksNoRule(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	// some returns a list that holds an amount within bounds, or half of the time an empty one.
	some := func(least, most int64) corev1.ResourceList {
		if random.IntN(2) == 0 {
			return corev1.ResourceList{}
		}
		return corev1.ResourceList{corev1.ResourceCPU: *resource.NewMilliQuantity(least+random.Int64N(most-least+1), resource.DecimalSI)}
	}
	for range 5000 {
		rule := corev1.LimitRangeItem{Type: corev1.LimitTypeContainer, Min: some(1, 100), Default: some(100, 900), Max: some(900, 3000), MaxLimitRequestRatio: some(1000, 9000)}
		if len(rule.Default) == 0 {
			rule.Default = rule.Max // The API server does this.
		}
		asked := corev1.ResourceRequirements{Requests: some(0, 4000)}
		if len(asked.Requests) > 0 {
			asked.Limits = some(max(1, asked.Requests.Cpu().MilliValue()), 5000)
		}
		rules, pod := plan.ResourceRules{Ranges: []corev1.LimitRangeItem{rule}}, corev1.PodSpec{Containers: []corev1.Container{{Resources: *asked.DeepCopy()}}}

		err := rules.FitPod(&pod)

		most, wanted := rule.Max.Cpu().MilliValue(), asked.Requests.Cpu().MilliValue()
		require.Equal(t, most > 0 && wanted > most, err != nil, "%v %v: %v", rule, asked, err)
		if err != nil {
			continue
		}
		got := pod.Containers[0].Resources.DeepCopy()
		request, limit := got.Requests.Cpu().MilliValue(), got.Limits.Cpu().MilliValue()
		require.GreaterOrEqual(t, request, max(wanted, rule.Min.Cpu().MilliValue()))
		if ratio := rule.MaxLimitRequestRatio.Cpu().MilliValue(); ratio > 0 || len(rule.Default) > 0 {
			require.True(t, request <= limit && limit > 0 && (most == 0 || limit <= most) && (ratio == 0 || limit*1000 <= request*ratio), "%v %v: %v", rule, asked, got)
		}
		require.NoError(t, rules.FitPod(&pod))
		require.Equal(t, got.String(), pod.Containers[0].Resources.String(), "a second fit changes nothing")
	}
}

func TestWithNoRulesAPodStaysAsPlanned(t *testing.T) {
	planned := build(t, "", simpleTask()).Jobs[0].Object.Spec.Template.Spec
	fitted := planned.DeepCopy()
	require.NoError(t, plan.ResourceRules{Counted: []corev1.ResourceName{corev1.ResourcePods}}.FitPod(fitted))
	assert.Equal(t, &planned, fitted)
}

func TestARestrictedPodTakesOverOnlyTheTasksOwnVolumes(t *testing.T) {
	const existing = "Kubernetes: {Storage: {WorkspaceVolume: shared, volumes: [{name: shared, persistentVolumeClaim: {claimName: shared}}]}}"
	for document, own := range map[string]bool{"": true, existing: false} {
		template := build(t, document, simpleTask()).Jobs[0].Object.Spec.Template
		plan.Restrict(&template)
		assert.Equal(t, own, template.Spec.SecurityContext.FSGroup != nil, document)
	}
}

func TestADefaultLimitThrottlesNoExecutorBelowTheTasksRequest(t *testing.T) {
	task := simpleTask()
	task.Executors, task.Resources.CPUCores = slices.Repeat(task.Executors[:1], 2), 8
	job := &build(t, "Kubernetes: {Layout: Pod}", task).Jobs[0].Object
	small := corev1.LimitRangeItem{Type: corev1.LimitTypeContainer, Default: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("200m")}}

	require.NoError(t, plan.ResourceRules{Ranges: []corev1.LimitRangeItem{small}}.FitPod(&job.Spec.Template.Spec))

	for name, want := range map[string]string{"worker": "200m", "executor-0": "8", "executor-1": "8"} {
		assert.Equal(t, want, new(containerNamed(t, job, name).Resources.Limits[corev1.ResourceCPU]).String(), name)
	}
}
