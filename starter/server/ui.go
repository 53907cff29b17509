package server

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/starter"
	"github.com/stowage-dev/stowage/starter/ui"
)

// withDashboard serves the dashboard below ui.Root, and the API everywhere else.
func (h *handler) withDashboard() http.Handler {
	temporalUI := h.options.TemporalUI
	if temporalUI == nil {
		temporalUI = func() (_, _ string) { return "", "" }
	}
	dashboard := ui.New(ui.Options{Client: h.client, Admit: h.admitViewer, Explain: h.explainToViewer, TemporalUI: temporalUI, Timeout: h.options.RequestTimeout})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case strings.HasPrefix(path, ui.Root):
			dashboard.ServeHTTP(w, r)
		case path+"/" == ui.Root, path == "/" && strings.Contains(r.Header.Get("Accept"), "text/html"):
			http.Redirect(w, r, ui.Root, http.StatusFound)
		default:
			h.ServeHTTP(w, r)
		}
	})
}

func (h *handler) admitViewer(r *http.Request) (ui.Viewer, error) {
	if h.origins.Check(r) != nil {
		return nil, problemf(http.StatusForbidden, "a web page of another origin may not change anything here")
	}
	access := h.options.Access()
	who, err := h.authenticate(r, access)
	if err == nil {
		err = h.limits.admitPage(who)
	}
	if err != nil {
		return nil, err
	}
	return viewer{h, request{Request: r, access: access, caller: who}}, nil
}

func (h *handler) explainToViewer(r *http.Request, err error) *ui.ProblemError {
	problem := h.report(r, err)
	return &ui.ProblemError{Status: problem.Status, Message: problem.Message, Header: problem.header}
}

// viewer goes through the API's own endpoints where it can, so that one set of rules holds for both.
type viewer struct {
	h *handler
	r request
}

func (v viewer) Identity() ui.Identity {
	return ui.Identity{Name: v.r.caller.name, Admin: v.r.caller.admin || !v.r.access.HasAuth(), SeesAll: v.r.seesAll()}
}

func (v viewer) List(ctx context.Context, wanted starter.ListRequest) (starter.Page, error) {
	if wanted.Owner = cmp.Or(wanted.Owner, v.r.ownerFilter()); !v.r.sees(wanted.Owner) {
		return starter.Page{}, nil
	}
	return v.h.page(ctx, wanted)
}

func (v viewer) Get(ctx context.Context, id api.TaskID) (starter.Record, error) {
	if _, err := v.h.find(ctx, v.r, id); err != nil {
		return starter.Record{}, err
	}
	return v.h.client.Get(ctx, id)
}

func (v viewer) RunRecords(ctx context.Context, run, owner string) ([]starter.Record, error) {
	if owner = cmp.Or(owner, v.r.ownerFilter()); !v.r.sees(owner) {
		return nil, nil
	}
	release, err := v.h.limits.admitRun(ctx, v.r.caller)
	if err != nil {
		return nil, err
	}
	defer release()
	return v.h.client.RunRecords(ctx, run, owner)
}

func (v viewer) ListKept(ctx context.Context) ([]api.KeptWorkspace, error) {
	return v.h.client.ListKeptOf(ctx, v.r.ownerFilter())
}

func (v viewer) Cancel(ctx context.Context, id api.TaskID) error {
	_, err := v.h.cancel(id)(ctx, v.r)
	return err
}

func (v viewer) Rerun(ctx context.Context, id api.TaskID, idempotencyKey string) (api.TaskID, error) {
	v.r.Request = v.r.Clone(ctx)
	v.r.Header.Set(idempotencyHeader, idempotencyKey)
	created, err := taskHandler{handler: v.h, id: id}.rerun(ctx, v.r)
	if err != nil {
		return "", err
	}
	return created.(createResponse).ID, nil
}

func (v viewer) Release(ctx context.Context, id api.TaskID) error {
	_, err := taskHandler{handler: v.h, id: id}.release(ctx, v.r)
	if refusal, ok := errors.AsType[*api.PermanentError](err); ok {
		return problemf(http.StatusConflict, "%s", refusal.Message)
	}
	return err
}
