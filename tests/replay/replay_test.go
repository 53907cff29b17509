// Package replay holds histories that real runs have written, and stored plans
// and records. Every later release must replay and open them, or it would
// strand the work that is running when it is installed.
package replay

import (
	"bytes"
	"compress/gzip"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/workflows"
)

// histories returns each recorded history by its name.
func histories(t *testing.T) map[string]*historypb.History {
	t.Helper()
	names, err := filepath.Glob("testdata/*.json.gz")
	require.NoError(t, err)
	require.NotEmpty(t, names)
	found := map[string]*historypb.History{}
	for _, name := range names {
		zipped, err := os.ReadFile(name)
		require.NoError(t, err)
		unzipped, err := gzip.NewReader(bytes.NewReader(zipped))
		require.NoError(t, err, name)
		found[strings.TrimSuffix(filepath.Base(name), ".json.gz")], err = client.HistoryFromJSON(unzipped, client.HistoryJSONOptions{})
		require.NoError(t, err, name)
	}
	return found
}

func TestEveryRecordedHistoryReplays(t *testing.T) {
	for name, history := range histories(t) {
		t.Run(name, func(t *testing.T) {
			started := history.GetEvents()[0].GetWorkflowExecutionStartedEventAttributes()
			replayer, err := worker.NewWorkflowReplayerWithOptions(worker.WorkflowReplayerOptions{DisableDeadlockDetection: true})
			require.NoError(t, err)
			workflows.Register(replayer)
			assert.NoError(t, replayer.ReplayWorkflowHistoryWithOptions(log.NewStructuredLogger(slog.New(slog.DiscardHandler)), history,
				worker.ReplayWorkflowHistoryOptions{OriginalExecution: workflow.Execution{ID: started.GetWorkflowId(), RunID: started.GetOriginalExecutionRunId()}}))
		})
	}
}
