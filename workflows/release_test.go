package workflows

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/stowage-dev/stowage/activities/failure"
	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/tests/workflowenv"
	"github.com/stowage-dev/stowage/workflows/metric"
)

// overdueCounter is a metrics handler that keeps only metric.UndoOverdue.
type overdueCounter struct {
	client.MetricsHandler
	count atomic.Int64
}

func (c *overdueCounter) WithTags(map[string]string) client.MetricsHandler { return c }
func (c *overdueCounter) Inc(n int64)                                      { c.count.Add(n) }

func (c *overdueCounter) Counter(name string) client.MetricsCounter {
	if name == metric.UndoOverdue {
		return c
	}
	return c.MetricsHandler.Counter(name)
}

// blockedUndo is a release or a deletion in which one step gives result and err for a time.
type blockedUndo struct {
	workflow string
	argument any
	stuck    string
	result   any
	err      error
}

func (b blockedUndo) timesOverdue(t *testing.T, blockedFor time.Duration) int64 {
	t.Helper()
	metrics := &overdueCounter{MetricsHandler: client.MetricsNopHandler}
	env := workflowenv.Measured(metrics)
	Register(env)
	end := env.Now().Add(blockedFor)
	env.RegisterActivityWithOptions(func(_ context.Context, request payload.ReleaseRequest) (payload.PendingRelease, error) {
		if request.Wiped {
			return payload.PendingRelease{Removal: &payload.Removal{}}, nil
		}
		return payload.PendingRelease{Wipe: &payload.Job{Steps: make([]payload.Step, 1)}}, nil
	}, activity.RegisterOptions{Name: "ReleaseTask"})
	env.RegisterActivityWithOptions(func(context.Context, v1alpha1.Ref) (plan payload.VolumePlan, _ error) {
		if env.Now().Before(end) {
			plan.Record, plan.Operations = located, []payload.VolumeOperation{{Steps: []payload.VolumeStep{payload.DestroyVolume}, Deletes: true}}
		}
		return plan, nil
	}, activity.RegisterOptions{Name: "PlanVolume"})
	for name, result := range map[string]any{
		"CreateJob": payload.JobRef{Name: "wipe"}, "ObserveJob": payload.Observation{Results: []payload.StepResult{{}}}, "ShowStall": nil,
		"DestroyVolume": nil, "CondemnSnapshot": located, "AwaitSnapshot": nil,
	} {
		env.RegisterActivityWithOptions(func(context.Context, any) (any, error) {
			if name == b.stuck && env.Now().Before(end) {
				return b.result, b.err
			}
			return result, nil
		}, activity.RegisterOptions{Name: name})
	}

	env.OnSignalExternalWorkflow(mock.Anything, mock.Anything, "", api.SignalWake, nil).Return(nil)

	env.ExecuteWorkflow(b.workflow, b.argument)

	require.NoError(t, env.GetWorkflowError())
	return metrics.count.Load()
}

func TestOnlyALongBlockedUndoIsCountedAsOverdue(t *testing.T) {
	offline := temporal.NewTimeoutError(enums.TIMEOUT_TYPE_SCHEDULE_TO_START, nil)
	for name, b := range map[string]blockedUndo{
		"a wipe's Job is refused": {
			workflow: api.WorkflowRelease, argument: payload.OrphanedTask{}, stuck: "CreateJob", err: failure.Classify(api.Waitf(api.CauseQuota, "exceeded quota")),
		},
		"a wipe's Pod has no node": {
			workflow: api.WorkflowRelease, argument: payload.OrphanedTask{}, stuck: "ObserveJob", result: payload.Observation{Wait: api.Waitf(api.CauseSchedule, "no node fits")},
		},
		"a volume's owner is offline": {workflow: api.WorkflowVolume, argument: wanted, stuck: "DestroyVolume", err: offline},
		"a snapshot's driver does not finish": {
			workflow: api.WorkflowDeleteSnapshot, argument: api.Deletion{Ref: wanted}, stuck: "AwaitSnapshot", err: failure.Classify(api.Waitf(api.CauseOther, "busy")),
		},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Zero(t, b.timesOverdue(t, 5*time.Minute))
			assert.Positive(t, b.timesOverdue(t, 2*time.Hour))
		})
	}
}

func TestAReleaseWaitsThreeDaysForAStoreThatIsDownAndNotForOneThatRefuses(t *testing.T) {
	for _, down := range []bool{true, false} {
		env := workflowenv.New()
		Register(env)
		began := env.Now()
		for name, stand := range map[string]any{
			"CreateJob": func(context.Context, payload.JobRequest) (payload.JobRef, error) { return payload.JobRef{}, nil },
			"ObserveJob": func(context.Context, payload.RunningJob) (payload.Observation, error) {
				return payload.Observation{Results: []payload.StepResult{{Error: "the store failed", Untidy: down}}}, nil
			},
			"ReleaseTask": func(_ context.Context, request payload.ReleaseRequest) (payload.PendingRelease, error) {
				if request.Tidied {
					return payload.PendingRelease{Removal: &payload.Removal{}}, nil
				}
				return payload.PendingRelease{Tidy: &payload.Job{Steps: []payload.Step{{Kind: payload.StepTidy}}}}, nil
			},
		} {
			env.RegisterActivityWithOptions(stand, activity.RegisterOptions{Name: name})
		}

		env.ExecuteWorkflow(api.WorkflowRelease, payload.OrphanedTask{})

		require.NoError(t, env.GetWorkflowError())
		assert.Equal(t, down, env.Now().Sub(began) >= 72*time.Hour)
		assert.Less(t, env.Now().Sub(began), 74*time.Hour)
	}
}
