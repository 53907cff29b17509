package workflows

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
)

func TestADatasetThatFailsEndsTheWaitForAnother(t *testing.T) {
	r, placed := newVolumeRun(), 0
	r.fault = func(step string) error {
		switch step {
		case "ServeVolume":
			return api.Waitf(api.CauseOther, "the pool is suspended")
		case "PlaceVolume":
			if placed++; placed == 2 {
				return api.Permanentf("no pool")
			}
		}
		return nil
	}
	planned := payload.Plan{Jobs: []payload.Job{{Steps: make([]payload.Step, 1)}}}
	for _, name := range []string{"clone", "workspace", "scratch"} {
		planned.Datasets = append(planned.Datasets, payload.Dataset{Request: api.VolumeRequest{Ref: v1alpha1.Ref{Name: name}}})
	}
	for name, result := range map[string]any{"CreateJob": payload.JobRef{}, "ReleaseTask": payload.PendingRelease{Removal: &payload.Removal{}}} {
		r.RegisterActivityWithOptions(func(context.Context, any) (any, error) { return result, nil }, activity.RegisterOptions{Name: name})
	}
	r.OnActivity(planner.PlanTask, mock.Anything, mock.Anything).Return(planned, nil)

	r.ExecuteWorkflow(api.WorkflowTask, api.Submission{})

	require.ErrorContains(t, r.GetWorkflowError(), "the dataset workspace: no pool")
	assert.Equal(t, []string{"RecordVolume", "PlaceVolume", "RecordVolume"}, r.done)
}
