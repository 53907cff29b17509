package workflows

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/workflow"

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
	r.ExecuteWorkflow(func(ctx workflow.Context) error {
		task := task{taskRecord: &taskRecord{journal: &journal{}}, jobs: jobRunner{waiter: &waiter{}}}
		for _, name := range []string{"clone", "workspace", "scratch"} {
			task.plan.Datasets = append(task.plan.Datasets, payload.Dataset{Request: api.VolumeRequest{Ref: v1alpha1.Ref{Name: name}}})
		}
		return task.makeDatasets(ctx, task.plan.Datasets, new(payload.ProvisionRequest))
	})
	require.ErrorContains(t, r.GetWorkflowError(), "the dataset workspace: no pool")
	assert.Equal(t, []string{"RecordVolume", "PlaceVolume", "RecordVolume"}, r.done)
}
