package starter

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"go.temporal.io/api/serviceerror"

	"github.com/stowage-dev/stowage/api"
)

// ErrNotKept says that a task has no kept workspace.
var ErrNotKept = errors.New("it has no kept workspace")

// ListKept returns the workspaces that outlive their tasks. It reads the
// cluster, through a worker, so it also finds those whose task's record is gone.
func (c *Client) ListKept(ctx context.Context) ([]api.KeptWorkspace, error) {
	return c.ListKeptOf(ctx, "")
}

// ListKeptOf is [Client.ListKept] for the tasks that owner submitted.
func (c *Client) ListKeptOf(ctx context.Context, owner string) ([]api.KeptWorkspace, error) {
	all := []api.KeptWorkspace{}
	for query := (api.KeptQuery{Owner: owner}); ; query.After = all[len(all)-1].TaskID {
		page, err := c.readKept(ctx, query)
		if err != nil {
			return nil, fmt.Errorf("list the kept workspaces: %w", err)
		}
		if all = append(all, page...); len(page) < api.KeptPageSize {
			return all, nil
		}
	}
}

// GetKept returns a task's kept workspace, or [ErrNotKept]. For a rerun that only
// uploads, that is the workspace of the task that it reruns.
func (c *Client) GetKept(ctx context.Context, id api.TaskID) (api.KeptWorkspace, error) {
	keeper, err := c.keeperOf(ctx, id)
	if err != nil {
		return api.KeptWorkspace{}, err
	}
	kept, err := c.keptBy(ctx, keeper)
	if err != nil {
		err = taskError(id, err)
	}
	return kept, err
}

func (c *Client) keptBy(ctx context.Context, keeper api.TaskID) (api.KeptWorkspace, error) {
	kept, err := c.readKept(ctx, api.KeptQuery{TaskID: keeper})
	if len(kept) == 0 {
		return api.KeptWorkspace{}, cmp.Or(err, ErrNotKept)
	}
	return kept[0], nil
}

// Release gives up a task's kept workspace, and returns when it is gone. Once
// begun, that goes on even if ctx ends, and a later call waits for the same release.
func (c *Client) Release(ctx context.Context, id api.TaskID) error {
	if err := c.awaitEnded(ctx, id); err != nil {
		return err
	}
	keeper, err := c.keeperOf(ctx, id)
	if err != nil {
		return err
	}
	release := fmt.Sprintf("kept/%s/release", keeper)
	if _, err = c.keptBy(ctx, keeper); err == nil {
		_, err = call[any](ctx, c, api.WorkflowReleaseKept, release, 0, keeper)
	} else if errors.Is(err, ErrNotKept) {
		if earlier := c.temporal.GetWorkflow(ctx, release, "").Get(ctx, nil); !is[*serviceerror.NotFound](earlier) {
			err = earlier
		}
	}
	if err != nil {
		return taskError(id, refusal(ctx, err))
	}
	return nil
}

// awaitEnded waits until a task whose state is final has also kept or released its storage.
func (c *Client) awaitEnded(ctx context.Context, id api.TaskID) error {
	task, err := c.Describe(ctx, id)
	if err == nil && task.State.Final() {
		_, err = c.WaitReleased(ctx, id)
	}
	if errors.Is(err, ErrNotFound) || errors.Is(err, ErrNotReleased) {
		return nil
	}
	return err
}

// keeperOf returns the task whose storage holds this task's files.
func (c *Client) keeperOf(ctx context.Context, id api.TaskID) (api.TaskID, error) {
	if id.Validate() != nil {
		return "", taskError(id, ErrNotFound)
	}
	var submission api.Submission
	task, err := c.Describe(ctx, id)
	if err == nil {
		submission, err = c.history.submission(ctx, task.run)
	}
	switch {
	case submission.Upload != nil:
		return submission.Upload.TaskID, nil
	case err != nil && !errors.Is(err, ErrNotFound):
		return "", err
	}
	return id, nil
}

func (c *Client) readKept(ctx context.Context, query api.KeptQuery) ([]api.KeptWorkspace, error) {
	kept, err := call[[]api.KeptWorkspace](ctx, c, api.WorkflowListKept, "kept/"+rand.Text(), recordReadTimeout, query)
	return kept, refusal(ctx, err)
}
