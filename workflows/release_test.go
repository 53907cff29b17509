package workflows

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/stowage-dev/stowage/activities/failure"
	"github.com/stowage-dev/stowage/api"
)

// overdueCounter is a metrics handler that keeps only MetricUndoOverdue.
type overdueCounter struct {
	client.MetricsHandler
	count atomic.Int64
}

func (c *overdueCounter) WithTags(map[string]string) client.MetricsHandler { return c }
func (c *overdueCounter) Inc(n int64)                                      { c.count.Add(n) }

func (c *overdueCounter) Counter(name string) client.MetricsCounter {
	if name == MetricUndoOverdue {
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
	env := newMeasuredEnvironment(metrics)
	Register(env)
	end := env.Now().Add(blockedFor)
	env.RegisterActivityWithOptions(func(_ context.Context, request api.ReleaseRequest) (api.Remains, error) {
		if request.Wiped {
			return api.Remains{Removal: &api.Removal{}}, nil
		}
		return api.Remains{Wipe: &api.Job{Steps: make([]api.Step, 1)}}, nil
	}, activity.RegisterOptions{Name: "ReleaseTask"})
	located := api.Located{Ref: recorded, Owner: "alpha"}
	for name, result := range map[string]any{
		"CreateJob": api.JobRef{Name: "wipe"}, "ObserveJob": api.Observation{Results: []api.StepResult{{}}}, "ShowStall": nil,
		"CondemnVolume": located, "VacateVolume": nil, "DestroyVolume": nil, "ForgetVolume": nil,
		"CondemnSnapshot": located, "DestroySnapshot": nil, "ForgetSnapshot": nil,
	} {
		env.RegisterActivityWithOptions(func(context.Context, any) (any, error) {
			if name == b.stuck && env.Now().Before(end) {
				return b.result, b.err
			}
			return result, nil
		}, activity.RegisterOptions{Name: name})
	}

	env.ExecuteWorkflow(b.workflow, b.argument)

	require.NoError(t, env.GetWorkflowError())
	return metrics.count.Load()
}

func TestOnlyALongBlockedUndoIsCountedAsOverdue(t *testing.T) {
	offline := temporal.NewTimeoutError(enums.TIMEOUT_TYPE_SCHEDULE_TO_START, nil)
	for name, b := range map[string]blockedUndo{
		"a wipe's Job is refused": {
			workflow: api.WorkflowRelease, argument: api.Stray{}, stuck: "CreateJob", err: failure.Classify(api.Waitf(api.CauseQuota, "exceeded quota")),
		},
		"a wipe's Pod has no node": {
			workflow: api.WorkflowRelease, argument: api.Stray{}, stuck: "ObserveJob", result: api.Observation{Wait: api.Waitf(api.CauseSchedule, "no node fits")},
		},
		"a volume's owner is offline":   {workflow: api.WorkflowDeleteVolume, argument: api.Deletion{Ref: wanted}, stuck: "DestroyVolume", err: offline},
		"a snapshot's owner is offline": {workflow: api.WorkflowDeleteSnapshot, argument: api.Deletion{Ref: wanted}, stuck: "DestroySnapshot", err: offline},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Zero(t, b.timesOverdue(t, undoOverdue/2))
			assert.Positive(t, b.timesOverdue(t, 2*time.Hour))
		})
	}
}

func TestAReleaseWaitsThreeDaysForAStoreThatIsDownAndNotForOneThatRefuses(t *testing.T) {
	for _, down := range []bool{true, false} {
		env := newEnvironment()
		Register(env)
		began := env.Now()
		for name, stand := range map[string]any{
			"CreateJob": func(context.Context, api.JobRequest) (api.JobRef, error) { return api.JobRef{}, nil },
			"ObserveJob": func(context.Context, api.RunningJob) (api.Observation, error) {
				return api.Observation{Results: []api.StepResult{{Error: "the store failed", Untidy: down}}}, nil
			},
			"ReleaseTask": func(_ context.Context, request api.ReleaseRequest) (api.Remains, error) {
				if request.Tidied {
					return api.Remains{Removal: &api.Removal{}}, nil
				}
				return api.Remains{Tidy: &api.Job{Steps: []api.Step{{Kind: api.StepTidy}}}}, nil
			},
		} {
			env.RegisterActivityWithOptions(stand, activity.RegisterOptions{Name: name})
		}

		env.ExecuteWorkflow(api.WorkflowRelease, api.Stray{})

		require.NoError(t, env.GetWorkflowError())
		assert.Equal(t, down, env.Now().Sub(began) >= 72*time.Hour)
		assert.Less(t, env.Now().Sub(began), 74*time.Hour)
	}
}
