package results

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

const (
	chart = "../../../deploy/helm/stowage"
	// The rules as the chart renders them for one installation, and as they stand in its source.
	renderedRules, plainRules = "rendered.yaml", "plain.yaml"
	// otherNamespace labels a second scrape of the same worker, which stands for another installation.
	otherNamespace = "other"
)

// prometheus is a real server that scrapes one worker, and evaluates both files of rules.
type prometheus struct{ url string }

// alert is one that fires.
type alert struct{ file, name, namespace string }

type ruleGroup struct {
	File  string
	Rules []struct {
		Name, Query, Health, LastError string
		LastEvaluation                 time.Time
		Alerts                         []struct {
			State  string
			Labels map[string]string
		}
	}
}

// startPrometheus does not wait for the server, which takes five seconds to find its targets.
func startPrometheus(t *testing.T, in *harness.Installation, worker string) prometheus {
	t.Helper()
	helm := harness.Exec(t, in.Command(harness.Context(t), "helm", "template", "trial", chart,
		"--namespace", in.Namespace, "--set=monitoring.alerts=true", "--show-only=templates/monitoring.yaml"))
	require.Zero(t, helm.ExitCode, helm.Stderr)
	var rendered struct{ Spec json.RawMessage }
	require.NoError(t, yaml.Unmarshal([]byte(helm.Stdout), &rendered))
	plain, err := os.ReadFile(chart + "/alerts.yaml")
	require.NoError(t, err)

	dir, address := t.TempDir(), harness.FreeAddress(t)
	harness.WriteFiles(t, dir, map[string]string{
		renderedRules: string(rendered.Spec),
		plainRules:    string(plain),
		"prometheus.yaml": fmt.Sprintf(`
global: {scrape_interval: 1s, evaluation_interval: 250ms}
rule_files: [%s, %s]
scrape_configs:
  - job_name: stowage
    static_configs:
      - {targets: [%[3]q], labels: {namespace: %[4]q}}
      - {targets: [%[3]q], labels: {namespace: %[5]q}}
`, renderedRules, plainRules, worker, in.Namespace, otherNamespace),
	})
	server := in.Command(t.Context(), "prometheus", "--config.file="+dir+"/prometheus.yaml",
		"--storage.tsdb.path="+dir+"/data", "--web.listen-address="+address, "--log.level=warn")
	server.Stderr = t.Output()
	server.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(t, server.Start(), "run make setup-clients")
	t.Cleanup(func() { _ = server.Wait() }) // It reports the signal that the end of the context sends.
	return prometheus{url: "http://" + address}
}

func fetch(t *testing.T, c *assert.CollectT, url string) []byte {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	require.NoError(c, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(c, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(c, err)
	require.Equal(c, http.StatusOK, response.StatusCode, "%s", body)
	return body
}

func (p prometheus) groups(t *testing.T, c *assert.CollectT) []ruleGroup {
	t.Helper()
	var answer struct{ Data struct{ Groups []ruleGroup } }
	require.NoError(c, json.Unmarshal(fetch(t, c, p.url+"/api/v1/rules"), &answer))
	require.Len(c, answer.Data.Groups, 2)
	return answer.Data.Groups
}

// count returns the number of series that a query gives.
func (p prometheus) count(t *testing.T, c *assert.CollectT, query string) int {
	t.Helper()
	var answer struct{ Data struct{ Result []any } }
	require.NoError(c, json.Unmarshal(fetch(t, c, p.url+"/api/v1/query?query="+url.QueryEscape(query)), &answer))
	return len(answer.Data.Result)
}

// awaitInputs waits until the worker has served every series that a rule reads.
// A rule with a misspelled name or label would be healthy, and never fire.
func (p prometheus) awaitInputs(t *testing.T) {
	t.Helper()
	selectors := regexp.MustCompile(`stowage_\w+(\{.*?\})?`)
	harness.Eventually(t, func(c *assert.CollectT) {
		for _, group := range p.groups(t, c) {
			for _, rule := range group.Rules {
				for _, selector := range selectors.FindAllString(rule.Query, -1) {
					assert.NotZero(c, p.count(t, c, selector), selector)
				}
			}
		}
	})
}

// awaitAlerts waits until both scrapes show that the first unsaved workspace
// expires at the given time, and a later evaluation fires just the wanted alerts.
func (p prometheus) awaitAlerts(t *testing.T, expiry time.Time, want ...alert) {
	t.Helper()
	query := fmt.Sprintf(`abs(stowage_kept_workspace_expiry_timestamp_seconds{unsaved="true"} - %d) <= 1`, expiry.Unix())
	harness.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, 2, p.count(t, c, query), query) })
	scraped := time.Now()
	harness.Eventually(t, func(c *assert.CollectT) {
		var firing []alert
		for _, group := range p.groups(t, c) {
			for _, rule := range group.Rules {
				assert.Equal(c, "ok", rule.Health, "%s: %s", rule.Name, rule.LastError)
				assert.True(c, rule.LastEvaluation.After(scraped), rule.Name)
				for _, active := range rule.Alerts {
					assert.Equal(c, "firing", active.State, rule.Name)
					firing = append(firing, alert{filepath.Base(group.File), rule.Name, active.Labels["namespace"]})
				}
			}
		}
		assert.ElementsMatch(c, want, firing)
	})
}
