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

const withCache = "\nCache: {Claim: cache, MaxSize: 1Gi}\n"

func TestOnlyAWorkerThatMovesRemoteFilesMountsTheCache(t *testing.T) {
	task := writing("/out/a")
	task.Inputs = []tes.Input{{Path: "/in/a", URL: "s3://bucket/in"}}
	inEachLayout(t, classClaim+withS3+withCache, task, func(t *testing.T, built payload.Plan) {
		t.Helper()
		for _, job := range built.Jobs {
			for _, container := range containersOf(&job.Object) {
				transfers := slices.ContainsFunc(job.Steps, func(s payload.Step) bool { return s.Container == container.Name && s.Kind != payload.StepExecutor })
				assert.Equal(t, transfers, slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == plan.CacheVolume }), container.Name)
			}
		}
		worker := &built.Jobs[0].Object
		for _, job := range []payload.Job{plan.RecoverJob(worker, 1), *plan.TidyJob(worker, nil), *built.Wipe} {
			assert.Empty(t, plan.CacheClaim(&job.Object.Spec.Template.Spec), job.Object.Name)
		}
	})
	assert.Empty(t, plan.CacheClaim(&build(t, classClaim+withCache, simpleTask()).Jobs[0].Object.Spec.Template.Spec))
}

func TestNoProfileCanGiveTasksTheClaimOfACache(t *testing.T) {
	_, err := plan.Build(request(t, `
Profiles: {other: {Cache: {Claim: cache, MaxSize: 1Gi}}}
Kubernetes:
  Storage:
    WorkspaceVolume: shared
    volumes: [{name: shared, persistentVolumeClaim: {claimName: cache}}]`, simpleTask()))

	assertFault(t, err, "Cache.Claim", "needs one of its own")
}

func TestACacheLeavesARestrictedPodItsGroup(t *testing.T) {
	template := &build(t, classClaim+withS3+withCache, writing("/out/a")).Jobs[0].Object.Spec.Template
	plan.Restrict(template)

	assert.NotEmpty(t, plan.CacheClaim(&template.Spec))
	assert.NotNil(t, template.Spec.SecurityContext.FSGroup)
}
