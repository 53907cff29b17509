package workers

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/workflows/metric"
)

// Ended tasks are left to a counter: counting them would read the whole retention period.
var unfinishedStates = []tes.State{tes.Queued, tes.Initializing, tes.Running, tes.Canceling}

// primeCounters starts the workflows' counters at zero, so that an alert on
// their increase also sees the first one.
func (p *Process) primeCounters() {
	p.sdkMetrics.Counter(metric.UndoFailures)
	p.sdkMetrics.Counter(metric.UndoOverdue)
	p.sdkMetrics.Counter(metric.ArchiveFailures)
	for _, outcome := range []api.SweepOutcome{api.SweepFound, api.SweepReleased, api.SweepReleasing, api.SweepKept} {
		p.sdkMetrics.WithTags(map[string]string{"outcome": string(outcome)}).Counter(metric.Orphans)
	}
	for _, state := range []tes.State{tes.Complete, tes.ExecutorError, tes.SystemError, tes.Canceled} {
		p.sdkMetrics.WithTags(map[string]string{"state": string(state)}).Counter(metric.TaskStates)
	}
}

// countTasks keeps a gauge of the unfinished tasks until ctx ends.
func (p *Process) countTasks(ctx context.Context) {
	if p.Config.Current().Health.Listen == "" {
		return
	}
	tasks := prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "stowage_tasks", Help: "Unfinished tasks of the whole installation, by state. Every control replica reports the same.",
	}, []string{"state"})
	p.Metrics.MustRegister(tasks)
	for {
		for _, state := range unfinishedStates {
			if count, err := p.count(ctx, state); err == nil {
				tasks.WithLabelValues(string(state)).Set(float64(count))
			} else {
				// A gap in the graph is truer than a stale value.
				tasks.DeleteLabelValues(string(state))
				p.Logger.DebugContext(ctx, "cannot count tasks", "state", state, "error", err)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(p.Config.Current().Health.CheckInterval):
		}
	}
}

func (p *Process) count(ctx context.Context, state tes.State) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	// A terminated workflow keeps the last state that it indexed.
	counted, err := p.Temporal.CountWorkflow(ctx, &workflowservice.CountWorkflowExecutionsRequest{
		Query: fmt.Sprintf("ExecutionStatus = 'Running' AND %s = '%s'", api.AttributeState, state),
	})
	return counted.GetCount(), err
}
