package starter

import (
	"context"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflow/v1"
	"go.temporal.io/sdk/converter"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
)

// stallTimeout is far longer than a workflow waits for a worker that is up, unless that is overloaded.
const stallTimeout = 5 * time.Second

// Summary is what Temporal knows about a task without asking a worker.
type Summary struct {
	ID      api.TaskID        `json:"id"`
	State   tes.State         `json:"state"`
	Name    string            `json:"name,omitempty"`
	Owner   string            `json:"owner,omitempty"`
	Tags    map[string]string `json:"tags,omitempty"`
	Created time.Time         `json:"created"`
	// Closed is set once the task's workflow has ended, and nothing can change.
	Closed bool `json:"closed,omitempty"`
	// RetainedUntil is when the task's kept workspace expires. Temporal does not
	// know it: it is for the caller to fill in, from [Client.ListKept].
	RetainedUntil time.Time `json:"retainedUntil,omitzero"`

	run run
	// closedAt is set with Closed, for a task from Temporal.
	closedAt time.Time
	// events is the length of the history, or zero if that is not known. A status changes only when it grows.
	events int64
	// stalled is set when the workflow has waited long for a worker, by this machine's clock, or one has failed it.
	stalled bool
}

// Run is [tes.Task.Run] of the task.
func (s Summary) Run() string { return tes.Task{Tags: s.Tags}.Run() }

// run names one history. An ID alone does not: it can return after retention.
type run struct{ workflowID, runID string }

// describeLive describes a task whose history Temporal still has.
func (c *Client) describeLive(ctx context.Context, id api.TaskID) (Summary, error) {
	if id.Validate() != nil {
		return Summary{}, taskError(id, ErrNotFound)
	}
	response, err := c.temporal.DescribeWorkflowExecution(ctx, string(id), "")
	if err != nil {
		return Summary{}, taskError(id, classify(ctx, err))
	}
	info := response.GetWorkflowExecutionInfo()
	if info.GetType().GetName() != api.WorkflowTask {
		return Summary{}, taskError(id, ErrNotFound)
	}
	task, err := c.summarize(ctx, info)
	if pending := response.GetPendingWorkflowTask(); pending != nil {
		task.stalled = pending.GetAttempt() > 1 || time.Since(pending.GetOriginalScheduledTime().AsTime()) > stallTimeout
	}
	return task, err
}

// Cancel asks a task to stop, and returns without waiting for it. A task that
// is already stopping or has finished is left as it is, with no error.
func (c *Client) Cancel(ctx context.Context, id api.TaskID) error {
	task, err := c.Describe(ctx, id)
	if err != nil || task.State.Final() {
		return err
	}
	// The run ID pins the request to the workflow whose type Describe checked.
	err = c.temporal.CancelWorkflow(ctx, task.run.workflowID, task.run.runID)
	if err != nil && !is[*serviceerror.NotFound](err) {
		return fmt.Errorf("cancel %w", taskError(id, classify(ctx, err)))
	}
	return nil
}

// StateBeforeCanceling returns the state that a task was in before it became
// CANCELING, for readers that predate that state. For a task in any other
// state it returns that state.
func (c *Client) StateBeforeCanceling(ctx context.Context, id api.TaskID) (tes.State, error) {
	task, err := c.Describe(ctx, id)
	if err != nil || task.State != tes.Canceling {
		return task.State, err
	}
	state, err := c.history.stateBeforeCanceling(ctx, task.run)
	if err != nil {
		return "", taskError(id, err)
	}
	return state, nil
}

func (c *Client) summarize(ctx context.Context, info *workflow.WorkflowExecutionInfo) (Summary, error) {
	execution, status := info.GetExecution(), info.GetStatus()
	task := Summary{
		ID:      api.TaskID(execution.GetWorkflowId()),
		Created: info.GetStartTime().AsTime(),
		Closed:  status != enums.WORKFLOW_EXECUTION_STATUS_RUNNING && status != enums.WORKFLOW_EXECUTION_STATUS_PAUSED,
		run:     run{workflowID: execution.GetWorkflowId(), runID: execution.GetRunId()},
		events:  info.GetHistoryLength(),
	}
	if task.Closed {
		task.closedAt = info.GetCloseTime().AsTime()
	}
	task.State = visibleState(stateAttribute(info.GetSearchAttributes()), task.Closed)

	var m memo
	payload := info.GetMemo().GetFields()[memoKey]
	if payload == nil || converter.GetDefaultDataConverter().FromPayload(payload, &m) != nil || m.TagsInHistory {
		// A task that was started with Temporal's own tools has no memo.
		submission, err := c.history.submission(ctx, task.run)
		if err != nil {
			return Summary{}, taskError(task.ID, err)
		}
		m = memo{Name: submission.Task.Name, Owner: submission.Owner, Tags: submission.Task.Tags}
	}
	task.Name, task.Owner, task.Tags = m.Name, m.Owner, m.Tags
	return task, nil
}

// visibleState corrects the state attribute of a workflow that was stopped
// from outside, and so could not update it.
func visibleState(attribute tes.State, closed bool) tes.State {
	switch {
	case closed && !attribute.Final():
		return tes.SystemError
	case attribute == "":
		return tes.Queued
	default:
		return attribute
	}
}
