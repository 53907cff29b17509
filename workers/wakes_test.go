package workers

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/serviceerror"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/stowage-dev/stowage/api"
)

const eventsPerWake = 14

// histories is a Temporal that knows only the length of each running workflow's history.
type histories struct {
	client.Client
	events    map[string]int64
	described int
}

func (h *histories) SignalWorkflow(_ context.Context, id, _, _ string, _ any) error {
	if _, running := h.events[id]; !running {
		return serviceerror.NewNotFound(id)
	}
	h.events[id] += eventsPerWake
	return nil
}

func (h *histories) DescribeWorkflowExecution(_ context.Context, id, _ string) (*workflowservice.DescribeWorkflowExecutionResponse, error) {
	h.described++
	if _, running := h.events[id]; !running {
		return nil, serviceerror.NewNotFound(id)
	}
	return &workflowservice.DescribeWorkflowExecutionResponse{WorkflowExecutionInfo: &workflowpb.WorkflowExecutionInfo{HistoryLength: h.events[id]}}, nil
}

func TestAStormOfWakesFillsNoHistory(t *testing.T) {
	const id api.TaskID = "stormy"
	for _, running := range []string{string(id), id.ReleaseID()} {
		temporal := &histories{events: map[string]int64{running: 0}}
		w := newWaker(temporal)
		for range 20_000 {
			require.NoError(t, w.wake(t.Context(), id))
		}
		assert.InDelta(t, longEvents, temporal.events[running], eventsPerWake)

		temporal.events["quiet"], temporal.described = 0, 0
		require.NoError(t, w.wake(t.Context(), "quiet"))
		assert.EqualValues(t, eventsPerWake, temporal.events["quiet"])
		assert.Zero(t, temporal.described, "an ordinary wake is one call")
	}
}
