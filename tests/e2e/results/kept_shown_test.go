package results

import (
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/starter"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// sample returns the value of one series of a worker's metrics, or zero if it has none.
func sample(t *testing.T, c *assert.CollectT, address, series string) float64 {
	t.Helper()
	text := fetch(t, c, "http://"+address+"/metrics")
	match := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(series) + ` (\S+)$`).FindSubmatch(text)
	if match == nil {
		return 0
	}
	value, err := strconv.ParseFloat(string(match[1]), 64)
	require.NoError(c, err)
	return value
}

func TestKeptWorkspacesAreShownAndOutliveTheirHistory(t *testing.T) {
	t.Parallel()
	proxy, metrics := newS3Proxy(t), harness.FreeAddress(t)
	in := install(t, storageconfig.LayoutPod, proxy.document(), "health.listen", metrics)
	addSecret(t, in, "s3", in.Lab.S3Key, in.Lab.S3Secret)
	monitor := startPrometheus(t, in, metrics)
	stowage := func(args ...string) string {
		outcome := in.CLI(t, "", args...)
		require.Zero(t, outcome.ExitCode, outcome.Stderr)
		return outcome.Stdout
	}
	awaitMetrics := func(count int, earliest api.Status) {
		sweepUntil(t, in, func(c *assert.CollectT) {
			assert.InDelta(c, count, sample(t, c, metrics, `stowage_kept_workspaces{unsaved="true"}`), 0)
			assert.InDelta(c, earliest.RetainedUntil.Unix(), sample(t, c, metrics, `stowage_kept_workspace_expiry_timestamp_seconds{unsaved="true"}`), 1)
		})
	}
	unwanted := submitUnsaved(t, in, proxy, "", refusal)
	first := in.Kept(t, unwanted.id, tes.SystemError).Status
	wanted := submitUnsaved(t, in, proxy, "", refusal)
	second := in.Kept(t, wanted.id, tes.SystemError).Status

	assert.Regexp(t, "Storage: +retained until", stowage("task", "get", string(wanted.id)))
	harness.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, in.CLI(t, "", "task", "list").Stdout, "KEPT UNTIL") })
	awaitMetrics(2, first)
	monitor.awaitInputs(t)
	monitor.awaitAlerts(t, first.RetainedUntil)

	soon := time.Now().Add(23 * time.Hour)
	annotated := harness.Exec(t, in.Command(harness.Context(t), "kubectl", "--namespace", in.Namespace,
		"annotate", "job", string(unwanted.id), "--overwrite", api.AnnotationRetainUntil+"="+soon.Format(time.RFC3339)))
	require.Zero(t, annotated.ExitCode, annotated.Stderr)
	const expiring = "StowageUnsavedOutputsExpiring"
	monitor.awaitAlerts(t, soon,
		alert{renderedRules, expiring, in.Namespace}, alert{plainRules, expiring, in.Namespace}, alert{plainRules, expiring, otherNamespace})

	_, err := in.Temporal.WorkflowService().DeleteWorkflowExecution(harness.Context(t), &workflowservice.DeleteWorkflowExecutionRequest{
		Namespace: in.TemporalNamespace, WorkflowExecution: &common.WorkflowExecution{WorkflowId: string(wanted.id)},
	})
	require.NoError(t, err)
	stowage("task", "release", string(unwanted.id))
	assert.Empty(t, in.Objects(t, unwanted.id))
	assert.Regexp(t, "Storage: +released", stowage("task", "get", string(unwanted.id)))
	_, err = in.Client.Rerun(harness.Context(t), unwanted.id)
	require.ErrorIs(t, err, starter.ErrNotRerunnable)
	awaitMetrics(1, second)
	monitor.awaitAlerts(t, second.RetainedUntil)

	harness.Eventually(t, func(c *assert.CollectT) {
		_, err := in.Client.Describe(t.Context(), wanted.id)
		assert.ErrorIs(c, err, starter.ErrNotFound)
	})
	assert.Regexp(t, "(?s)State: +SYSTEM_ERROR.*Storage: +retained until", stowage("task", "get", string(wanted.id)))
	listed := stowage("task", "list", "--kept")
	assert.Contains(t, listed, string(wanted.id))
	assert.NotContains(t, listed, string(unwanted.id))
	wanted.save(t, in, wanted.id)
	kept, err := in.Client.ListKept(harness.Context(t))
	require.NoError(t, err)
	assert.Empty(t, kept)
}
