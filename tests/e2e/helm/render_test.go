package helm_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/stowage-dev/stowage/config"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

func template(t *testing.T, values string, flags ...string) harness.Outcome {
	t.Helper()
	args := []string{"template", "trial", chart, "--namespace", "lab", "--include-crds", "--values", writeFile(t, values)}
	return harness.Exec(t, exec.CommandContext(harness.Context(t), "helm", append(args, flags...)...))
}

// render returns each manifest under "Kind/name".
func render(t *testing.T, values string, flags ...string) map[string]string {
	t.Helper()
	outcome := template(t, values, flags...)
	require.Zero(t, outcome.ExitCode, outcome.Stderr)
	manifests := map[string]string{}
	for text := range strings.SplitSeq(outcome.Stdout, "\n---\n") {
		var object metav1.PartialObjectMetadata
		require.NoError(t, yaml.Unmarshal([]byte(text), &object))
		manifests[object.Kind+"/"+object.Name] = text + "\n"
	}
	return manifests
}

func renderDefaults(t *testing.T, values string) map[string]string {
	t.Helper()
	var defaults corev1.ConfigMap
	require.NoError(t, yaml.UnmarshalStrict([]byte(render(t, values)["ConfigMap/"+config.DefaultsConfigMap]), &defaults))
	assert.NoError(t, config.ValidateConfigMap(&defaults, nil))
	return defaults.Data
}

func TestDefaultsHoldOnlyWhatTheAdministratorSet(t *testing.T) {
	assert.Equal(t, map[string]string{"service.jobsNamespace": "lab-tasks"}, renderDefaults(t, ""))
	assert.Empty(t, renderDefaults(t, "tasks: {namespace: lab}"))
	assert.Equal(t,
		map[string]string{"server.maxBodyBytes": "10000000", "service.enableConfigHotRefresh": "false", "temporal.address": "generic:7233", "temporal.namespace": "batch"},
		renderDefaults(t, `
tasks: {namespace: lab}
temporal: {address: "short:7233", namespace: batch}
stowageDefaults: {server.maxBodyBytes: 10000000, service.enableConfigHotRefresh: false, temporal.address: "generic:7233"}`))
}

func TestFunnelValuesServeOnlyWhileTheGenericEntryIsAbsent(t *testing.T) {
	const legacy = "tasks: {namespace: lab}\nWorker: {WorkDir: /legacy}\nGenericS3: [{Bucket: data}]\n"
	assert.Equal(t,
		map[string]string{"service.policyGroup": "gpu", "gpu.yaml": "GenericS3:\n- Bucket: data\nWorker:\n  WorkDir: /legacy\n"},
		renderDefaults(t, legacy+"stowageDefaults: {service.policyGroup: gpu}"))
	assert.Equal(t, map[string]string{"storage.yaml": ""}, renderDefaults(t, legacy+"stowageDefaults: {storage.yaml: ''}"))
}

func TestClusterWideRightsAreGrantedOnlyWhereNeeded(t *testing.T) {
	for values, needed := range map[string]bool{
		"": false,
		"Kubernetes: {PVTemplate: '', Storage: {persistentVolumeTemplates: []}}":                                       false,
		"Kubernetes: {PVTemplate: unused, Storage: {WorkspaceVolume: work}}":                                           false,
		"{Kubernetes: {PVTemplate: used}, rbac: {persistentVolumes: false}}":                                           false,
		"Kubernetes: {PVTemplate: used}":                                                                               true,
		"Kubernetes: {Storage: {Datasets: [{Name: work}]}}":                                                            true,
		"stowageDefaults: {volumes.enabled: true}":                                                                     true,
		"stowageDefaults: {volumeSets.enabled: 'true'}":                                                                true,
		"stowageDefaults: {volumes.enabled: false}":                                                                    false,
		"rbac: {persistentVolumes: true}":                                                                              true,
		"stowageDefaults: {storage.yaml: 'kubernetes: {pv_template: used}'}":                                           true,
		"stowageDefaults: {storage.yaml: {Profiles: {a: {Kubernetes: {Storage: {persistentVolumeTemplates: [{}]}}}}}}": true,
	} {
		outcome := template(t, values, "--set=rbac.storageClasses=false")
		require.Zero(t, outcome.ExitCode, outcome.Stderr)
		assert.Equal(t, needed, strings.Contains(outcome.Stdout, "kind: ClusterRole"), values)
	}
}

