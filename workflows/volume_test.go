package workflows

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/mock"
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
	located  = payload.Located{Ref: recorded, Owner: "alpha"}
)

// volumeRun runs a volume's workflow against steps that succeed, unless fault says otherwise.
type volumeRun struct {
	*testsuite.TestWorkflowEnvironment
	fault func(step string) error
	// due holds the operations that are planned, each until the activity that it names has succeeded.
	due []dueOperation
	// done lists the steps that succeeded, and shown what was shown on the object.
	done, shown []string
	// wakes counts the signals that were sent to a request.
	plans, wakes int
}

type dueOperation struct {
	until string
	payload.VolumeOperation
}

func newVolumeRun(due ...dueOperation) *volumeRun {
	r := &volumeRun{TestWorkflowEnvironment: workflowenv.New(), due: due, fault: func(string) error { return nil }}
	r.SetTestTimeout(time.Minute)
	Register(r)
	for name, result := range map[string]any{
		"RecordVolume": recorded, "ConfirmVolume": nil, "AwaitVolume": v1alpha1.Volume{},
		"PlaceVolume": located, "ServeVolume": nil, "PublishVolume": v1alpha1.Volume{},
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
	r.RegisterActivityWithOptions(func(context.Context, v1alpha1.Ref) (payload.VolumePlan, error) {
		r.plans++
		if err := r.fault("PlanVolume"); err != nil {
			return payload.VolumePlan{}, failure.Classify(err)
		}
		plan := payload.VolumePlan{Record: located}
		for _, o := range r.due {
			if !slices.Contains(r.done, o.until) {
				plan.Operations = append(plan.Operations, o.VolumeOperation)
			}
		}
		return plan, nil
	}, activity.RegisterOptions{Name: "PlanVolume"})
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

// drive runs the volume's driver.
func (r *volumeRun) drive() {
	r.OnSignalExternalWorkflow(mock.Anything, mock.Anything, "", api.SignalWake, nil).Return(nil).Run(func(mock.Arguments) { r.wakes++ })
	r.ExecuteWorkflow(api.WorkflowVolume, wanted)
}

func dueUntil(until string, steps ...payload.VolumeStep) dueOperation {
	return dueOperation{until, payload.VolumeOperation{Name: until, Kind: payload.SubjectVolume, Subject: recorded, Steps: steps}}
}

func TestACreateOrAnImportThatFailsAtAnyStepIsUndone(t *testing.T) {
	for workflow, steps := range map[string][]string{
		api.WorkflowCreateVolume: {"RecordVolume", "ConfirmVolume", "AwaitVolume"},
		api.WorkflowImportVolume: {"RecordVolume", "PlaceImport", "AwaitVolume"},
	} {
		for _, step := range steps {
			r := newVolumeRun().failAt(step, api.Permanentf("no"), 1)
			r.ExecuteWorkflow(workflow, api.VolumeRequest{Ref: wanted})
			require.ErrorContains(t, r.GetWorkflowError(), "no")
			assert.Equal(t, []string{"CondemnVolume", "AwaitVolume"}, r.done[len(r.done)-2:], "%s, failing at %s", workflow, step)
		}
	}
}

func TestACreateThatIsCanceledWhileItWaitsIsUndone(t *testing.T) {
	r := newVolumeRun()
	r.fault = func(step string) error {
		if step == "AwaitVolume" && !slices.Contains(r.done, "CondemnVolume") {
			return api.Waitf(api.CauseOther, "the pool is suspended")
		}
		return nil
	}
	r.RegisterDelayedCallback(r.CancelWorkflow, 10*time.Minute)
	r.ExecuteWorkflow(api.WorkflowCreateVolume, api.VolumeRequest{Ref: wanted})
	assert.True(t, temporal.IsCanceledError(r.GetWorkflowError()), r.GetWorkflowError())
	assert.Equal(t, []string{"RecordVolume", "ConfirmVolume", "CondemnVolume", "AwaitVolume"}, r.done)
}

func TestARequestNeverDeletesARecordThatItNamedByUID(t *testing.T) {
	r := newVolumeRun().failAt("AwaitVolume", api.Permanentf("no pool"), 1)
	r.ExecuteWorkflow(api.WorkflowCreateVolume, api.VolumeRequest{Ref: recorded})
	require.ErrorContains(t, r.GetWorkflowError(), "no pool")
	assert.Equal(t, []string{"RecordVolume", "ConfirmVolume"}, r.done)
}

func TestARequestToDeleteOutlastsCancellationOnceItHasMarkedTheRecord(t *testing.T) {
	r := newVolumeRun().failAt("AwaitVolume", api.Permanentf("no proof of ownership"), 20)
	r.RegisterDelayedCallback(r.CancelWorkflow, 5*time.Second)
	r.ExecuteWorkflow(api.WorkflowDeleteVolume, api.Deletion{Ref: wanted})
	require.NoError(t, r.GetWorkflowError())
	assert.Equal(t, []string{"CondemnVolume", "AwaitVolume"}, r.done)
}

func TestARequestToExpandThatIsRefusedReleasesItsRoom(t *testing.T) {
	r := newVolumeRun().failAt("GrantGrowth", api.Permanentf("no"), 1)
	r.ExecuteWorkflow(api.WorkflowExpandVolume, api.Growth{Volume: wanted, Bytes: 1 << 30})
	require.Error(t, r.GetWorkflowError())
	assert.Equal(t, []string{"RevokeGrowth"}, r.done)
}

func TestTheReasonOfARefusalReachesTheWorkflowsCaller(t *testing.T) {
	for _, reason := range []api.Reason{api.ReasonForbidden, ""} {
		r := newVolumeRun().failAt("RecordVolume", &api.PermanentError{Reason: reason, Message: "no"}, 1)
		r.ExecuteWorkflow(api.WorkflowCreateVolume, api.VolumeRequest{Ref: wanted})
		require.ErrorContains(t, r.GetWorkflowError(), "no")
		assert.Equal(t, reason, api.ReasonOf(r.GetWorkflowError()))
	}
}

func TestTheDriverTakesAPlansStepsInOrderAndEndsAtRest(t *testing.T) {
	r := newVolumeRun(dueUntil("PublishVolume", payload.PlaceVolume, payload.ServeVolume, payload.PublishVolume))
	r.drive()
	require.NoError(t, r.GetWorkflowError())
	assert.Equal(t, []string{"PlaceVolume", "ServeVolume", "PublishVolume"}, r.done)
	assert.Equal(t, 2, r.plans)
}

func TestAnOperationThatWaitsIsShownAndHoldsUpNoOther(t *testing.T) {
	r := newVolumeRun(dueUntil("GrantGrowth", payload.GrantGrowth), dueUntil("SyncVolume", payload.SyncVolume)).
		failAt("GrantGrowth", api.Waitf(api.CauseClaim, "no room"), 10)
	r.drive()
	require.NoError(t, r.GetWorkflowError())
	assert.Equal(t, []string{"SyncVolume", "GrantGrowth"}, r.done)
	assert.Equal(t, []string{"no room"}, slices.Compact(r.shown))
	assert.Equal(t, 1, r.wakes, "a request must hear at once that the wait is over")
}

func TestTheDriverUndoesAnOperationThatIsRefused(t *testing.T) {
	growth := dueUntil("RevokeGrowth", payload.GrantGrowth)
	growth.Undo = payload.RevokeGrowth
	r := newVolumeRun(growth).failAt("GrantGrowth", api.Permanentf("no"), -1)
	r.drive()
	require.NoError(t, r.GetWorkflowError())
	assert.Equal(t, []string{"RevokeGrowth"}, r.done)
	assert.Equal(t, []string{"no"}, r.shown)
}

func TestTheDriversDeletionOutlastsPermanentErrors(t *testing.T) {
	deletion := dueUntil("ForgetVolume", payload.DestroyVolume, payload.ForgetVolume)
	deletion.Deletes = true
	r := newVolumeRun(deletion).failAt("DestroyVolume", api.Permanentf("no proof of ownership"), 20)
	r.drive()
	require.NoError(t, r.GetWorkflowError())
	assert.Equal(t, []string{"DestroyVolume", "ForgetVolume"}, r.done)
	assert.Equal(t, []string{"no proof of ownership"}, slices.Compact(r.shown))
}

func TestTheDriverDoesNotSpinOnAnOperationThatChangesNothing(t *testing.T) {
	r := newVolumeRun(dueUntil("never", payload.SyncVolume))
	r.RegisterDelayedCallback(r.CancelWorkflow, time.Minute)
	r.drive()
	assert.True(t, temporal.IsCanceledError(r.GetWorkflowError()), r.GetWorkflowError())
	assert.Less(t, r.plans, 40)
}

func TestAFailureToPlanIsShown(t *testing.T) {
	r := newVolumeRun().failAt("PlanVolume", api.Permanentf("cannot get the claim"), 1)
	r.drive()
	require.ErrorContains(t, r.GetWorkflowError(), "cannot get the claim")
	assert.Equal(t, []string{"cannot get the claim"}, r.shown)
}

func TestARequestForAChangeClearsAnEarlierStallBeforeItWaits(t *testing.T) {
	r := newVolumeRun()
	r.fault = func(step string) error {
		if step == "AwaitVolume" && len(r.shown) == 0 {
			return api.Permanentf("an earlier failure")
		}
		return nil
	}
	r.ExecuteWorkflow(api.WorkflowExpandVolume, api.Growth{Volume: wanted, Bytes: 1 << 30})
	require.NoError(t, r.GetWorkflowError())
}
