package starter

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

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

const (
	// maxCallsPerPage bounds the cost of a page whose candidates seldom match.
	maxCallsPerPage = 4
	// maxCallSize is the most that Temporal returns at once.
	maxCallSize = 1000
	sealBytes   = 6
)

// Filter selects the tasks that match all of its non-empty fields, exactly and
// with regard to case.
type Filter struct {
	NamePrefix string
	State      tes.State
	// Tags must all be present. An empty value matches any value.
	Tags  map[string]string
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

// Page is part of a list. It may be short, or empty, without being the last.
type Page struct {
	Tasks []Summary `json:"tasks"`
	// NextPageToken is empty on the last page.
	NextPageToken string `json:"nextPageToken,omitempty"`
}

// List returns one page of tasks: the open ones first, and the newest first
// among each kind. It reads Temporal's index, which lags by a moment, and in
// which a task that closes between two pages can appear on both.
func (c *Client) List(ctx context.Context, request ListRequest) (Page, error) {
	query := request.query()
	cursor, err := request.validate(query)
	if err != nil {
		return Page{}, err
	}
	size := cmp.Or(request.PageSize, DefaultPageSize)
	tasks := []Summary{}
	for range maxCallsPerPage {
		// Temporal's cursor cannot resume within a response, so all of one must fit.
		var found []Summary
		if found, cursor, err = c.search(ctx, query, min(size-len(tasks), maxCallSize), cursor); err != nil {
			return Page{}, fmt.Errorf("list tasks: %w", err)
		}
		for _, task := range found {
			if request.matches(task) {
				tasks = append(tasks, task)
			}
		}
		if len(cursor) == 0 {
			return Page{Tasks: tasks}, nil
		}
		if len(tasks) == size {
			break
		}
	}
	token := base64.RawURLEncoding.EncodeToString(append(seal(query, cursor), cursor...))
	return Page{Tasks: tasks, NextPageToken: token}, nil
}

// All yields each task that matches, once, in the order of [Client.List]. An
// error ends the sequence.
func (f follower) All(ctx context.Context, filter Filter) iter.Seq2[Summary, error] {
	return func(yield func(Summary, error) bool) {
		seen := map[api.TaskID]bool{}
		for request := (ListRequest{Filter: filter}); ; {
			page, err := f.source.List(ctx, request)
			if err != nil {
				yield(Summary{}, err)
				return
			}
			for _, task := range page.Tasks {
				if !seen[task.ID] && !yield(task, nil) {
					return
				}
				seen[task.ID] = true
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

// validate returns Temporal's cursor from within the page token.
func (r ListRequest) validate(query string) (cursor []byte, err error) {
	var faults fault.List
	if r.State != "" && !slices.Contains(tes.States(), r.State) {
		faults.Add("state", "%.64q must be one of %v", r.State, tes.States())
	}
	if r.PageSize < 0 || r.PageSize > MaxPageSize {
		faults.Add("page_size", "%d must be from 1 to %d", r.PageSize, MaxPageSize)
	}
	if r.PageToken != "" {
		token, err := base64.RawURLEncoding.DecodeString(r.PageToken)
		if err != nil || len(token) <= sealBytes || !bytes.Equal(token[:sealBytes], seal(query, token[sealBytes:])) {
			faults.Add("page_token", "must be the token of the previous page of a list with the same filters")
		} else {
			cursor = token[sealBytes:]
		}
	}
	return cursor, faults.Err()
}

// seal catches a damaged or misplaced token. It needs no secret: a cursor only
// says where to resume, and the filter is applied afresh to every page.
func seal(query string, cursor []byte) []byte {
	sum := sha256.Sum256(append([]byte(query), cursor...))
	return sum[:sealBytes]
}

func (f Filter) matches(task Summary) bool {
	for key, want := range f.Tags {
		if value, ok := task.Tags[key]; !ok || (want != "" && value != want) {
			return false
		}
	}
	return strings.HasPrefix(task.Name, f.NamePrefix) &&
		(f.State == "" || task.State == f.State) &&
		(f.Run == "" || task.Run() == f.Run) &&
		(f.Owner == "" || task.Owner == f.Owner)
}
