package plan_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/task/plan"
)

func profile(name, document string) string {
	return "Profiles:\n  " + name + ":" + strings.ReplaceAll(document, "\n", "\n    ")
}

func under(name string) tes.Task {
	return asking(tes.Resources{BackendParameters: map[string]string{"storage_profile": name}})
}

func TestAProfileChangesOnlyTheTasksThatSelectIt(t *testing.T) {
	document := classClaim + "  NodeSelector: {pool: batch}\n" + profile("local", boundPair)
	assert.Empty(t, build(t, document, simpleTask()).PersistentVolumes)

	built := build(t, document, under("local"))
	assert.Equal(t, payload.Holdings{Claims: []string{"task-a-workspace"}, PersistentVolumes: []string{"disk-task-a"}}, built.Storage.Holdings())
	assert.Equal(t, map[string]string{"pool": "batch"}, built.Jobs[0].Object.Spec.Template.Spec.NodeSelector)
}

func TestAnUnknownProfileIsRefusedWithASuggestion(t *testing.T) {
	_, err := plan.Build(request(t, classClaim+profile("local", boundPair), under("locl")))
	assertFault(t, err, "resources.backend_parameters.storage_profile", `did you mean "local"`)
}

func TestAProfileMayHaveItsOwnNamespace(t *testing.T) {
	task := simpleTask()
	task.Resources.BackendParameters = map[string]string{"storage_profile": "lab"}

	planned := build(t, classClaim+"Profiles: {lab: {Kubernetes: {JobsNamespace: genomics}}}", task)

	for _, object := range plan.Objects(planned) {
		assert.Equal(t, "genomics", object.(metav1.Object).GetNamespace())
	}
}

func TestCheckBlamesAProfileOnlyForItsOwnFaults(t *testing.T) {
	document := "Worker: {WorkDir: work}\nProfiles: {odd: {Kubernetes: {ServiceAccount: Not_One}}}"
	faults := plan.Check(request(t, document, simpleTask()).Document, "")
	assert.Len(t, faults, 2)
	assertFault(t, faults, "Worker.WorkDir", "absolute")
	assertFault(t, faults, "Profiles.odd.Kubernetes.ServiceAccount", "not valid")
}

func TestPVsAreScannedForOnlyWhereSomePolicyMakesThem(t *testing.T) {
	for document, want := range map[string]bool{
		"": false, existingClaim: false, classClaim: false,
		boundPair: true, legacyPair: true, classClaim + profile("local", boundPair): true,
	} {
		assert.Equal(t, want, plan.MakesPersistentVolumes(request(t, document, simpleTask()).Document), document)
	}
}
