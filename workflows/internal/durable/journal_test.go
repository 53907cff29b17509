package durable

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/tests/workflowenv"
)

func TestAFullLogKeepsItsStartAndItsEnd(t *testing.T) {
	var j Journal
	workflowenv.New().ExecuteWorkflow(func(ctx workflow.Context) error {
		for i := range 1000 {
			j.Note(ctx, "%d", i)
		}
		return nil
	})
	require.Len(t, j.Log, 120)
	assert.Equal(t, []string{"0", "999"}, []string{j.Log[0].Message, j.Log[119].Message})
}
