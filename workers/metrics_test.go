package workers

import (
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/workflows/metric"
)

// gather returns the labels of each series, under its metric's name.
func gather(t *testing.T, metrics sdkMetrics) map[string][]map[string]string {
	t.Helper()
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics)
	families, err := registry.Gather()
	require.NoError(t, err)
	found := map[string][]map[string]string{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			labels := map[string]string{}
			for _, label := range metric.GetLabel() {
				labels[label.GetName()] = label.GetValue()
			}
			found[family.GetName()] = append(found[family.GetName()], labels)
		}
	}
	return found
}

func TestAWorkflowsMetricKeepsOnlyItsOwnTags(t *testing.T) {
	metrics := newSDKMetrics()
	inWorkflow := metrics.WithTags(map[string]string{"namespace": "default", "workflow_type": "Task"})
	inWorkflow.WithTags(map[string]string{"step": "stage"}).Timer(metric.StepTime).Record(time.Second)
	inWorkflow.Counter("temporal_workflow_completed").Inc(1)

	assert.Equal(t, map[string][]map[string]string{
		"stowage_step_time_seconds":         {{"step": "stage"}},
		"temporal_workflow_completed_total": {{"workflow_type": "Task"}},
	}, gather(t, metrics))
}

func TestOneMetricMayHaveDifferentTagsAtDifferentTimes(t *testing.T) {
	metrics := newSDKMetrics()
	metrics.Gauge("temporal_pollers").Update(1)
	metrics.Gauge("temporal_pollers").Update(2)
	metrics.WithTags(map[string]string{"poller_type": "activity"}).Gauge("temporal_pollers").Update(3)

	assert.ElementsMatch(t, []map[string]string{{}, {"poller_type": "activity"}}, gather(t, metrics)["temporal_pollers"])
}

func TestARunawayTagIsBoundedAndCrowdsOutNoOtherMetric(t *testing.T) {
	metrics := newSDKMetrics()
	for i := range 2 * maxSeries {
		metrics.WithTags(map[string]string{"operation": strconv.Itoa(i)}).Counter("temporal_request").Inc(1)
	}
	metrics.Counter(metric.UndoFailures).Inc(1)

	found := gather(t, metrics)
	assert.Len(t, found["temporal_request_total"], maxSeries)
	assert.Contains(t, found, "stowage_undo_failures_total")
}
