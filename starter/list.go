package starter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/workflowservice/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/api/tes"
)

// The page sizes of TES.
const (
	DefaultPageSize = 256
	MaxPageSize     = 2047
)

// maxCallSize is the most that Temporal returns at once.
const maxCallSize = 1000

// Filter selects the tasks that match all of its non-empty fields, exactly and
// with regard to case.
type Filter struct {
	NamePrefix string
	State      tes.State
	// Tags must all be present. An empty value matches any value.
	Tags map[string]string
	// Owner may be [api.NoOwner].
	Owner string
	// Run is as [tes.Task.Run] names it.
	Run string
}

// ListRequest asks for one page of tasks.
type ListRequest struct {
	Filter
	// PageSize is at most MaxPageSize. Zero selects DefaultPageSize.
	PageSize int
	// PageToken is the NextPageToken of the previous page with the same
	// Filter, from any Client.
	PageToken string
}

func (r ListRequest) size() int { return cmp.Or(r.PageSize, DefaultPageSize) }

// List returns one page of tasks: the open ones first, and the newest first
// among each kind. Of more than 256 open tasks, the older may wait for the page
// on which their age puts them. A task is on exactly one page, even if it closes
// between two. List reads Temporal's index, which lags by a moment.
func (c *Client) List(ctx context.Context, request ListRequest) (Page, error) {
	from, err := request.validate()
	if err != nil {
		return Page{}, err
	}
	query := request.query()
	if from.last != (place{}) {
		query += " AND StartTime < " + timeLiteral(from.last.time().Add(time.Microsecond))
	}
	// The index has another order than the page, so read on for as long as a task that
	// belongs on the page may follow. Twice the page is usually enough to rule that out.
	page, size, floor := Page{request: request, from: from}, 2*request.size()+len(from.ahead), ""
	for cursor := []byte(nil); ; size = maxCallSize {
		// A cursor holds only the last task's place in the index, so it serves a narrower query too.
		var found []Summary
		if found, cursor, err = c.search(ctx, query+floor, min(size, maxCallSize), cursor); err != nil {
			return Page{}, fmt.Errorf("list tasks: %w", err)
		}
		if page = page.add(found); len(cursor) == 0 || page.followingAhead {
			return page, nil
		}
		if page.following != nil {
			oldest := placeOf(*page.following).time()
			if slices.ContainsFunc(found, func(task Summary) bool { return task.Closed && task.closedAt.Before(oldest) }) {
				return page, nil // All that follow closed before that, and so began before it.
			}
			floor = " AND StartTime >= " + timeLiteral(oldest)
		}
	}
}

// All yields each task that matches, once, in the order of [Client.List]. An
// error ends the sequence.
func (f follower) All(ctx context.Context, filter Filter) iter.Seq2[Summary, error] {
	return func(yield func(Summary, error) bool) {
		// The first page is quick, and the rest take few calls.
		for request := (ListRequest{Filter: filter}); ; request.PageSize = MaxPageSize {
			page, err := f.source.List(ctx, request)
			if err != nil {
				yield(Summary{}, err)
				return
			}
			for _, task := range page.Tasks {
				if !yield(task, nil) {
					return
				}
			}
			if request.PageToken = page.NextPageToken; request.PageToken == "" {
				return
			}
		}
	}
}

func (c *Client) search(ctx context.Context, query string, size int, cursor []byte) (found []Summary, next []byte, err error) {
	if err := c.visibility.Wait(ctx); err != nil {
		return nil, nil, cmp.Or(ctx.Err(), fmt.Errorf("%w: too many lists are waiting their turn", ErrUnavailable))
	}
	response, err := c.temporal.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{
		Query:         query,
		PageSize:      int32(size),
		NextPageToken: cursor,
	})
	if err != nil {
		return nil, nil, classify(ctx, err)
	}
	for _, info := range response.GetExecutions() {
		task, err := c.summarize(ctx, info)
		if errors.Is(err, ErrNotFound) {
			continue
		} else if err != nil {
			return nil, nil, err
		}
		if task.ID.Validate() == nil {
			found = append(found, task)
		}
	}
	return found, response.GetNextPageToken(), nil
}

// validate returns the position within the page token.
func (r ListRequest) validate() (from position, err error) {
	var faults fault.List
	if r.State != "" && !slices.Contains(tes.States(), r.State) {
		faults.Add("state", "%.64q must be one of %v", r.State, tes.States())
	}
	if r.PageSize < 0 || r.PageSize > MaxPageSize {
		faults.Add("page_size", "%d must be from 1 to %d", r.PageSize, MaxPageSize)
	}
	if r.PageToken != "" {
		var valid bool
		if from, valid = parseToken(r.PageToken, r.query()); !valid {
			faults.Add("page_token", "must be the token of the previous page of a list with the same filters")
		}
	}
	return from, faults.Err()
}

// Matches reports whether the filter selects a task.
func (f Filter) Matches(task Summary) bool {
	for key, want := range f.Tags {
		if value, ok := task.Tags[key]; !ok || (want != "" && value != want) {
			return false
		}
	}
	return strings.HasPrefix(task.Name, f.NamePrefix) &&
		(f.State == "" || task.State == f.State) &&
		(f.Run == "" || task.Run() == f.Run) &&
		(f.Owner == "" || cmp.Or(task.Owner, api.NoOwner) == f.Owner)
}
