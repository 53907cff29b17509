package workflows

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/activities/failure"
	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/payload"
)

const (
	maxEvents, maxHistoryBytes = 51_200, 50 << 20
	longWait                   = 3 * 365 * 24 * time.Hour
)

// longRun is a workflow with one step that is stuck for longWait.
type longRun struct {
	workflow string
	argument any
	stuck    string
	// result and err are what that step gives meanwhile.
	result any
	err    error
	// events is what the history holds at the start, and bytes what each step adds to it.
	events, bytes int
}

// run keeps the history's measures itself, which the test environment does not.
func (r longRun) run(t *testing.T) (events, bytes int) {
	t.Helper()
	env := newEnvironment()
	Register(env)
	grow := func(moreEvents, moreBytes int) {
		events, bytes = events+moreEvents, bytes+moreBytes
		env.SetCurrentHistoryLength(events)
		env.SetCurrentHistorySize(bytes)
	}
	grow(r.events, 0)
	// Each is followed by a workflow task, of three events.
	env.SetOnTimerScheduledListener(func(string, time.Duration) { grow(2+3, 0) })
	env.SetOnActivityStartedListener(func(*activity.Info, context.Context, converter.EncodedValues) { grow(3+3, r.bytes) })

	located, end := payload.Located{Ref: recorded, Owner: "alpha"}, env.Now().Add(longWait)
	for name, result := range map[string]any{
		"CreateJob": payload.JobRef{Name: "worker"}, "ProvisionStorage": nil, "ObserveJob": payload.Observation{Results: []payload.StepResult{{}}},
		"ReleaseTask": payload.Remains{Removal: &payload.Removal{}}, "ShowStall": nil,
		"CondemnVolume": located, "VacateVolume": nil, "DestroyVolume": nil, "ForgetVolume": nil,
	} {
		env.RegisterActivityWithOptions(func(context.Context, any) (any, error) {
			if name == r.stuck && env.Now().Before(end) && events < maxEvents && bytes < maxHistoryBytes {
				return r.result, r.err
			}
			return result, nil
		}, activity.RegisterOptions{Name: name})
	}
	env.OnActivity(planner.PlanTask, mock.Anything, mock.Anything).Return(payload.Plan{Jobs: []payload.Job{{Steps: []payload.Step{{Kind: payload.StepExecutor}}}}}, nil)

	env.ExecuteWorkflow(r.workflow, r.argument)

	require.NoError(t, env.GetWorkflowError())
	assert.WithinRange(t, env.Now(), end, end.Add(longWait/50), "the end of the wait must still be noticed")
	return events, bytes
}

func TestAWaitOfYearsFitsInItsHistory(t *testing.T) {
	task := api.Submission{Task: tes.Task{Executors: make([]tes.Executor, 1)}}
	blocked := failure.Classify(api.Waitf(api.CauseOther, "the claim has a finalizer"))
	running := payload.Observation{Running: true}
	offline := temporal.NewTimeoutError(enums.TIMEOUT_TYPE_SCHEDULE_TO_START, nil)
	for name, r := range map[string]longRun{
		"a task that runs":          {workflow: api.WorkflowTask, argument: task, stuck: "ObserveJob", result: running},
		"after a storm of wakes":    {workflow: api.WorkflowTask, argument: task, stuck: "ReleaseTask", err: blocked, events: maxEvents / 4},
		"a release of a large plan": {workflow: api.WorkflowRelease, argument: payload.Stray{}, stuck: "ReleaseTask", err: blocked, bytes: 32 << 10},
		"an offline owner":          {workflow: api.WorkflowDeleteVolume, argument: api.Deletion{Ref: wanted}, stuck: "DestroyVolume", err: offline},
	} {
		t.Run(name, func(t *testing.T) {
			events, bytes := r.run(t)
			t.Logf("%d events, %d MiB", events, bytes>>20)
			assert.Less(t, events, maxEvents)
			assert.Less(t, bytes, maxHistoryBytes)
		})
	}
}

func TestTheLargestJobWaitsForYearsInAFewTries(t *testing.T) {
	const jobBytes = 2 << 20
	for name, cause := range map[string]error{
		"a full quota":   failure.Classify(api.Waitf(api.CauseQuota, "exceeded quota")),
		"a dead webhook": temporal.NewNonRetryableApplicationError("failed calling webhook", "", nil),
		"no worker":      temporal.NewTimeoutError(enums.TIMEOUT_TYPE_SCHEDULE_TO_START, nil),
	} {
		t.Run(name, func(t *testing.T) {
			env := newEnvironment()
			tries, covered := 0, time.Duration(0)
			env.RegisterActivityWithOptions(func(ctx context.Context, _ payload.JobRequest) (payload.JobRef, error) {
				info := activity.GetInfo(ctx)
				if info.Attempt == 1 {
					tries++
				}
				if info.Attempt == 1 && tries > 1 {
					covered += info.ScheduleToCloseTimeout / 2
				}
				if covered < longWait && tries*jobBytes < maxHistoryBytes {
					return payload.JobRef{}, cause
				}
				return payload.JobRef{}, nil
			}, activity.RegisterOptions{Name: "CreateJob"})

			env.ExecuteWorkflow(func(ctx workflow.Context) error {
				runner := jobRunner{waiter: &waiter{journal: &journal{}}, tally: newTally(0)}
				_, err := runner.create(ctx, payload.Job{Steps: make([]payload.Step, 1)})
				return err
			})

			require.NoError(t, env.GetWorkflowError())
			assert.Greater(t, tries, 10, "the test environment gives an activity with no limit a long one")
			assert.Less(t, tries*jobBytes, maxHistoryBytes)
		})
	}
}

func TestAFullLogKeepsItsStartAndItsEnd(t *testing.T) {
	var j journal
	newEnvironment().ExecuteWorkflow(func(ctx workflow.Context) error {
		for i := range 1000 {
			j.note(ctx, "%d", i)
		}
		return nil
	})
	require.Len(t, j.Log, 120)
	assert.Equal(t, []string{"0", "999"}, []string{j.Log[0].Message, j.Log[119].Message})
}
