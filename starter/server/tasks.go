package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/strict"
	"github.com/stowage-dev/stowage/starter"
)

const (
	idempotencyHeader = "Idempotency-Key"
	concurrentReads   = 8
)

type createResponse struct {
	ID api.TaskID `json:"id"`
}

type listResponse struct {
	Tasks         []tes.Task `json:"tasks"`
	NextPageToken string     `json:"next_page_token,omitempty"`
}

func (h *handler) create(ctx context.Context, r request) (any, error) {
	body, err := readBody(r)
	if err != nil {
		return nil, err
	}
	task, err := h.parse(ctx, body)
	if err == nil {
		err = r.bindProfile(&task)
	}
	if err != nil {
		return nil, err
	}
	r.bindRun(&task)
	// Admit judges the task that the workflow will get.
	submission, err := starter.Prepare(task)
	if err != nil {
		return nil, err
	}
	if err := h.options.Admit(submission.Task); err != nil {
		return nil, fmt.Errorf("admit the task: %w", err)
	}
	id, err := h.client.Submit(ctx, task,
		starter.WithOwner(r.caller.name), starter.WithIdempotencyKey(r.Header.Get(idempotencyHeader)))
	if err != nil {
		return nil, err
	}
	h.remember(ctx, id)
	h.options.Logger.InfoContext(ctx, "task submitted", "task", id, "caller", r.caller.name)
	return createResponse{ID: id}, nil
}

func (h *handler) parse(ctx context.Context, body []byte) (tes.Task, error) {
	if err := h.limits.parsing.Acquire(ctx, 1); err != nil {
		return tes.Task{}, err
	}
	defer h.limits.parsing.Release(1)
	return strict.Task(body)
}

func readBody(r request) ([]byte, error) {
	body, err := io.ReadAll(r.Body)
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, problemf(http.StatusRequestEntityTooLarge,
			"the body is over the limit of %d bytes; pass large content by URL", tooLarge.Limit)
	}
	switch _, refused := errors.AsType[*problemError](err); {
	case refused:
		return nil, err
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, problemf(http.StatusRequestTimeout, "the body did not arrive in time")
	case err != nil:
		return nil, problemf(http.StatusBadRequest, "the body could not be read: %v", err)
	}
	return body, nil
}

func (h *handler) get(id api.TaskID) endpoint {
	return func(ctx context.Context, r request) (any, error) {
		query := readParameters(r.URL.RawQuery)
		view := query.view()
		if err := query.faults.Err(); err != nil {
			return nil, err
		}
		found, err := h.find(ctx, r, id)
		if err != nil {
			return nil, err
		}
		tasks, err := h.show(ctx, r, view, []starter.Summary{found}, true)
		if err != nil {
			return nil, err
		}
		if len(tasks) == 0 {
			return nil, starter.ErrNotFound
		}
		return tasks[0], nil
	}
}

func (h *handler) cancel(id api.TaskID) endpoint {
	return func(ctx context.Context, r request) (any, error) {
		if _, err := h.find(ctx, r, id); err != nil {
			return nil, err
		}
		if err := h.client.Cancel(ctx, id); err != nil {
			return nil, err
		}
		h.options.Logger.InfoContext(ctx, "task cancellation requested", "task", id, "caller", r.caller.name)
		return struct{}{}, nil
	}
}

func (h *handler) list(ctx context.Context, r request) (any, error) {
	query := readParameters(r.URL.RawQuery)
	view, wanted := query.view(), query.listRequest(r.run)
	if err := query.faults.Err(); err != nil {
		return nil, err
	}
	wanted.Owner = r.ownerFilter()
	if view != viewMinimal {
		// A whole record can take megabytes, and the page is held in memory.
		wanted.PageSize = min(wanted.PageSize, starter.DefaultPageSize)
	}
	page, err := h.page(ctx, wanted)
	if err != nil {
		return nil, err
	}
	tasks, err := h.show(ctx, r, view, page.Tasks, false)
	if err != nil {
		return nil, err
	}
	if wanted.State != "" {
		// A record is fresher than the index that found it.
		tasks = slices.DeleteFunc(tasks, func(task tes.Task) bool { return task.State != wanted.State })
	}
	return listResponse{Tasks: tasks, NextPageToken: page.NextPageToken}, nil
}

func (h *handler) page(ctx context.Context, wanted starter.ListRequest) (starter.Page, error) {
	page, err := h.lists(ctx, wanted)
	if err != nil {
		return starter.Page{}, err
	}
	return h.states.correct(h.withRecent(ctx, page, wanted.Filter), wanted.State), nil
}

// find returns a task that the caller may see. Any other task does not exist
// for them, so that its ID gives nothing away.
func (h *handler) find(ctx context.Context, r request, id api.TaskID) (starter.Summary, error) {
	task, err := h.client.Describe(ctx, id)
	if err != nil {
		return task, err
	}
	if !r.sees(task.Owner) {
		return starter.Summary{}, starter.ErrNotFound
	}
	h.states.advance(task)
	return task, nil
}

// show returns tasks as this request's client should see them. Unless whole is set, a large task lacks its inputs.
func (h *handler) show(ctx context.Context, r request, v view, found []starter.Summary, whole bool) ([]tes.Task, error) {
	tasks := make([]tes.Task, 0, len(found))
	if v == viewMinimal {
		for _, task := range found {
			tasks = append(tasks, tes.Task{ID: string(task.ID), State: task.State})
		}
	} else {
		records, err := h.client.Records(ctx, found)
		if err != nil {
			return nil, err
		}
		for _, record := range records {
			h.states.advance(starter.Summary{ID: record.ID, Created: record.Created, State: record.Status.State})
			if whole && record.Archived != nil {
				if err := h.limits.holdReply(ctx, r.Request, record.Archived.Bytes); err != nil {
					return nil, err
				}
				record = h.client.WithInputs(ctx, record)
			}
			if whole && v == viewFull {
				record = h.client.WithLiveTails(ctx, record)
			}
			tasks = append(tasks, v.of(record))
		}
	}
	if !r.legacy {
		return tasks, nil
	}
	return tasks, h.backport(ctx, tasks)
}

// backport takes from tasks what TES 0.4 lacks, because py-tes throws on a
// field or a state that it does not know.
func (h *handler) backport(ctx context.Context, tasks []tes.Task) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentReads)
	for i := range tasks {
		task := &tasks[i]
		dropNewerFields(task)
		if task.State == tes.Canceling {
			group.Go(func() (err error) {
				task.State, err = h.client.StateBeforeCanceling(ctx, api.TaskID(task.ID))
				if task.State.Final() {
					task.State = tes.Running // It has just ended, but the rest of this view is older.
				}
				return err
			})
		}
	}
	return group.Wait()
}
