package workflows

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/plan"
	"github.com/stowage-dev/stowage/internal/policy"
)

func TestAWorkspaceOnADeadNodeEndsItsTaskAsAFailedMountWouldAndIsKept(t *testing.T) {
	for nodeFailed, gaveUp := range map[bool]string{true: "gave up after 10m0s", false: "gave up after 24h0m0s"} {
		task := tes.Task{Executors: []tes.Executor{{Image: "image", Command: []string{"true"}}}, Outputs: []tes.Output{{Path: "/out/a", URL: "s3://bucket/a"}}}
		document := policy.Default()
		document.GenericS3 = []policy.GenericS3{{Anonymous: true}}
		planned, err := plan.Build(plan.Request{ID: "task", Task: task, Document: document, Namespace: "batch", WorkerImage: "worker", Patience: api.Patience{
			Retries: 3, Deadlines: map[api.Cause]time.Duration{api.CauseMount: 10 * time.Minute, api.CauseSchedule: 24 * time.Hour},
		}})
		require.NoError(t, err)
		env := newEnvironment()
		Register(env)
		var released api.ReleaseRequest
		for name, stand := range map[string]any{
			"CreateJob":        func(context.Context, api.JobRequest) (api.JobRef, error) { return api.JobRef{}, nil },
			"ProvisionStorage": func(context.Context, api.ProvisionRequest) error { return nil },
			"ObserveJob": func(_ context.Context, job api.RunningJob) (api.Observation, error) {
				if job.Steps[0].Kind == api.StepRecover {
					return api.Observation{Wait: api.Waitf(api.CauseSchedule, "no node fits the volume")}, nil
				}
				return api.Observation{Lost: "the Pod was deleted", NodeFailed: nodeFailed}, nil
			},
			"ReleaseTask": func(_ context.Context, request api.ReleaseRequest) (api.Remains, error) {
				released = request
				return api.Remains{Removal: &api.Removal{}}, nil
			},
		} {
			env.RegisterActivityWithOptions(stand, activity.RegisterOptions{Name: name})
		}
		env.OnActivity(planner.PlanTask, mock.Anything, mock.Anything).Return(planned, nil)

		env.ExecuteWorkflow(api.WorkflowTask, api.Submission{Task: task})

		assert.ErrorContains(t, env.GetWorkflowError(), gaveUp+": no node fits the volume")
		assert.NotZero(t, released.RetainUntil)
		assert.Nil(t, released.Outcome.Upload)
	}
}
