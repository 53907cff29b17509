package starter

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"

	"github.com/stowage-dev/stowage/api"
)

// readTimeout bounds one read of a container's log, within the time that the server gives a request.
const readTimeout = 20 * time.Second

// LogsOption adjusts [Client.Logs].
type LogsOption func(*LogCursor)

// WithFollow makes [Client.Logs] write output as it is produced, until the
// task's state is final.
func WithFollow() LogsOption {
	return func(c *LogCursor) { c.Follow = true }
}

// Logs writes the output of a task's executors, of every attempt, in order and byte for byte. Without an archive, that is
// the recorded tail of each finished executor, and what the node has of a running one.
// Where bytes are missing or an executor is retried, a line on stderr that starts with "stowage:" says so.
func (f follower) Logs(ctx context.Context, id api.TaskID, stdout, stderr io.Writer, options ...LogsOption) error {
	var cursor LogCursor
	for _, apply := range options {
		apply(&cursor)
	}
	to := map[api.Stream]io.Writer{api.Stdout: stdout, api.Stderr: stderr}
	for pause, found := time.Duration(0), false; ; {
		select {
		case <-ctx.Done():
			return taskError(id, ctx.Err())
		case <-time.After(pause):
		}
		pause = min(max(pause*5/4, minPollInterval), maxPollInterval)
		page, err := f.source.ReadLogs(ctx, id, cursor)
		if errors.Is(err, ErrUnavailable) && found && cursor.Follow {
			continue
		} else if err != nil {
			return err
		}
		for _, chunk := range page.Chunks {
			if _, err := to[chunk.Stream].Write(chunk.Data); err != nil {
				return fmt.Errorf("write the task's %s: %w", chunk.Stream, err)
			}
			pause = minPollInterval
		}
		if found, cursor = true, page.Next; page.Done {
			return nil
		} else if page.More {
			pause = 0
		}
	}
}

// ReadLogs returns the output that follows a cursor. [Client.Logs] joins such pages.
func (c *Client) ReadLogs(ctx context.Context, id api.TaskID, cursor LogCursor) (LogPage, error) {
	record, err := c.Get(ctx, id)
	switch {
	case err != nil:
		return LogPage{}, err
	case record.Partial && cursor.Follow:
		return LogPage{Next: cursor}, nil
	case record.Partial:
		return LogPage{}, taskError(id, fmt.Errorf("%w: %s", ErrUnavailable, waitingForWorker))
	}
	read := func(request api.OutputRequest) (api.OutputPage, error) { return c.readOutput(ctx, id, request) }
	page, err := nextLogPage(c.findOutput(ctx, record), cursor, read)
	if err != nil && cursor.Follow {
		page, err = nextLogPage(newOutput(record, nil, err), cursor, read)
	}
	if err != nil {
		return LogPage{}, taskError(id, fmt.Errorf("%w: %w", ErrUnavailable, err))
	}
	if page.Done && page.Next.Asked && record.Status.State.Final() {
		_ = c.temporal.SignalWorkflow(ctx, id.OutputID(), "", api.SignalDone, nil) // It ends by itself, too.
	}
	return page, nil
}

// ReadLogs returns the output that follows a cursor.
func (r *Remote) ReadLogs(ctx context.Context, id api.TaskID, cursor LogCursor) (LogPage, error) {
	return about[LogPage](ctx, r, id, message{method: http.MethodPost, path: RemotePath + "/tasks/%s/output", body: encode(cursor)})
}

// readOutput reads a container's log through the one workflow that serves all who follow its task.
func (c *Client) readOutput(ctx context.Context, id api.TaskID, request api.OutputRequest) (page api.OutputPage, _ error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	update, err := c.temporal.UpdateWithStartWorkflow(ctx, client.UpdateWithStartWorkflowOptions{
		StartWorkflowOperation: c.temporal.NewWithStartWorkflowOperation(client.StartWorkflowOptions{
			ID: id.OutputID(), TaskQueue: api.PoolControl.Queue(), StaticSummary: "Read the output of task " + string(id),
			WorkflowIDConflictPolicy: enums.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING,
		}, api.WorkflowFollowOutput),
		UpdateOptions: client.UpdateWorkflowOptions{UpdateName: api.UpdateReadOutput, Args: []any{request}, WaitForStage: client.WorkflowUpdateStageCompleted},
	})
	if err == nil {
		err = update.Get(ctx, &page)
	}
	return page, refusal(ctx, err)
}
