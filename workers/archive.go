package workers

// This file archives a task's record as soon as its workflow closes, and adds nothing to its history.
// It keeps its queue in memory, so it promises nothing: the sweep stores whatever it has missed.

import (
	"context"
	"fmt"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/workflows/metric"
)

const (
	archiveTimeout = 30 * time.Second
	// archiveRetryWindow bounds the queue during a long outage.
	archiveRetryWindow = 10 * time.Minute
	// A namespace may list ten times a second, and each control replica polls.
	terminatedPoll = 2 * time.Second
	// terminatedWindow allows for the lag of Temporal's index.
	terminatedWindow = time.Minute
)

// closedTask is a task's workflow that has closed, or is about to.
type closedTask struct {
	execution workflow.Execution
	noticed   time.Time
}

// startArchiving returns the interceptors through which the control pool tells it of the tasks that end.
func (p *Process) startArchiving(ctx context.Context) []interceptor.WorkerInterceptor {
	if p.Config.Current().Archive.URL == "" {
		return nil
	}
	add := startQueue(ctx, p, "archive", p.archive)
	closed := func(execution workflow.Execution) { add(closedTask{execution, time.Now()}, 0) }
	go p.pollTerminated(ctx, closed)
	return []interceptor.WorkerInterceptor{&endings{closed: closed}}
}

func (p *Process) archive(ctx context.Context, task closedTask) (time.Duration, error) {
	if time.Since(task.noticed) > archiveRetryWindow {
		return 0, nil
	}
	attempt, cancel := context.WithTimeout(ctx, archiveTimeout)
	defer cancel()
	err := p.ArchiveRecord(attempt, api.TaskID(task.execution.ID), task.execution.RunID)
	if err == nil || ctx.Err() != nil {
		return 0, nil
	}
	p.sdkMetrics.Counter(metric.ArchiveFailures).Inc(1)
	p.Logger.WarnContext(ctx, "cannot archive a record yet", "task", task.execution.ID, "error", err)
	// Pausing for as long as the task has waited doubles each pause.
	return min(max(time.Second, time.Since(task.noticed)), archiveTimeout), nil
}

// pollTerminated reports the tasks that were stopped from outside, of which Temporal tells no worker.
func (p *Process) pollTerminated(ctx context.Context, closed func(workflow.Execution)) {
	var known map[workflow.Execution]bool
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		listed, err := p.Temporal.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{Query: fmt.Sprintf(
			"WorkflowType = '%s' AND ExecutionStatus IN ('Terminated', 'TimedOut') AND CloseTime > '%s'",
			api.WorkflowTask, time.Now().Add(-terminatedWindow).UTC().Format(time.RFC3339))})
		if err != nil {
			p.Logger.DebugContext(ctx, "cannot list the terminated tasks", "error", err)
			return
		}
		found := map[workflow.Execution]bool{}
		for _, info := range listed.GetExecutions() {
			execution := workflow.Execution{ID: info.GetExecution().GetWorkflowId(), RunID: info.GetExecution().GetRunId()}
			if found[execution] = true; !known[execution] {
				closed(execution)
			}
		}
		known = found
	}, terminatedPoll)
}

// endings reports each task whose workflow function returns.
type endings struct {
	interceptor.WorkerInterceptorBase
	closed func(workflow.Execution)
}

func (e *endings) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	return &ending{WorkflowInboundInterceptorBase: interceptor.WorkflowInboundInterceptorBase{Next: next}, closed: e.closed}
}

type ending struct {
	interceptor.WorkflowInboundInterceptorBase
	closed func(workflow.Execution)
}

func (e *ending) ExecuteWorkflow(ctx workflow.Context, in *interceptor.ExecuteWorkflowInput) (any, error) {
	result, err := e.Next.ExecuteWorkflow(ctx, in)
	if info := workflow.GetInfo(ctx); info.WorkflowType.Name == api.WorkflowTask && !workflow.IsReplaying(ctx) {
		e.closed(info.WorkflowExecution)
	}
	return result, err
}
