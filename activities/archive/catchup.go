package archive

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/task/archive"
)

const (
	// indexLag is how long after its end a task may first be listed as closed, and still be found.
	indexLag = time.Hour
	// Temporal gives at most this many at once, and lets a namespace list ten times a second.
	listPage  = 1000
	listPause = 500 * time.Millisecond
)

// catchUp compares Temporal's list of the tasks that have closed since the last whole search with the archive's,
// and stores what is missing. A task that fails stays within the next search.
func (a *Activities) catchUp(ctx context.Context, store archive.Archive, progress archive.Progress) error {
	ctx, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	if len(progress.Page) == 0 {
		progress.Next = time.Now().Add(-indexLag)
	}
	var failed failures
	stored := storedRuns{store: store, byHour: map[time.Time]map[string]bool{}}
	for pace := rate.NewLimiter(rate.Every(listPause), 1); ; {
		// This comes first, so that an archive which cannot be written costs Temporal nothing.
		if err := cmp.Or(store.PutProgress(ctx, a.Installation, progress), pace.Wait(ctx)); err != nil {
			return cmp.Or(failed.err(), err)
		}
		page, err := a.listClosed(ctx, progress)
		if err != nil {
			return fmt.Errorf("list the closed tasks: %w", err)
		}
		missing, err := stored.without(ctx, page.GetExecutions())
		if err != nil {
			return err
		}
		a.archiveAll(ctx, missing, &failed)
		if failed.count > 0 && failed.oldest.Before(progress.Next) {
			progress.Next = failed.oldest
		}
		if progress.Page = page.GetNextPageToken(); len(progress.Page) == 0 {
			err := store.PutProgress(ctx, a.Installation, archive.Progress{Since: progress.Next})
			return cmp.Or(failed.err(), err)
		}
	}
}

func (a *Activities) listClosed(ctx context.Context, progress archive.Progress) (*workflowservice.ListWorkflowExecutionsResponse, error) {
	since := time.Unix(max(progress.Since.Unix(), 0), 0).UTC().Format(time.RFC3339)
	request := &workflowservice.ListWorkflowExecutionsRequest{
		// The SQL stores take an open workflow for one that closes in the year 9999.
		Query:    fmt.Sprintf("WorkflowType = '%s' AND CloseTime >= '%s' AND CloseTime < '2200-01-01T00:00:00Z'", api.WorkflowTask, since),
		PageSize: listPage, NextPageToken: progress.Page,
	}
	page, err := a.Temporal.ListWorkflow(ctx, request)
	if err != nil && len(progress.Page) > 0 {
		// Temporal may have changed its store since it gave the token, and has no error of its own for that.
		request.NextPageToken = nil
		return a.Temporal.ListWorkflow(ctx, request)
	}
	return page, err
}

func (a *Activities) archiveAll(ctx context.Context, tasks []*workflow.WorkflowExecutionInfo, failed *failures) {
	var group errgroup.Group
	group.SetLimit(concurrentTasks)
	for _, task := range tasks {
		group.Go(func() error {
			execution := task.GetExecution()
			failed.add(task.GetCloseTime().AsTime(), a.ArchiveRecord(ctx, api.TaskID(execution.GetWorkflowId()), execution.GetRunId()))
			return nil
		})
	}
	_ = group.Wait()
}

// storedRuns holds the Temporal run IDs that the archive has, for each hour that it has been asked about.
type storedRuns struct {
	store  archive.Archive
	byHour map[time.Time]map[string]bool
}

// without returns those of the closed tasks that the archive lacks.
func (s storedRuns) without(ctx context.Context, tasks []*workflow.WorkflowExecutionInfo) (missing []*workflow.WorkflowExecutionInfo, _ error) {
	for _, task := range tasks {
		hour := task.GetCloseTime().AsTime().Truncate(time.Hour)
		if s.byHour[hour] == nil {
			keys, err := s.store.KeysOfHour(ctx, hour)
			if err != nil {
				return nil, err
			}
			s.byHour[hour] = map[string]bool{}
			for _, key := range keys {
				s.byHour[hour][key.RunID] = true
			}
		}
		if !s.byHour[hour][task.GetExecution().GetRunId()] {
			missing = append(missing, task)
		}
	}
	return missing, nil
}
