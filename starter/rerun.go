package starter

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// ErrNotRerunnable says that a task has no state to resume from.
var ErrNotRerunnable = errors.New("cannot be rerun")

// Rerun starts a new task that resumes a failed one at the step that failed, in
// a clone of its workspace as it was before that step. Nothing is staged again,
// and the executors that had finished keep their results. The failed task's
// workspace must be a ZFS dataset that its retention policy has kept.
func (c *Client) Rerun(ctx context.Context, id api.TaskID, options ...SubmitOption) (api.TaskID, error) {
	task, err := c.Describe(ctx, id)
	if err != nil {
		return "", err
	}
	if task.State != tes.ExecutorError && task.State != tes.SystemError {
		return "", fmt.Errorf("task %s %w: it is %s, and only a task that failed can be", id, ErrNotRerunnable, task.State)
	}
	record, err := c.WaitReleased(ctx, id)
	if err != nil && !errors.Is(err, ErrNotReleased) {
		return "", err
	}
	switch status := record.Status; {
	case status.Checkpoint == nil || status.RetainedUntil.IsZero():
		return "", fmt.Errorf("task %s %w: no snapshot of its workspace was kept; that takes a dataset as the workspace, "+
			"a Kubernetes.Retention that keeps failures, and staging that succeeded", id, ErrNotRerunnable)
	case time.Now().After(status.RetainedUntil):
		// The task's record has closed, and cannot know whether its retention was extended since.
		if kept, err := c.stillKept(ctx, status.Checkpoint); err != nil {
			return "", err
		} else if !kept {
			return "", fmt.Errorf("task %s %w: its workspace expired at %s", id, ErrNotRerunnable, status.RetainedUntil.Format(time.RFC3339))
		}
	}
	resume := func(o *submitOptions) {
		o.resume = record.Status.Checkpoint
		o.note = fmt.Sprintf("this is a rerun of task %s", id)
	}
	return c.Submit(ctx, record.Task, append([]SubmitOption{WithOwner(record.Owner), resume}, options...)...)
}

func (c *Client) stillKept(ctx context.Context, checkpoint *api.Checkpoint) (bool, error) {
	for _, name := range checkpoint.Snapshots {
		var page v1alpha1.SnapshotList
		err := c.readRecords(ctx, api.WorkflowListSnapshots, api.RecordQuery{Namespace: checkpoint.Namespace, Name: name}, &page)
		if err != nil || len(page.Items) == 0 {
			return false, err
		}
	}
	return true, nil
}