func TestByDefaultTheOnlyClusterWideRightIsToReadStorageClasses(t *testing.T) {
	var rules []rbacv1.PolicyRule
	for manifest := range strings.SplitSeq(template(t, "").Stdout, "\n---\n") {
		var role rbacv1.ClusterRole
		if yaml.Unmarshal([]byte(manifest), &role) == nil && role.Kind == "ClusterRole" {
			rules = append(rules, role.Rules...)
		}
	}
	assert.Equal(t, []rbacv1.PolicyRule{{APIGroups: []string{"storage.k8s.io"}, Resources: []string{"storageclasses"}, Verbs: []string{"get", "list"}}}, rules)
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	for values, named := range map[string]string{
		"tasks: {deniedNetworks: ['203.0.113.1:80']}": "/tasks/deniedNetworks/0",
		"{temporal: {devServer: {enabled: true, image: a, storageClassName: stowage-nfs}}, stowageDefaults: {volumes.enabled: true}}": "only a running Temporal can attach",
		"contrl: {replicas: 2}":                                            "contrl",
		"cluster: {replicas: many}":                                        "/cluster/replicas",
		"webhook: {failurePolicy: Sometimes}":                              "/webhook/failurePolicy",
		"monitoring: {alerts: sometimes}":                                  "/monitoring/alerts",
		"temporal: {address: no-port}":                                     "/temporal/address",
		"temporal: {devServer: {enabled: true}}":                           "/temporal/devServer/image",
		"stowageDefaults: {log: {level: debug}}":                           "log",
		"stowageDefaults: {temporal.apiKey: secret}":                       "temporal.apiKey",
		"stowageDefaults: {storage.yaml: '[unclosed'}":                     "storage.yaml",
		"temporal: {address: 'a:1', devServer: {enabled: true, image: a}}": "set only one",
	} {
		outcome := template(t, values)
		assert.NotZero(t, outcome.ExitCode, values)
		assert.Contains(t, outcome.Stderr, named)
	}
}

func TestTheTESServerWaitsUntilSomeoneIsAllowedIn(t *testing.T) {
	assert.NotContains(t, render(t, ""), "Deployment/stowage-server")
	assert.Contains(t, render(t, "Server: {OidcAuth: {RequireAudience: tes}}"), "Deployment/stowage-server")
}

func TestCertManagerSuppliesTheCertificateInPlaceOfTheChart(t *testing.T) {
	manifests := render(t, "webhook: {certManager: {enabled: true}}")
	assert.NotContains(t, manifests, "Secret/stowage-webhook")
	assert.Contains(t, manifests, "Issuer/stowage-webhook")
	assert.Contains(t, manifests["Certificate/stowage-webhook"], "stowage-webhook.lab.svc")

	var registration admissionv1.ValidatingWebhookConfiguration
	require.NoError(t, yaml.UnmarshalStrict([]byte(manifests["ValidatingWebhookConfiguration/stowage.lab.trial"]), &registration))
	assert.Equal(t, "lab/stowage-webhook", registration.Annotations["cert-manager.io/inject-ca-from"])
	for _, webhook := range registration.Webhooks {
		assert.Empty(t, webhook.ClientConfig.CABundle)
	}
}

func TestTheChartCarriesEveryCRD(t *testing.T) {
	generated, err := filepath.Glob(checkout + "/deploy/crds/*.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, generated)
	rendered := template(t, "").Stdout
	for _, name := range generated {
		content, err := os.ReadFile(name)
		require.NoError(t, err)
		assert.Contains(t, rendered, string(content), "%s differs; run make generate", name)
	}
}
