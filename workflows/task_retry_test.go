package workflows

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/internal/task/plan"
	"github.com/stowage-dev/stowage/tests/workflowenv"
)

// scripted is a task of one executor in one Pod, whose Jobs are seen as a test says.
type scripted struct {
	*testsuite.TestWorkflowEnvironment
	created  payload.JobRequest
	released payload.ReleaseRequest
	// logsJob is how the Job that saves logs is seen, and logsJobs counts the looks at it.
	logsJob  payload.Observation
	logsJobs int
}

func newScripted(t *testing.T, retries int, observe func(first payload.StepKind) payload.Observation) *scripted {
	t.Helper()
	document := storageconfig.Default()
	document.GenericS3 = []storageconfig.GenericS3{{Anonymous: true}}
	planned, err := plan.Build(plan.Request{ID: "task", Task: scriptedTask, Document: document, Namespace: "batch", WorkerImage: "worker", Limits: payload.Limits{
		Retries: retries, Deadlines: map[api.Cause]time.Duration{api.CauseMount: 10 * time.Minute, api.CauseSchedule: 24 * time.Hour},
	}, Archive: plan.Archive{Archive: api.Archive{URL: "s3://archive"}, MaxLogBytes: 1 << 20}})
	require.NoError(t, err)
	s := &scripted{TestWorkflowEnvironment: workflowenv.New(), logsJob: payload.Observation{Results: make([]payload.StepResult, 1)}}
	Register(s)
	for name, stand := range map[string]any{
		"CreateJob": func(_ context.Context, request payload.JobRequest) (payload.JobRef, error) {
			if request.Job.Steps[0].Kind != payload.StepLogs {
				s.created = request
			}
			return payload.JobRef{}, nil
		},
		"CreateWorker":     func(context.Context, payload.WorkerRequest) (payload.JobRef, error) { return payload.JobRef{}, nil },
		"ProvisionStorage": func(context.Context, payload.ProvisionRequest) error { return nil },
		"ObserveJob": func(_ context.Context, job payload.RunningJob) (payload.Observation, error) {
			if job.Steps[0].Kind == payload.StepLogs {
				s.logsJobs++
				return s.logsJob, nil
			}
			return observe(job.Steps[0].Kind), nil
		},
		"ReleaseTask": func(_ context.Context, request payload.ReleaseRequest) (payload.PendingRelease, error) {
			if s.released = request; request.SaveLogs {
				return payload.PendingRelease{Logs: &payload.Job{Steps: []payload.Step{{Kind: payload.StepLogs}}}}, nil
			}
			return payload.PendingRelease{Removal: &payload.Removal{}}, nil
		},
	} {
		s.RegisterActivityWithOptions(stand, activity.RegisterOptions{Name: name})
	}
	s.OnActivity(planner.PlanTask, mock.Anything, mock.Anything).Return(planned, nil)
	return s
}

func (s *scripted) run() error {
	s.ExecuteWorkflow(api.WorkflowTask, api.Submission{Task: scriptedTask})
	return s.GetWorkflowError()
}

var (
	scriptedTask = tes.Task{Executors: []tes.Executor{{Image: "image", Command: []string{"true"}}}, Outputs: []tes.Output{{Path: "/out/a", URL: "s3://bucket/a"}}}
	noNodeFits   = payload.Observation{Wait: api.Waitf(api.CauseSchedule, "no node fits the volume")}
	podDeleted   = payload.Observation{Lost: "the Pod was deleted"}
)

func TestAWorkspaceOnADeadNodeEndsItsTaskAsAFailedMountWouldAndIsKept(t *testing.T) {
	for nodeFailed, gaveUp := range map[bool]string{true: "gave up after 10m0s", false: "gave up after 24h0m0s"} {
		s := newScripted(t, 3, func(first payload.StepKind) payload.Observation {
			if first == payload.StepRecover {
				return noNodeFits
			}
			return payload.Observation{Lost: "the Pod was deleted", NodeFailed: nodeFailed}
		})

		assert.ErrorContains(t, s.run(), gaveUp+": no node fits the volume")
		assert.NotZero(t, s.released.RetainUntil)
		assert.Nil(t, s.released.Outcome.Upload)
	}
}

func TestExecutorsThatEndedUnseenInAPodThatIsNotReplacedDecideTheOutcome(t *testing.T) {
	for _, last := range []payload.Observation{podDeleted, {Failure: "it passed its deadline", PodLost: true}} {
		for name, c := range map[string]struct {
			recorded     []payload.StepResult
			state        tes.State
			kept, upload bool
		}{
			"it was cut off": {state: tes.SystemError},
			"it succeeded":   {recorded: []payload.StepResult{{}}, state: tes.SystemError, kept: true, upload: true},
			"it failed":      {recorded: []payload.StepResult{{ExecutorResult: api.ExecutorResult{ExitCode: 1}}}, state: tes.ExecutorError, kept: true},
		} {
			s := newScripted(t, 0, func(first payload.StepKind) payload.Observation {
				if first == payload.StepRecover {
					return payload.Observation{Results: []payload.StepResult{{Executors: c.recorded}}}
				}
				return last
			})

			require.Error(t, s.run())
			assert.Equal(t, c.state, s.released.Outcome.State, name)
			assert.Equal(t, c.kept, !s.released.RetainUntil.IsZero(), name)
			assert.Equal(t, c.upload, s.released.Outcome.Upload != nil, name)
		}
	}
}

func TestACancellationEndsTheCheckOfAPodThatIsNotReplaced(t *testing.T) {
	s := newScripted(t, 0, func(first payload.StepKind) payload.Observation {
		if first == payload.StepRecover {
			return noNodeFits
		}
		return podDeleted
	})
	s.RegisterDelayedCallback(s.CancelWorkflow, time.Hour)

	assert.True(t, temporal.IsCanceledError(s.run()))
	assert.Zero(t, s.released.RetainUntil)
}

func TestADeferredUploadRunsInAJobOfItsOwnAndIsRetried(t *testing.T) {
	uploads := 0
	s := newScripted(t, 3, func(first payload.StepKind) payload.Observation {
		if first == payload.StepStage {
			return payload.Observation{Results: []payload.StepResult{{}, {}, {Deferred: true}}}
		}
		if uploads++; uploads == 1 {
			return podDeleted
		}
		return payload.Observation{Results: []payload.StepResult{{}}}
	})

	assert.NoError(t, s.run())
	assert.Equal(t, 2, uploads)
}

func TestUnconfirmedWorkCountsOnlyIfItsImageWasSeen(t *testing.T) {
	for want, images := range map[int]map[int]payload.StartedImage{0: {0: {Digest: "sha256:a"}}, 1: nil} {
		lost := false
		s := newScripted(t, 1, func(first payload.StepKind) payload.Observation {
			switch {
			case first == payload.StepRecover:
				return payload.Observation{Results: []payload.StepResult{{Resumable: true, Unconfirmed: []int{0}}}}
			case lost:
				return payload.Observation{Results: make([]payload.StepResult, 3)}
			}
			lost = true
			return payload.Observation{Lost: "the Pod was deleted", Images: images}
		})

		require.NoError(t, s.run())
		assert.Equal(t, want, s.created.Progress.Attempt.Files, "the attempt whose files count")
	}
}
