package results

import (
	"encoding/json"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// A query with a misspelled name or label is valid, and draws an empty panel.
func TestEachQueryOfTheGrafanaDashboardFindsItsSeries(t *testing.T) {
	t.Parallel()
	metrics := harness.FreeAddress(t)
	in := install(t, storageconfig.LayoutPod, withCache, "health.listen", metrics)
	in.BindClaim(t, "cache", in.Dir(t))
	monitor := startPrometheus(t, in, metrics)
	in.Run(t, serveReference(t).task(in), tes.Complete)

	helm := harness.Exec(t, in.Command(harness.Context(t), "helm", "template", "trial", chart,
		"--namespace", in.Namespace, "--set=monitoring.dashboard=true", "--show-only=templates/dashboard.yaml"))
	require.Zero(t, helm.ExitCode, helm.Stderr)
	var rendered corev1.ConfigMap
	require.NoError(t, yaml.Unmarshal([]byte(helm.Stdout), &rendered))
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	require.NoError(t, json.Unmarshal([]byte(rendered.Data["stowage-"+in.Namespace+".json"]), &dashboard))
	require.NotEmpty(t, dashboard.Panels)

	variables := strings.NewReplacer("$namespace", in.Namespace, "$__rate_interval", "1m", "$__range", "1h")
	legendLabels := regexp.MustCompile(`\{\{(\w+)\}\}`)
	harness.Eventually(t, func(c *assert.CollectT) {
		for _, panel := range dashboard.Panels {
			assert.NotEmpty(c, panel.Targets, panel.Title)
			for _, target := range panel.Targets {
				assert.Contains(c, target.Expr, `namespace="$namespace"`)
				var answer struct {
					Data struct {
						Result []struct{ Metric map[string]string }
					}
				}
				query := url.QueryEscape(variables.Replace(target.Expr))
				require.NoError(c, json.Unmarshal(fetch(t, c, monitor.url+"/api/v1/query?query="+query), &answer))
				require.NotEmpty(c, answer.Data.Result, target.Expr)
				for _, label := range legendLabels.FindAllStringSubmatch(target.LegendFormat, -1) {
					assert.Contains(c, answer.Data.Result[0].Metric, label[1], target.Expr)
				}
			}
		}
	})
}
