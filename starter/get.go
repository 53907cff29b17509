package starter

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/api"
)

const (
	queryTimeout = 2 * time.Second
	// A client reads a finished task once and acts on its exit codes, so those
	// are worth a longer wait. This outlasts the five seconds for which Temporal
	// tries a worker that has gone, but not py-tes's own timeout of ten.
	finalQueryTimeout = 7 * time.Second

	concurrentReads = 8

	waitingForWorker = "no worker of Stowage's control pool has answered"
)

// Describe returns a task's current state. It is the cheap way to poll: it
// needs no worker, and it does not lag as [Client.List] does. Like every call
// that takes an ID, it turns to the archive only for a task that Temporal does not have.
func (c *Client) Describe(ctx context.Context, id api.TaskID) (Summary, error) {
	task, err := c.describeLive(ctx, id)
	if !errors.Is(err, ErrNotFound) {
		return task, err
	}
	record, runID, err := c.findArchived(ctx, run{workflowID: string(id)})
	if err != nil {
		return Summary{}, err
	}
	return Summary{
		ID: id, State: record.Status.State, Name: record.Task.Name, Owner: record.Owner, Tags: record.Task.Tags,
		Created: record.Created, Closed: true, run: run{workflowID: string(id), runID: runID},
	}, nil
}

// Get returns a task's record. It needs no worker, unless the task's history holds no
// status, as for one that version 1 began. If none answers then, the record is Partial.
func (c *Client) Get(ctx context.Context, id api.TaskID) (Record, error) {
	var record Record
	task, err := c.describeLive(ctx, id)
	if err == nil {
		record, err = c.readWhole(ctx, task)
	}
	if errors.Is(err, ErrNotFound) {
		record, _, err = c.findArchived(ctx, run{workflowID: string(id), runID: task.run.runID})
	}
	return record, err
}

// readWhole is readLive, and also finds out how far a terminated task had come.
func (c *Client) readWhole(ctx context.Context, task Summary) (Record, error) {
	record, err := c.readLive(ctx, task, true)
	if err != nil || !leftNoStatus(record.Status) {
		return record, err
	}
	// A workflow that was terminated returned nothing.
	last, found, err := c.history.savedStatus(ctx, task)
	if err != nil {
		return Record{}, taskError(task.ID, err)
	}
	if !found {
		last, _ = c.query(ctx, task, enums.QUERY_REJECT_CONDITION_NONE)
	}
	record.Status = carryOver(last, record)
	return record, nil
}

// Records returns the records of tasks that [Client.List] or [Client.Describe]
// found, in order, without those that have expired since. It is faster than
// calling [Client.Get] for each.
func (c *Client) Records(ctx context.Context, tasks []Summary) ([]Record, error) {
	records := make([]Record, len(tasks))
	var unanswered atomic.Int32
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentReads)
	for i, task := range tasks {
		group.Go(func() (err error) {
			if !task.Closed || task.run.runID == "" {
				task, err = c.Describe(ctx, task.ID)
			}
			if err == nil {
				// One silent task may be stuck, but many mean that no worker is up.
				records[i], err = c.read(ctx, task, unanswered.Load() < concurrentReads/2)
			}
			if records[i].Partial {
				unanswered.Add(1)
			}
			if errors.Is(err, ErrNotFound) {
				return nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(records, func(r Record) bool { return r.ID == "" }), nil
}

// read completes a summary. It troubles a worker only if ask is set.
func (c *Client) read(ctx context.Context, task Summary, ask bool) (Record, error) {
	record, err := c.readLive(ctx, task, ask)
	if errors.Is(err, ErrNotFound) {
		record, _, err = c.findArchived(ctx, task.run)
	}
	return record, err
}

// readLive is read for a task whose history Temporal still has.
func (c *Client) readLive(ctx context.Context, task Summary, ask bool) (Record, error) {
	submission, err := c.history.submission(ctx, task.run)
	if err != nil {
		return Record{}, taskError(task.ID, err)
	}
	record := Record{
		ID:       task.ID,
		Task:     submission.Task,
		Warnings: submission.Warnings,
		Archived: submission.Archived,
		Owner:    submission.Owner,
		Created:  task.Created,
	}
	if !task.Closed {
		var found bool
		if record.Status, found, err = c.history.savedStatus(ctx, task); err != nil {
			return Record{}, taskError(task.ID, err)
		} else if found {
			if task.stalled {
				record.Status.Waiting = waitingForWorker
			}
			return record, nil
		}
	}
	if ask && !task.Closed {
		// A worker would replay the whole history to answer for a closed workflow.
		if status, answered := c.query(ctx, task, enums.QUERY_REJECT_CONDITION_NOT_OPEN); answered {
			record.Status = status
			return record, nil
		}
		// The workflow may have closed, or moved on, in the meantime.
		if task, err = c.describeLive(ctx, task.ID); err != nil {
			return Record{}, err
		}
	}
	if !task.Closed {
		record.Status, record.Partial = api.Status{State: task.State, Waiting: waitingForWorker}, true
		return record, nil
	}
	record.Closed = true
	if record.Status, err = c.history.finalStatus(ctx, task); err != nil {
		return Record{}, taskError(task.ID, err)
	}
	return record, nil
}

// query asks a worker for a task's status. Why there is no answer does not
// matter: if Temporal itself is at fault, the caller's next call says so.
func (c *Client) query(ctx context.Context, task Summary, reject enums.QueryRejectCondition) (status api.Status, answered bool) {
	timeout := queryTimeout
	if task.State.Final() {
		timeout = finalQueryTimeout
	}
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(timeout, time.Until(deadline)/2)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	response, err := c.temporal.QueryWorkflowWithOptions(ctx, &client.QueryWorkflowWithOptionsRequest{
		WorkflowID:           task.run.workflowID,
		RunID:                task.run.runID,
		QueryType:            api.QueryStatus,
		QueryRejectCondition: reject,
	})
	if err != nil || response.QueryRejected != nil {
		return api.Status{}, false
	}
	answered = response.QueryResult.Get(&status) == nil
	return status, answered
}
