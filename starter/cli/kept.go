package cli

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/starter"
)

// keptTimeout bounds a question about kept workspaces. Only a worker can answer
// it, and a task's record must show without one.
const keptTimeout = 3 * time.Second

// getWithWorkspace returns a task's record with today's expiry of its workspace.
// A task whose record is gone is shown from its workspace.
func (s taskSession) getWithWorkspace(ctx context.Context, id api.TaskID) (starter.Record, error) {
	record, err := s.Get(ctx, id)
	if err != nil && !errors.Is(err, starter.ErrNotFound) || err == nil && (!record.Closed || record.Status.Released && record.Status.RetainedUntil.IsZero()) {
		return record, err
	}
	ctx, cancel := context.WithTimeout(ctx, keptTimeout)
	defer cancel()
	switch kept, keptErr := s.GetKept(ctx, id); {
	case errors.Is(keptErr, starter.ErrNotKept):
		record.Status.RetainedUntil = time.Time{}
	case keptErr != nil:
	case err == nil:
		record.Status.RetainedUntil = kept.Until
	default:
		status := api.Status{State: kept.Outcome.State, Released: true, RetainedUntil: kept.Until}
		if upload := kept.Outcome.Upload; upload != nil {
			status.Executors = upload.Executors
		}
		return starter.Record{ID: id, Task: kept.Task, Archived: kept.Archived, Owner: kept.Outcome.Owner, Created: kept.Created, Status: status, Closed: true}, nil
	}
	return record, err
}

// markKept sets RetainedUntil on the tasks whose workspaces are kept.
func (s taskSession) markKept(cmd *cobra.Command, tasks []starter.Summary) {
	if !slices.ContainsFunc(tasks, func(task starter.Summary) bool { return task.State.Final() }) {
		return
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), keptTimeout)
	defer cancel()
	all, err := s.ListKept(ctx)
	if err != nil {
		say(cmd, "no worker said which workspaces are kept")
	}
	until := map[api.TaskID]time.Time{}
	for _, kept := range all {
		until[kept.TaskID] = kept.Until
	}
	for i := range tasks {
		tasks[i].RetainedUntil = until[tasks[i].ID]
	}
}

// listKept lists the tasks whose workspaces are kept, whether or not they still have a record.
func (s taskSession) listKept(ctx context.Context) ([]starter.Summary, error) {
	all, err := s.ListKept(ctx)
	tasks := []starter.Summary{}
	for _, kept := range all {
		task, err := s.Describe(ctx, kept.TaskID)
		if errors.Is(err, starter.ErrNotFound) {
			task = starter.Summary{ID: kept.TaskID, State: kept.Outcome.State, Created: kept.Created, Closed: true}
		} else if err != nil {
			return nil, err
		}
		task.RetainedUntil = kept.Until
		tasks = append(tasks, task)
	}
	slices.SortFunc(tasks, func(a, b starter.Summary) int { return a.RetainedUntil.Compare(b.RetainedUntil) })
	return tasks, err
}
