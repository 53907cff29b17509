package starter

import (
	"context"
	"errors"
	"fmt"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
)

// ErrNotRerunnable says that a task has no state to resume from.
var ErrNotRerunnable = errors.New("cannot be rerun")

// Rerun starts a new task that resumes a failed one from its kept workspace.
// If only the upload failed, the new task uploads, runs no executor, and then
// releases that workspace. Otherwise it starts at the step that failed, in a
// clone of the workspace as it was before that step, which takes a ZFS dataset
// and a policy that keeps failures. Neither needs the failed task's record.
func (c *Client) Rerun(ctx context.Context, id api.TaskID, options ...SubmitOption) (api.TaskID, error) {
	task, err := c.Describe(ctx, id)
	if err == nil && task.State != tes.ExecutorError && task.State != tes.SystemError {
		return "", fmt.Errorf("task %s %w: it is %s, and only a task that failed can be", id, ErrNotRerunnable, task.State)
	}
	record, recordErr := c.WaitReleased(ctx, id)
	if recordErr != nil && !errors.Is(recordErr, ErrNotReleased) && !errors.Is(recordErr, ErrNotFound) {
		return "", recordErr
	}
	kept, err := c.GetKept(ctx, id)
	switch {
	case errors.Is(err, ErrNotKept) && errors.Is(recordErr, ErrNotFound):
		return "", recordErr
	case errors.Is(err, ErrNotKept):
		return "", fmt.Errorf("task %s %w: its workspace was not kept, or has expired or been released", id, ErrNotRerunnable)
	case err != nil:
		return "", err
	}
	from := kept.Outcome
	if record.Status.Checkpoint != nil && from.Upload == nil {
		from.Checkpoint = record.Status.Checkpoint
	}
	switch {
	case from.Upload == nil && from.Checkpoint == nil:
		return "", fmt.Errorf("task %s %w: more than its upload failed, and no snapshot of its workspace was kept; "+
			"that takes a dataset as the workspace, a Kubernetes.Retention that keeps failures, and staging that succeeded", id, ErrNotRerunnable)
	case from.Upload != nil && len(record.Status.Executors) > 0:
		from.Upload.Executors = record.Status.Executors
	}
	if record.ID != "" {
		kept.Task, kept.Archived, from.Owner = record.Task, record.Archived, record.Owner
	}
	resume := func(o *submitOptions) {
		o.resume, o.upload, o.archived = from.Checkpoint, from.Upload, kept.Archived
		o.note = fmt.Sprintf("this is a rerun of task %s", id)
	}
	return c.Submit(ctx, kept.Task, append([]SubmitOption{WithOwner(from.Owner), resume}, options...)...)
}
