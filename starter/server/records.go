package server

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/starter"
)

// This file serves starter.Remote with what TES has no form for. The same rules say who may see a task.

// routeOwn returns the endpoints of a resource below starter.RemotePath, or nil.
func (h *handler) routeOwn(resource string) map[string]endpoint {
	switch resource {
	case "/tasks":
		return map[string]endpoint{http.MethodGet: h.summaries}
	case "/report":
		return map[string]endpoint{http.MethodGet: h.runReport}
	case "/kept":
		return map[string]endpoint{http.MethodGet: h.listKept}
	}
	rest, found := strings.CutPrefix(resource, "/tasks/")
	if !found {
		return nil
	}
	id, part, _ := strings.Cut(rest, "/")
	t := taskHandler{handler: h, id: api.TaskID(id)}
	if methods := t.routeLogs(part); methods != nil {
		return methods
	}
	return map[string]map[string]endpoint{
		"":        {http.MethodGet: t.summary},
		"record":  {http.MethodGet: t.record},
		"kept":    {http.MethodGet: t.kept},
		"rerun":   {http.MethodPost: t.rerun},
		"release": {http.MethodPost: t.release},
	}[part]
}

// ownerFilter is "" for a caller who sees every task.
func (r request) ownerFilter() string {
	if r.seesAll() {
		return ""
	}
	return r.caller.name
}

func (h *handler) summaries(ctx context.Context, r request) (any, error) {
	query := readParameters(r.URL.RawQuery)
	wanted := query.listRequest(r.run)
	if err := query.faults.Err(); err != nil {
		return nil, err
	}
	wanted.Owner = cmp.Or(query.first("owner"), r.ownerFilter())
	if !r.sees(wanted.Owner) {
		return starter.Page{Tasks: []starter.Summary{}}, nil
	}
	return h.page(ctx, wanted)
}

func (h *handler) listKept(ctx context.Context, r request) (any, error) {
	return h.client.ListKeptOf(ctx, r.ownerFilter())
}

// taskHandler serves the parts of one task.
type taskHandler struct {
	*handler
	id api.TaskID
}

func (t taskHandler) summary(ctx context.Context, r request) (any, error) {
	return t.find(ctx, r, t.id)
}

func (t taskHandler) record(ctx context.Context, r request) (any, error) {
	if _, err := t.find(ctx, r, t.id); err != nil {
		return nil, err
	}
	return t.client.Get(ctx, t.id)
}

func (t taskHandler) kept(ctx context.Context, r request) (any, error) {
	if err := t.checkOwner(ctx, r); err != nil {
		return nil, err
	}
	return t.client.GetKept(ctx, t.id)
}

func (t taskHandler) rerun(ctx context.Context, r request) (any, error) {
	if err := t.checkOwner(ctx, r); err != nil {
		return nil, err
	}
	// The operator may have taken the task's profile from its owner since.
	stillAllowed := func(task tes.Task) error { return r.checkProfile(task.Resources.Parameter(tes.StorageProfile)) }
	id, err := t.client.Rerun(ctx, t.id, starter.WithIdempotencyKey(r.Header.Get(idempotencyHeader)), starter.WithCheck(stillAllowed))
	if err != nil {
		return nil, err
	}
	t.remember(ctx, id)
	t.options.Logger.InfoContext(ctx, "task rerun", "task", id, "of", t.id, "caller", r.caller.name)
	return createResponse{ID: id}, nil
}

func (t taskHandler) release(ctx context.Context, r request) (any, error) {
	if err := t.checkOwner(ctx, r); err != nil {
		return nil, err
	}
	t.options.Logger.InfoContext(ctx, "release of a workspace requested", "task", t.id, "caller", r.caller.name)
	err := t.client.Release(ctx, t.id)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = problemf(http.StatusGatewayTimeout, "the release has not ended yet; ask again to wait for it")
	}
	return struct{}{}, err
}

// checkOwner is as find, but also knows a task by its kept workspace, which can outlast its record.
func (t taskHandler) checkOwner(ctx context.Context, r request) error {
	task, err := t.client.Describe(ctx, t.id)
	if errors.Is(err, starter.ErrNotFound) {
		var kept api.KeptWorkspace
		kept, err = t.client.GetKept(ctx, t.id)
		task.Owner = kept.Outcome.Owner
	}
	if errors.Is(err, starter.ErrNotKept) || err == nil && !r.sees(task.Owner) {
		return starter.ErrNotFound
	}
	return err
}
