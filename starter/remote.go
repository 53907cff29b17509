package starter

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
)

// RemotePath is where the TES server serves what [Remote] needs beyond TES.
const RemotePath = "/stowage/v1"

const tesPath = "/ga4gh/tes/v1"

// Remote runs tasks through the TES server, for users who may not reach Temporal. Each of
// its methods is as that of [Client], within what the server lets its user see and do.
type Remote struct {
	follower
	url, authorization string
}

// NewRemote returns a Remote for the server at a URL. authorization is the value of that HTTP header, or "".
func NewRemote(server, authorization string) *Remote {
	r := &Remote{url: strings.TrimSuffix(strings.TrimRight(server, "/"), tesPath), authorization: authorization}
	r.follower = follower{r}
	return r
}

type created struct {
	ID api.TaskID `json:"id"`
}

// Submit takes only the option [WithIdempotencyKey].
func (r *Remote) Submit(ctx context.Context, task tes.Task, options ...SubmitOption) (api.TaskID, error) {
	if err := task.Validate(); err != nil {
		return "", err
	}
	reply, err := exchange[created](ctx, r, message{method: http.MethodPost, path: tesPath + "/tasks", body: encode(task), key: readOptions(options).key})
	return reply.ID, err
}

// Rerun takes only the option [WithIdempotencyKey].
func (r *Remote) Rerun(ctx context.Context, id api.TaskID, options ...SubmitOption) (api.TaskID, error) {
	reply, err := about[created](ctx, r, id, message{method: http.MethodPost, path: RemotePath + "/tasks/%s/rerun", key: readOptions(options).key})
	return reply.ID, err
}

// Describe returns a task's current state.
func (r *Remote) Describe(ctx context.Context, id api.TaskID) (Summary, error) {
	return about[Summary](ctx, r, id, message{path: RemotePath + "/tasks/%s"})
}

// Get returns a task's record.
func (r *Remote) Get(ctx context.Context, id api.TaskID) (Record, error) {
	return about[Record](ctx, r, id, message{path: RemotePath + "/tasks/%s/record"})
}

func (r *Remote) read(ctx context.Context, task Summary, _ bool) (Record, error) {
	return r.Get(ctx, task.ID)
}

// Cancel asks a task to stop.
func (r *Remote) Cancel(ctx context.Context, id api.TaskID) error {
	_, err := about[struct{}](ctx, r, id, message{method: http.MethodPost, path: tesPath + "/tasks/%s:cancel"})
	return err
}

// GetKept returns a task's kept workspace.
func (r *Remote) GetKept(ctx context.Context, id api.TaskID) (api.KeptWorkspace, error) {
	return about[api.KeptWorkspace](ctx, r, id, message{path: RemotePath + "/tasks/%s/kept"})
}

// ListKept returns the workspaces that outlive their tasks.
func (r *Remote) ListKept(ctx context.Context) ([]api.KeptWorkspace, error) {
	return exchange[[]api.KeptWorkspace](ctx, r, message{path: RemotePath + "/kept"})
}

// Release gives up a task's kept workspace, and returns when it is gone.
func (r *Remote) Release(ctx context.Context, id api.TaskID) error {
	// A release can outlast the time that the server gives one request.
	for begun := false; ; begun = true {
		_, err := about[struct{}](ctx, r, id, message{method: http.MethodPost, path: RemotePath + "/tasks/%s/release"})
		if begun && errors.Is(err, ErrNotFound) {
			return nil // Its workspace was all that was left of the task.
		}
		if refusal, _ := errors.AsType[serverError](err); refusal.status != http.StatusGatewayTimeout {
			return err
		}
	}
}

// List returns one page of tasks.
func (r *Remote) List(ctx context.Context, request ListRequest) (Page, error) {
	query := url.Values{
		"name_prefix": {request.NamePrefix}, "state": {string(request.State)}, "owner": {request.Owner}, "run": {request.Run},
		"page_size": {strconv.Itoa(request.PageSize)}, "page_token": {request.PageToken},
	}
	for key, value := range request.Tags {
		query.Add("tag_key", key)
		query.Add("tag_value", value)
	}
	page, err := exchange[Page](ctx, r, message{path: RemotePath + "/tasks?" + query.Encode()})
	// An older server ignores a filter that it does not know, and the caller may cancel what is listed.
	page.Tasks = slices.DeleteFunc(page.Tasks, func(task Summary) bool { return !request.Matches(task) })
	return page, err
}

// RunReport sums up a run.
func (r *Remote) RunReport(ctx context.Context, run, owner string) (RunReport, error) {
	return exchange[RunReport](ctx, r, message{path: RemotePath + "/report?" + url.Values{"run": {run}, "owner": {owner}}.Encode()})
}

// message is a request. Its method is GET by default.
type message struct {
	method, path string
	body         []byte
	// key is for idempotency.
	key string
}

// about exchanges a message whose path has a %s for a task's ID.
func about[T any](ctx context.Context, r *Remote, id api.TaskID, m message) (reply T, err error) {
	if id.Validate() != nil {
		return reply, taskError(id, ErrNotFound)
	}
	m.path = fmt.Sprintf(m.path, id)
	if reply, err = exchange[T](ctx, r, m); err != nil {
		err = taskError(id, err)
	}
	return reply, err
}

func exchange[T any](ctx context.Context, r *Remote, m message) (reply T, err error) {
	request, err := http.NewRequestWithContext(ctx, m.method, r.url+m.path, bytes.NewReader(m.body))
	if err != nil {
		return reply, err
	}
	for name, value := range map[string]string{"Authorization": r.authorization, "Idempotency-Key": m.key, "Content-Type": "application/json"} {
		if value != "" {
			request.Header.Set(name, value)
		}
	}
	var body []byte
	response, err := http.DefaultClient.Do(request)
	if err == nil {
		defer response.Body.Close()
		body, err = io.ReadAll(response.Body)
	}
	switch {
	case err != nil:
		return reply, cmp.Or(ctx.Err(), fmt.Errorf("%w: %w", ErrUnavailable, err))
	case response.StatusCode != http.StatusOK:
		refusal := serverError{status: response.StatusCode, Message: "the server answered " + response.Status}
		_ = json.Unmarshal(body, &refusal) // A proxy's page is not JSON.
		return reply, refusal
	}
	if err := json.Unmarshal(body, &reply); err != nil {
		return reply, fmt.Errorf("%s does not answer as Stowage's server does: %w", r.url, err)
	}
	return reply, nil
}

// serverError is a refusal by the server, in its words.
type serverError struct {
	status  int
	Message string `json:"message"`
}

func (e serverError) Error() string { return e.Message }

func (e serverError) Unwrap() error {
	return map[int]error{
		http.StatusNotFound: ErrNotFound, http.StatusGone: ErrNotKept, http.StatusConflict: ErrKeyReused, http.StatusUnprocessableEntity: ErrNotRerunnable,
		http.StatusTooManyRequests: ErrUnavailable, http.StatusBadGateway: ErrUnavailable,
		http.StatusServiceUnavailable: ErrUnavailable, http.StatusGatewayTimeout: ErrUnavailable,
	}[e.status]
}
