package helm_test

import (
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"
)

const (
	podMonitor     = "PodMonitor/stowage-metrics"
	prometheusRule = "PrometheusRule/stowage-alerts"
	monitoringOn   = "monitoring: {podMonitor: true, alerts: true}\n"
)

func TestMonitoringFollowsTheOperatorsCRDsUnlessItIsSet(t *testing.T) {
	const monitors, rules = "--api-versions=monitoring.coreos.com/v1/PodMonitor", "--api-versions=monitoring.coreos.com/v1/PrometheusRule"
	for _, c := range []struct {
		values       string
		served, want []string
	}{
		{"", nil, nil},
		{"", []string{monitors, rules}, []string{podMonitor, prometheusRule}},
		{"", []string{rules}, []string{prometheusRule}},
		{"monitoring: null", []string{monitors, rules}, []string{podMonitor, prometheusRule}},
		{"monitoring: {podMonitor: false}", []string{monitors, rules}, []string{prometheusRule}},
		{"monitoring: {alerts: false}", []string{monitors, rules}, []string{podMonitor}},
		{monitoringOn, nil, []string{podMonitor, prometheusRule}},
	} {
		var got []string
		for name, manifest := range render(t, c.values, c.served...) {
			if strings.Contains(manifest, "apiVersion: monitoring.coreos.com/v1\n") {
				got = append(got, name)
			}
		}
		assert.ElementsMatch(t, c.want, got, "%q with %v", c.values, c.served)
	}
}

func TestEachNamespaceGetsADashboardOfItsOwnForGrafanasSidecar(t *testing.T) {
	const name, served = "ConfigMap/stowage-dashboard", "--api-versions=monitoring.coreos.com/v1/PodMonitor"
	assert.NotContains(t, render(t, ""), name)
	assert.NotContains(t, render(t, "monitoring: {dashboard: false}", served), name)
	var object corev1.ConfigMap
	require.NoError(t, yaml.Unmarshal([]byte(render(t, "", served)[name]), &object))
	assert.Equal(t, "1", object.Labels["grafana_dashboard"])

	var dashboard struct{ UID, Title string }
	require.NoError(t, json.Unmarshal([]byte(object.Data["stowage-lab.json"]), &dashboard))
	assert.Regexp(t, "^stowage-[0-9a-f]{12}$", dashboard.UID)
	assert.Equal(t, "Stowage (lab)", dashboard.Title)
}

func TestMonitoringCarriesTheLabelsThatTheOperatorSelects(t *testing.T) {
	manifests := render(t, "monitoring: {podMonitor: true, alerts: true, labels: {release: metrics, app.kubernetes.io/instance: shared}}")
	for _, name := range []string{podMonitor, prometheusRule} {
		var object metav1.PartialObjectMetadata
		require.NoError(t, yaml.Unmarshal([]byte(manifests[name]), &object))
		assert.Equal(t, "lab", object.Namespace)
		assert.Subset(t, object.Labels, map[string]string{"release": "metrics", "app.kubernetes.io/instance": "shared", "app.kubernetes.io/name": "stowage"})
	}
}

func TestThePodMonitorFindsTheMetricsPortOfEveryComponent(t *testing.T) {
	manifests := render(t, monitoringOn+`
server: {enabled: true}
storageOwners: [{name: alpha, authoritativePoolGUIDs: ["1"], poolMountRoot: /srv/tank, networkDomain: east, nvme: {host: 10.0.0.5}}]`)
	var monitor struct {
		Spec struct {
			Selector            metav1.LabelSelector
			PodMetricsEndpoints []struct{ Port string }
		}
	}
	require.NoError(t, yaml.Unmarshal([]byte(manifests[podMonitor]), &monitor))
	require.Len(t, monitor.Spec.PodMetricsEndpoints, 1)
	selector, err := metav1.LabelSelectorAsSelector(&monitor.Spec.Selector)
	require.NoError(t, err)
	assert.False(t, selector.Matches(labels.Set{"app.kubernetes.io/name": "stowage", "app.kubernetes.io/instance": "another"}))

	var scraped []string
	for _, manifest := range manifests {
		var workload struct {
			Spec struct{ Template corev1.PodTemplateSpec }
		}
		require.NoError(t, yaml.Unmarshal([]byte(manifest), &workload))
		pod := workload.Spec.Template
		if !selector.Matches(labels.Set(pod.Labels)) {
			continue
		}
		for _, port := range pod.Spec.Containers[0].Ports {
			if port.Name == monitor.Spec.PodMetricsEndpoints[0].Port {
				scraped = append(scraped, pod.Labels["app.kubernetes.io/component"])
			}
		}
	}
	assert.ElementsMatch(t, []string{"control", "cluster", "server", "webhook", "storage-alpha", "node"}, scraped)
}

func TestEveryAlertIsDocumentedAndReadsOnlyItsOwnNamespace(t *testing.T) {
	var object struct {
		Spec struct {
			Groups []struct {
				Rules []struct {
					Alert, Expr string
					Annotations map[string]string
				}
			}
		}
	}
	require.NoError(t, yaml.Unmarshal([]byte(render(t, monitoringOn)[prometheusRule]), &object))
	require.Len(t, object.Spec.Groups, 1)
	read := func(name string) string {
		content, err := os.ReadFile(checkout + "/" + name)
		require.NoError(t, err)
		return string(content)
	}

	var shipped, documented []string
	for _, rule := range object.Spec.Groups[0].Rules {
		shipped = append(shipped, rule.Alert)
		selectors := regexp.MustCompile(`stowage_\w+(\{.*?\})?`).FindAllString(rule.Expr, -1)
		assert.NotEmpty(t, selectors, rule.Alert)
		for _, selector := range selectors {
			assert.Contains(t, selector, `namespace="lab"`)
		}
		assert.NotEmpty(t, rule.Annotations["summary"], rule.Alert)
		page, anchor, _ := strings.Cut(rule.Annotations["runbook"], "#")
		assert.Contains(t, strings.ToLower(read(page)), "# "+strings.ReplaceAll(anchor, "-", " ")+"\n", rule.Alert)
	}
	for _, row := range regexp.MustCompile("(?m)^\\| `(Stowage\\w+)`").FindAllStringSubmatch(read("docs/operations.md"), -1) {
		documented = append(documented, row[1])
	}
	assert.ElementsMatch(t, documented, shipped)
}
