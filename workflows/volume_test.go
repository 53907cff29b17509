package workflows

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"

	"github.com/stowage-dev/stowage/activities/failure"
	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/tests/workflowenv"
)

var (
	wanted   = v1alpha1.Ref{Namespace: "lab", Name: "data"}
	recorded = v1alpha1.Ref{Namespace: "lab", Name: "data", UID: "1"}
	teardown = []string{"CondemnVolume", "VacateVolume", "DestroyVolume", "ForgetVolume"}
)

// volumeRun runs a volume's workflow against steps that succeed, unless fault says otherwise.
type volumeRun struct {
	*testsuite.TestWorkflowEnvironment
	fault func(step string) error
	// done lists the steps that succeeded, and shown what was shown on the object.
	done, shown []string
}

func newVolumeRun() *volumeRun {
	r := &volumeRun{TestWorkflowEnvironment: workflowenv.New()}
	r.SetTestTimeout(time.Minute)
	Register(r)
	located := payload.Located{Ref: recorded, Owner: "alpha"}
	for name, result := range map[string]any{
		"RecordVolume": recorded, "PlaceVolume": located, "ServeVolume": nil, "PublishVolume": v1alpha1.Volume{},
		"CondemnVolume": located, "VacateVolume": nil, "DestroyVolume": nil, "ForgetVolume": nil,
		"LocateImport": payload.Import{Placement: v1alpha1.Placement{Owner: "alpha"}}, "InspectImport": 1 << 20, "PlaceImport": nil,
		"GrantGrowth": located, "RevokeGrowth": nil, "SyncVolume": nil,
	} {
		r.RegisterActivityWithOptions(func(context.Context, any) (any, error) {
			if err := r.fault(name); err != nil {
				return nil, failure.Classify(err)
			}
			r.done = append(r.done, name)
			return result, nil
		}, activity.RegisterOptions{Name: name})
	}
	r.RegisterActivityWithOptions(func(_ context.Context, stall payload.Stall) error {
		r.shown = append(r.shown, stall.Message)
		return nil
	}, activity.RegisterOptions{Name: "ShowStall"})
	return r
}

// failAt fails one step with err, as often as times says.
func (r *volumeRun) failAt(step string, err error, times int) *volumeRun {
	r.fault = func(name string) error {
		if name != step || times == 0 {
			return nil
		}
		times--
		return err
	}
	return r
}

func TestACreateOrAnImportThatFailsAtAnyStepIsUndone(t *testing.T) {
	for workflow, steps := range map[string][]string{
		api.WorkflowCreateVolume: {"RecordVolume", "PlaceVolume", "ServeVolume", "PublishVolume"},
		api.WorkflowImportVolume: {"RecordVolume", "PlaceImport", "ServeVolume", "PublishVolume"},
	} {
		for _, step := range steps {
			r := newVolumeRun().failAt(step, api.Permanentf("no"), 1)
			r.ExecuteWorkflow(workflow, api.VolumeRequest{Ref: wanted})
			require.ErrorContains(t, r.GetWorkflowError(), "no")
			assert.Equal(t, teardown, r.done[len(r.done)-len(teardown):], "%s, failing at %s", workflow, step)
		}
	}
}

func TestACreateThatIsCanceledWhileItWaitsIsUndone(t *testing.T) {
	r := newVolumeRun().failAt("ServeVolume", api.Waitf(api.CauseOther, "the pool is suspended"), -1)
	r.RegisterDelayedCallback(r.CancelWorkflow, time.Hour)
	r.ExecuteWorkflow(api.WorkflowCreateVolume, api.VolumeRequest{Ref: wanted})
	assert.True(t, temporal.IsCanceledError(r.GetWorkflowError()), r.GetWorkflowError())
	assert.Equal(t, append([]string{"RecordVolume", "PlaceVolume"}, teardown...), r.done)
	assert.Equal(t, []string{"the pool is suspended"}, r.shown, "a wait is shown once")
}

func TestARecordThatItsUserAppliedIsMarkedAsFailedAndNeverDeleted(t *testing.T) {
	r := newVolumeRun().failAt("PlaceVolume", api.Permanentf("no pool"), 1)
	r.ExecuteWorkflow(api.WorkflowCreateVolume, api.VolumeRequest{Ref: recorded})
	require.Error(t, r.GetWorkflowError())
	assert.Equal(t, []string{"RecordVolume"}, r.done)
	assert.Equal(t, []string{"no pool"}, r.shown)
}

func TestADeletionThatHasBegunOutlastsCancellationAndPermanentErrors(t *testing.T) {
	r := newVolumeRun().failAt("DestroyVolume", api.Permanentf("no proof of ownership"), 20)
	r.RegisterDelayedCallback(r.CancelWorkflow, 5*time.Second)
	r.ExecuteWorkflow(api.WorkflowDeleteVolume, api.Deletion{Ref: wanted})
	require.NoError(t, r.GetWorkflowError())
	assert.Equal(t, teardown, r.done)
	assert.Equal(t, []string{"no proof of ownership", ""}, r.shown)
}

func TestAGrowthIsRevokedOnlyUntilItIsGranted(t *testing.T) {
	for step, done := range map[string][]string{"GrantGrowth": {"RevokeGrowth"}, "SyncVolume": {"GrantGrowth"}} {
		r := newVolumeRun().failAt(step, api.Permanentf("no"), 1)
		r.ExecuteWorkflow(api.WorkflowExpandVolume, api.Growth{Volume: wanted, Bytes: 1 << 30})
		require.Error(t, r.GetWorkflowError())
		assert.Equal(t, done, r.done)
	}
}

func TestTheReasonOfARefusalReachesTheWorkflowsCaller(t *testing.T) {
	for _, reason := range []api.Reason{api.ReasonForbidden, ""} {
		r := newVolumeRun().failAt("RecordVolume", &api.PermanentError{Reason: reason, Message: "no"}, 1)
		r.ExecuteWorkflow(api.WorkflowCreateVolume, api.VolumeRequest{Ref: wanted})
		require.ErrorContains(t, r.GetWorkflowError(), "no")
		assert.Equal(t, reason, api.ReasonOf(r.GetWorkflowError()))
	}
}
