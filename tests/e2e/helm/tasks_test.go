package helm_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const noPods = `{control: {replicas: 0}, cluster: {replicas: 0}, webhook: {enabled: false}}`

func (r *release) jobsNamespace(t *testing.T) string {
	t.Helper()
	return r.run(t, "kubectl", "get", "configmap/stowage-defaults", `--output=jsonpath={.data.service\.jobsNamespace}`)
}

func TestTasksGetANamespaceOfTheirOwnWhichOutlivesTheRelease(t *testing.T) {
	t.Parallel()
	r := newRelease(t)
	r.deploy(t, labTemporal, noPods)
	r.deploy(t, "tasks: {podSecurity: restricted}")
	assert.Equal(t, r.Namespace+"-tasks", r.jobsNamespace(t))

	r.run(t, "helm", "uninstall", "trial")

	namespace, err := r.Kube.CoreV1().Namespaces().Get(t.Context(), r.Namespace+"-tasks", metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, corev1.NamespaceActive, namespace.Status.Phase)
	assert.Equal(t, "restricted", namespace.Labels["pod-security.kubernetes.io/enforce"])
}

func TestAnUpgradeKeepsTasksInTheReleasesNamespace(t *testing.T) {
	t.Parallel()
	r := newRelease(t)
	r.deploy(t, labTemporal, noPods, "tasks: {namespace: "+r.Namespace+"}")
	// Version 1 of the chart wrote no such note.
	r.run(t, "kubectl", "annotate", "configmap/stowage-defaults", "stowage.dev/tasks-namespace-")

	r.deploy(t, `tasks: {namespace: ""}`)
	r.deploy(t)

	assert.Empty(t, r.jobsNamespace(t))
	assert.Contains(t, r.run(t, "kubectl", "get", "networkpolicies", "--output=name"), "stowage.")
}

func TestTasksStayOffTheStorageHostsByDefault(t *testing.T) {
	excluded := func(values string) string {
		for _, env := range decode[appsv1.Deployment](t, render(t, values), "Deployment/stowage-control").Spec.Template.Spec.Containers[0].Env {
			if env.Name == "STOWAGE_EXCLUDED_NODES" {
				return env.Value
			}
		}
		return ""
	}
	assert.Equal(t, "rack=1,role=storage;kubernetes.io/hostname=beta", excluded(twoOwners))
	assert.Empty(t, excluded(twoOwners+"tasks: {onStorageHosts: true}"))
}
