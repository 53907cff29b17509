//go:build livelab

package live

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTemporalKeepsItsWorkflowsAcrossARestart(t *testing.T) {
	f := newFixture(t)
	workflow := func(args ...string) {
		args = append([]string{"workflow"}, append(args, "--workflow-id", f.namespace)...)
		output, err := f.Command(t.Context(), "temporal", args...).CombinedOutput()
		require.NoError(t, err, "%s", output)
	}
	workflow("start", "--type", "Unserved", "--task-queue", f.namespace)

	require.NoError(t, f.Restart(t.Context(), "temporal"))

	workflow("describe")
	workflow("terminate")
}

func TestRestartingAnUnknownPartListsTheRealOnes(t *testing.T) {
	f := newFixture(t)

	assert.ErrorContains(t, f.Restart(t.Context(), "kublet"), "kubelet")
}
