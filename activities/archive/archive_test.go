package archive

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/task/archive"
	"github.com/stowage-dev/stowage/starter"
	"github.com/stowage-dev/stowage/tests/standin"
)

func TestMain(m *testing.M) { standin.Main(m) }

func start(t *testing.T, temporal client.Client, id string) {
	t.Helper()
	_, err := temporal.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{ID: id, TaskQueue: api.PoolControl.Queue()}, api.WorkflowTask, api.Submission{})
	require.NoError(t, err)
}

func TestCatchingUpStoresEachMissingTaskOnceAndComesBackToOneThatFailed(t *testing.T) {
	temporal, store := standin.Connect(t, standin.Idle), archive.Archive{URL: "file://" + t.TempDir()}
	for _, id := range []string{"hard", "easy"} {
		start(t, temporal, id)
		require.NoError(t, temporal.TerminateWorkflow(t.Context(), id, "", ""))
	}
	start(t, temporal, "running")
	var stored atomic.Int32
	refusal := errors.New("refused")
	a := &Activities{Temporal: temporal, Installation: "here", ArchiveRecord: func(ctx context.Context, id api.TaskID, runID string) error {
		if id == "hard" && refusal != nil {
			return refusal
		}
		stored.Add(1)
		return starter.New(temporal, starter.WithArchive(api.Archive(store))).ArchiveRecord(ctx, id, runID)
	}}
	catchUp := func() error {
		progress, err := a.progress(t.Context(), store)
		require.NoError(t, err)
		return a.catchUp(t.Context(), store, progress)
	}
	standin.Eventually(t, func(c *assert.CollectT) {
		require.ErrorIs(c, catchUp(), refusal)
		assert.EqualValues(c, 1, stored.Load())
	})

	// An unfinished search is resumed with its own end, which the failure must hold back.
	first, err := temporal.ListWorkflow(t.Context(), &workflowservice.ListWorkflowExecutionsRequest{Query: "ExecutionStatus = 'Terminated'", PageSize: 1})
	require.NoError(t, err)
	require.NoError(t, store.PutProgress(t.Context(), a.Installation, archive.Progress{Page: first.GetNextPageToken(), Next: time.Now().Add(time.Hour)}))
	require.ErrorIs(t, catchUp(), refusal)
	refusal = nil
	for range 2 {
		require.NoError(t, catchUp())
		assert.EqualValues(t, 2, stored.Load())
	}
	progress, err := a.progress(t.Context(), store)
	require.NoError(t, err)
	assert.False(t, progress.Since.IsZero(), "the next search leaves out what this one has covered")
}

func TestLogsExpireOnlyWithTheLastTaskThatHadTheirID(t *testing.T) {
	dir, limit := t.TempDir(), time.Now()
	a, store := &Activities{Temporal: standin.Connect(t, standin.Served)}, archive.Archive{URL: "file://" + dir}
	put := func(id api.TaskID, closed time.Time) {
		logs := "logs/n/" + string(id)
		require.NoError(t, os.MkdirAll(filepath.Join(dir, logs), 0o700))
		require.NoError(t, store.PutRecord(t.Context(), archive.Key{Closed: closed, ID: id, RunID: "r"}, archive.Ended{Logs: logs}, []byte("{}")))
	}
	for _, id := range []api.TaskID{"once", "archived-again", "running-again"} {
		put(id, limit.Add(-time.Hour))
	}
	put("archived-again", limit.Add(time.Minute))
	start(t, a.Temporal, "running-again")

	require.NoError(t, a.expire(t.Context(), store, limit))

	logs, _ := filepath.Glob(dir + "/logs/n/*")
	assert.Equal(t, []string{dir + "/logs/n/archived-again", dir + "/logs/n/running-again"}, logs)
	records, _ := filepath.Glob(dir + "/records/*/*")
	assert.Len(t, records, 1)
}
