package volumeset

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/tests/workflowenv"
)

// runSet runs VolumeSet against plans that come from next, and steps that all succeed.
func runSet(next func(*testsuite.TestWorkflowEnvironment) payload.SetPlan) *testsuite.TestWorkflowEnvironment {
	env := workflowenv.New()
	env.SetTestTimeout(time.Minute)
	env.RegisterWorkflow(VolumeSet)
	env.RegisterActivityWithOptions(func(context.Context, api.SetRef) (payload.SetPlan, error) { return next(env), nil }, activity.RegisterOptions{Name: "PlanSet"})
	env.RegisterActivityWithOptions(func(context.Context, payload.SetChange) error { return nil }, activity.RegisterOptions{Name: "ChangeSet"})
	env.ExecuteWorkflow(api.WorkflowVolumeSet, api.SetRef{Namespace: "shop", Name: "db"})
	return env
}

func TestASetThatNeverRestsContinuesAsNew(t *testing.T) {
	events := 0
	env := runSet(func(env *testsuite.TestWorkflowEnvironment) payload.SetPlan {
		events += 500
		env.SetCurrentHistoryLength(events)
		return payload.SetPlan{Waiting: "the Pod db-0 is not ready"}
	})
	assert.True(t, workflow.IsContinueAsNewError(env.GetWorkflowError()), env.GetWorkflowError())
}

func TestNewsThatArrivesDuringASetsLastLookEarnsAnother(t *testing.T) {
	looks := 0
	env := runSet(func(env *testsuite.TestWorkflowEnvironment) payload.SetPlan {
		if looks++; looks == 1 {
			env.SignalWorkflow(api.SignalWake, nil)
		}
		return payload.SetPlan{}
	})
	require.NoError(t, env.GetWorkflowError())
	assert.Equal(t, 2, looks)
}

func TestASetsStepThatNeverTakesEffectIsRetriedAfterAPause(t *testing.T) {
	var looks []time.Time
	env := runSet(func(env *testsuite.TestWorkflowEnvironment) payload.SetPlan {
		if looks = append(looks, env.Now()); len(looks) == 3 {
			return payload.SetPlan{}
		}
		return payload.SetPlan{Steps: []payload.SetStep{{Action: payload.SetScaleStatefulSet, Name: "db"}}}
	})
	require.NoError(t, env.GetWorkflowError())
	assert.GreaterOrEqual(t, looks[2].Sub(looks[1]), time.Second)
}
