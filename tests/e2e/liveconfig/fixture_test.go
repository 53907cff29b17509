// Package liveconfig_test changes the ConfigMaps of a running worker on the
// lab, and reads the result as an operator would.
package liveconfig_test

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/config"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

const (
	defaults  = config.DefaultsConfigMap
	overrides = config.OverridesConfigMap
	document  = "Kubernetes: {WorkerImage: '${STOWAGE_IMAGE}'}"
)

type settings = map[string]string

type installation struct{ *harness.Installation }

func install(t *testing.T, inDefaults settings) installation {
	t.Helper()
	t.Parallel()
	return installation{harness.Install(t, harness.Options{Document: document, Settings: inDefaults})}
}

// override makes data the whole content of stowage-configs.
func (in installation) override(t *testing.T, data settings) {
	t.Helper()
	_, err := in.Kube.CoreV1().ConfigMaps(in.Namespace).Apply(t.Context(),
		corev1ac.ConfigMap(overrides, in.Namespace).WithData(data), metav1.ApplyOptions{FieldManager: "test"})
	require.NoError(t, err)
}

func (in installation) remove(t *testing.T, configMap string) {
	t.Helper()
	require.NoError(t, in.Kube.CoreV1().ConfigMaps(in.Namespace).Delete(t.Context(), configMap, metav1.DeleteOptions{}))
}

// report asks the worker itself, which `config show` does only if it answers promptly.
func (in installation) report(t *testing.T, c require.TestingT) config.Report {
	outcome := in.CLI(t, "", "config", "show", "-o", "json")
	require.Zero(c, outcome.ExitCode, outcome.Stderr)
	require.NotContains(c, outcome.Stderr, "no worker")
	var report config.Report
	require.NoError(c, json.Unmarshal([]byte(outcome.Stdout), &report))
	return report
}

// await returns the worker's report once it has all of the entries.
func (in installation) await(t *testing.T, entries ...config.Entry) (report config.Report) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) {
		report = in.report(t, c)
		for _, want := range entries {
			i := slices.IndexFunc(report.Entries, func(e config.Entry) bool { return e.Key == want.Key })
			assert.Equal(c, want, report.Entries[i])
		}
	})
	return report
}

func entry(key, value, source string) config.Entry {
	return config.Entry{Key: key, Value: value, Source: source}
}

func pending(running config.Entry, value string) config.Entry {
	running.RestartPending, running.PendingValue = true, value
	return running
}

func awaitMetrics(t *testing.T, address string, series ...string) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) {
		response, err := http.Get("http://" + address + "/metrics")
		require.NoError(c, err)
		defer response.Body.Close()
		page, err := io.ReadAll(response.Body)
		require.NoError(c, err)
		assert.Subset(c, strings.Split(string(page), "\n"), series)
	})
}

// claims lists a task's claims by the names of their templates.
func (in installation) claims(t *testing.T, id api.TaskID) []string {
	t.Helper()
	var names []string
	for _, object := range in.Objects(t, id) {
		if name, found := strings.CutPrefix(object, "PersistentVolumeClaim/"+string(id)+"-"); found {
			names = append(names, name)
		}
	}
	return names
}
