package tasks_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// noGrace lets a sweep act at once, and keeps the Schedule from doing so first.
var noGrace = map[string]string{"sweep.grace": "0", "sweep.interval": "87600h"}

// sweep runs "stowage sweep", and returns its orphans by task.
func sweep(t *testing.T, in *harness.Installation, flags ...string) map[api.TaskID]api.Orphan {
	t.Helper()
	outcome := in.CLI(t, "", append([]string{"sweep", "-o", "json"}, flags...)...)
	require.Zero(t, outcome.ExitCode, outcome.Stderr)
	orphans := map[api.TaskID]api.Orphan{}
	for _, orphan := range fromJSON[api.SweepReport](t, outcome.Stdout).Orphans {
		orphans[orphan.TaskID] = orphan
	}
	return orphans
}

func TestASweepCollectsATerminatedTaskAndNothingElse(t *testing.T) {
	t.Parallel()
	in := harness.Install(t, harness.Options{
		Document: base + boundPair + profiles(map[string]string{"parked": nowhere}), ClusterRules: volumeRights, Settings: noGrace,
	})
	// The neighbor's tasks share the namespace, and have no workflow that this installation can see.
	neighbor := harness.Install(t, harness.Options{
		Document: base + nowhere + boundPair + "  JobsNamespace: " + in.Namespace, ClusterRules: volumeRights, Settings: noGrace, Stopped: true,
	})
	in.Apply(t, neighbor.Expand(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: neighbor},
  subjects: [{kind: ServiceAccount, name: stowage, namespace: "${NAMESPACE}"}], roleRef: {kind: Role, name: `+in.Namespace+`}}`))
	neighbor.Start(t)

	orphaned := in.Submit(t, in.Script("sleep 100000"))
	living, theirs := parked(t, in, "parked"), parked(t, neighbor, "")
	lookalike := api.TaskID(harness.Name("lookalike"))
	for _, manifest := range foreign {
		in.Apply(t, strings.ReplaceAll(manifest, "${ID}", string(lookalike)))
	}
	in.Await(t, orphaned, harness.Running)
	terminate(t, in.Stowage, orphaned)
	terminate(t, neighbor.Stowage, theirs)
	before := map[api.TaskID][]string{}
	for _, id := range []api.TaskID{orphaned, living, theirs, lookalike} {
		before[id] = in.Objects(t, id)
		require.Subset(t, before[id], pairOf(id))
	}

	found := sweep(t, in, "--dry-run")
	assert.Equal(t, map[api.TaskID]api.Orphan{orphaned: {TaskID: orphaned, Objects: before[orphaned], Outcome: api.SweepFound}}, found)
	assert.Equal(t, before[orphaned], in.Objects(t, orphaned))

	assert.Len(t, sweep(t, in), 1)
	awaitGone(t, in.Stowage, orphaned)
	assertWiped(t, in.Stowage, orphaned)
	for _, id := range []api.TaskID{living, theirs, lookalike} {
		assert.Equal(t, before[id], in.Objects(t, id))
	}
	assert.Empty(t, sweep(t, in))

	in.Cancel(t, living)
	sweep(t, neighbor)
	awaitGone(t, in.Stowage, theirs)
}

func TestTheScheduleCollectsATerminatedTask(t *testing.T) {
	t.Parallel()
	in := harness.Install(t, harness.Options{
		Document: base + nowhere + boundPair, ClusterRules: volumeRights, Settings: map[string]string{"sweep.interval": "5s"},
	})
	id := parked(t, in, "")
	terminate(t, in.Stowage, id)
	awaitGone(t, in.Stowage, id)
}

func TestASweepLeavesAPausedTaskAlone(t *testing.T) {
	t.Parallel()
	in := harness.Install(t, harness.Options{Document: base + nowhere + boundPair, ClusterRules: volumeRights, Settings: noGrace})
	id, service := parked(t, in, ""), in.Temporal.WorkflowService()
	before := in.Objects(t, id)
	_, err := service.PauseWorkflowExecution(harness.Context(t), &workflowservice.PauseWorkflowExecutionRequest{
		Namespace: in.TemporalNamespace, WorkflowId: string(id), RequestId: harness.Name("pause"), Identity: "test", Reason: "a test",
	})
	require.NoError(t, err)

	assert.Empty(t, sweep(t, in))
	assert.Equal(t, before, in.Objects(t, id))

	_, err = service.UnpauseWorkflowExecution(harness.Context(t), &workflowservice.UnpauseWorkflowExecutionRequest{
		Namespace: in.TemporalNamespace, WorkflowId: string(id), RequestId: harness.Name("unpause"), Identity: "test", Reason: "a test",
	})
	require.NoError(t, err)
	in.Cancel(t, id)
}
