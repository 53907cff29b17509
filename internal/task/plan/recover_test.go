package plan_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/task/plan"
	"github.com/stowage-dev/stowage/tests/mutate"
)

// withCopies returns the worker Job with other copies of its plan. An empty one is absent.
func withCopies(built payload.Plan, annotation, variable string) *batchv1.Job {
	job := built.Jobs[0].Object.DeepCopy()
	job.Annotations[api.AnnotationPlan] = annotation
	if annotation == "" {
		delete(job.Annotations, api.AnnotationPlan)
	}
	for _, container := range containersOf(job) {
		if i := slices.IndexFunc(container.Env, func(e corev1.EnvVar) bool { return e.Name == api.EnvPlan }); i >= 0 {
			container.Env[i].Value = variable
		}
	}
	return job
}

func storedPlan(built payload.Plan) string {
	return built.Jobs[0].Object.Annotations[api.AnnotationPlan]
}

func TestCleanupIsRecoveredFromEitherCopy(t *testing.T) {
	inEachLayout(t, boundPair, simpleTask(), func(t *testing.T, built payload.Plan) {
		good := storedPlan(built)
		_, worker := workerOf(t, built)
		assert.Equal(t, good, envOf(worker)(api.EnvPlan))
		for _, copies := range [][2]string{{good, good}, {good, ""}, {"", good}, {" " + good + "\n", good}} {
			recovered, err := plan.Recover(withCopies(built, copies[0], copies[1]))
			require.NoError(t, err)
			assert.Equal(t, built.Cleanup, recovered)
		}
	})
}

func TestAPlanInDoubtIsNotRecovered(t *testing.T) {
	built := build(t, boundPair, simpleTask())
	good := storedPlan(built)
	for says, copies := range map[string][2]string{
		"no storage plan":          {"", ""},
		"conflict":                 {edit(t, good, "disk-task-a", "task-a-disk"), good},
		"annotation":               {"{", good},
		"variable":                 {good, "[]"},
		"has version 2":            {"", edit(t, good, `"version":1`, `"version":2`)},
		"task task-b":              {"", edit(t, good, `"taskId":"task-a"`, `"taskId":"task-b"`)},
		"namespace other":          {"", edit(t, good, `"batch"`, `"other"`)},
		"installation rival":       {edit(t, good, `"site"`, `"rival"`), ""},
		"lacks a workspace":        {edit(t, good, `"workspace":"workspace"`, `"workspace":"gone"`), ""},
		"not named after the task": {edit(t, good, "disk-task-a", "precious"), ""},
	} {
		recovered, err := plan.Recover(withCopies(built, copies[0], copies[1]))
		assert.ErrorContains(t, err, says)
		assert.Zero(t, recovered)
	}
}

func TestRoutesThatASubmissionWouldRefuseDoNotStrandACleanup(t *testing.T) {
	built := build(t, boundPair, simpleTask())
	built.Storage.Routes = []payload.Route{{Bucket: "a", MountPath: "/mnt", Write: true}, {Bucket: "b", MountPath: "/mnt", Write: true}}
	stored, err := json.Marshal(built.Storage)
	require.NoError(t, err)
	recovered, err := plan.Recover(withCopies(built, string(stored), string(stored)))
	require.NoError(t, err)
	assert.Equal(t, built.Storage.Holdings(), recovered.Storage.Holdings())
}

func TestARetryOfTheWorkerAnchorsNothing(t *testing.T) {
	worker := build(t, boundPair, simpleTask()).Jobs[0].Object
	retry := plan.Attempt(worker, 2)
	assert.Equal(t, "task-a-r2", retry.Name)
	assert.Empty(t, retry.Finalizers)
	assert.Nil(t, retry.Spec.Suspend)
	assert.Equal(t, []string{api.Finalizer}, worker.Finalizers)
	_, err := plan.Recover(retry)
	assert.Error(t, err)
}

func FuzzRecoverClaimsOnlyWhatIsNamedAfterTheTask(f *testing.F) {
	built := build(f, boundPair, simpleTask())
	good := storedPlan(built)
	for seed := range mutate.Corpus(500, good, "", "null", "{}", edit(f, good, "disk-task-a", "disk")) {
		f.Add(seed, "")
		f.Add(good, seed)
	}
	f.Fuzz(func(t *testing.T, annotation, variable string) {
		recovered, err := plan.Recover(withCopies(built, annotation, variable))
		if err != nil {
			return
		}
		assert.Equal(t, "batch/task-a", recovered.Storage.Namespace+"/"+string(recovered.Storage.TaskID))
		held := recovered.Storage.Holdings()
		for _, name := range slices.Concat(held.Claims, held.PersistentVolumes) {
			assert.Contains(t, name, taskID)
		}
		if recovered.Wipe != nil {
			command := recovered.Wipe.Object.Spec.Template.Spec.Containers[0].Command
			assert.True(t, strings.HasSuffix(command[len(command)-1], "/"+taskID), command)
		}
	})
}
