package workers

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/apply"
)

// fixedStatus is a Temporal whose workflows all have one status.
type fixedStatus struct {
	client.Client
	status enums.WorkflowExecutionStatus
}

func (f fixedStatus) DescribeWorkflowExecution(context.Context, string, string) (*workflowservice.DescribeWorkflowExecutionResponse, error) {
	return &workflowservice.DescribeWorkflowExecutionResponse{WorkflowExecutionInfo: &workflow.WorkflowExecutionInfo{Status: f.status}}, nil
}

func TestTheSweepKeepsTheDatasetOfATaskThatIsOpenOrNeverReleasedIt(t *testing.T) {
	for status, kept := range map[enums.WorkflowExecutionStatus]bool{
		enums.WORKFLOW_EXECUTION_STATUS_RUNNING:    true,
		enums.WORKFLOW_EXECUTION_STATUS_PAUSED:     true,
		enums.WORKFLOW_EXECUTION_STATUS_COMPLETED:  false,
		enums.WORKFLOW_EXECUTION_STATUS_TERMINATED: true,
	} {
		a := &apply.Cluster{
			Describe: (&Process{Temporal: fixedStatus{status: status}}).describe,
			TaskStatus: func(context.Context, api.TaskID) (api.Status, error) {
				return api.Status{Released: status == enums.WORKFLOW_EXECUTION_STATUS_COMPLETED}, nil
			},
		}
		leaks, err := a.JudgeLeaks(t.Context(), []payload.Leak{{Task: "t1"}})
		require.NoError(t, err)
		assert.Equal(t, kept, leaks[0].Kept != "", status)
	}
}
