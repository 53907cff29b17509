package plan_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/volumeset/plan"
)

func TestEachContainerGetsTheVolumeUnlessItMountsItItself(t *testing.T) {
	c := newCluster(t)
	c.Set.Spec.Template.Raw = []byte(`{"spec": {
		"initContainers": [{"name": "init"}],
		"containers": [{"name": "reader", "volumeMounts": [{"name": "data", "mountPath": "/in", "readOnly": true}]}]}}`)
	pod := c.render(1).Spec.Template.Spec
	assert.Equal(t, []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}, pod.InitContainers[0].VolumeMounts)
	assert.Equal(t, []corev1.VolumeMount{{Name: "data", MountPath: "/in", ReadOnly: true}}, pod.Containers[0].VolumeMounts)
}

func TestReorderingTheVolumesChangesNothing(t *testing.T) {
	c := newCluster(t)
	c.Set.Spec.Storage.Volumes = append(c.Set.Spec.Storage.Volumes, v1alpha1.SetVolume{Name: "logs", MountPath: "/logs"})
	before := c.render(1)
	slices.Reverse(c.Set.Spec.Storage.Volumes)
	assert.Equal(t, before, c.render(1))
}

func TestReadNamesTheFieldAtFault(t *testing.T) {
	for fault, edit := range map[string][2]string{
		"kind: must be":                          {"kind: VolumeSet", "kind: StatefulSet"},
		"metadata.name: is required":             {"name: db, ", ""},
		"spec.replica":                           {"replicas", "replica"},
		"spec.template.spec.containers[0].imag":  {"image", "imag"},
		"spec.template.spec.containers: must":    {"[{name: main, image: db}]", "[]"},
		`spec.template.spec.volumes[0]: "data" `: {"{containers", "{volumes: [{name: data}], containers"},
	} {
		_, err := plan.Read([]byte(strings.Replace(manifest, edit[0], edit[1], 1)))
		assert.ErrorContains(t, err, fault)
	}
}

func TestATemplateCannotCarryATasksMarksPastTheWebhook(t *testing.T) {
	set := newCluster(t).Set
	set.Spec.Template.Raw = []byte(`{"metadata": {"labels": {"stowage.dev/task-id": "a"}, "annotations": {"stowage.dev/storage-plan": "{}"}}, "spec": {
		"containers": [{"name": "main", "env": [{"name": "STOWAGE_STORAGE_PLAN", "value": "{}"}]}],
		"volumes": [{"name": "v", "ephemeral": {"volumeClaimTemplate": {"metadata": {"labels": {"stowage.dev/worker-uid": "a"}}, "spec": {}}}}]}}`)
	_, err := plan.StatefulSet(set, 1)
	for _, mark := range []string{api.LabelTaskID, api.AnnotationPlan, api.EnvPlan, api.LabelWorkerUID} {
		assert.ErrorContains(t, err, mark)
	}
}
