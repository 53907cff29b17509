package harness

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/starter"
)

// Kept waits until a task is released, and checks that it ended in the given
// state and kept its workspace. A test that fails releases it.
func (s *Stowage) Kept(t testing.TB, id api.TaskID, want tes.State) starter.Record {
	t.Helper()
	s.Await(t, id, Released)
	record, err := s.Client.Get(Context(t), id)
	require.NoError(t, err)
	require.Equal(t, want, record.Status.State, "task %s:\n%s\n%+v", id, Log(record.Status), Streams(record.Status))
	require.NotZero(t, record.Status.RetainedUntil, "task %s kept nothing:\n%s", id, Log(record.Status))
	t.Cleanup(func() {
		if t.Failed() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), Patience)
			defer cancel()
			_ = s.Client.Release(ctx, id) // The test may have got that far.
		}
	})
	assert.Contains(t, s.Objects(t, id), "Job/"+string(id))
	assert.Empty(t, s.Pods(t, id))
	return record
}

// Release gives up a kept workspace, and checks that nothing is left.
func (s *Stowage) Release(t testing.TB, id api.TaskID) {
	t.Helper()
	require.NoError(t, s.Client.Release(Context(t), id))
	assert.Empty(t, s.Objects(t, id))
}

// RunKept is Submit, Kept and then Release.
func (s *Stowage) RunKept(t testing.TB, task tes.Task, want tes.State) starter.Record {
	t.Helper()
	record := s.Kept(t, s.Submit(t, task), want)
	s.Release(t, record.ID)
	return record
}

// Rerun runs "stowage task rerun", and returns the new task.
func (s *Stowage) Rerun(t testing.TB, id api.TaskID) api.TaskID {
	t.Helper()
	outcome := s.CLI(t, "", "task", "rerun", string(id))
	require.Zero(t, outcome.ExitCode, outcome.Stderr)
	rerun := api.TaskID(strings.TrimSpace(outcome.Stdout))
	t.Cleanup(func() { _ = s.Client.Cancel(context.WithoutCancel(t.Context()), rerun) })
	return rerun
}

// FinishUpload waits until a rerun that only uploads has closed, and checks that
// it is complete and that neither it nor the task that kept the files left anything.
func (s *Stowage) FinishUpload(t testing.TB, rerun, keeper api.TaskID) starter.Record {
	t.Helper()
	record := s.Finish(t, rerun, tes.Complete)
	require.NoError(t, s.Temporal.GetWorkflow(t.Context(), string(rerun), "").Get(Context(t), nil))
	assert.Empty(t, s.Objects(t, keeper))
	return record
}
