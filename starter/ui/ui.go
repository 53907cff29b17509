// Package ui is the dashboard: pages about tasks, runs and storage, rendered on
// the server. Each page works without its script, which only keeps it current.
// The package decides nothing about who may see what; it asks a Viewer.
package ui

import (
	"context"
	"embed"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/starter"
)

// Root is the path of the list of tasks, and the prefix of every other page.
const Root = "/ui/"

const (
	policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
	// refreshHeader marks a request that the script made to keep a page current.
	refreshHeader = "Stowage-Refresh"
	maxFormBytes  = 32 << 10

	// Refreshes get only this many of the five calls a second that a client makes to Temporal's index.
	refreshRate  = 1
	refreshBurst = 3
	// concurrentSearches bounds the memory and the reads of the archive that searches take.
	concurrentSearches = 4
)

//go:embed static templates
var files embed.FS

// Identity says who is looking.
type Identity struct {
	// Name is empty on a server without authentication.
	Name string
	// Admin may see storage.
	Admin bool
	// SeesAll may see the tasks of others.
	SeesAll bool
}

// Viewer reads and changes tasks with one user's rights. A task that they may not see is [starter.ErrNotFound].
type Viewer interface {
	Identity() Identity
	List(context.Context, starter.ListRequest) (starter.Page, error)
	Get(context.Context, api.TaskID) (starter.Record, error)
	RunRecords(ctx context.Context, run, owner string) ([]starter.Record, error)
	ListKept(context.Context) ([]api.KeptWorkspace, error)
	Cancel(context.Context, api.TaskID) error
	Rerun(ctx context.Context, id api.TaskID, idempotencyKey string) (api.TaskID, error)
	Release(context.Context, api.TaskID) error
}

// Options ties the dashboard to a server. Every field is required.
type Options struct {
	// Client reads storage for admins, and the parts of a task that a Viewer has returned.
	Client *starter.Client
	// Admit authenticates a request and counts it against its user's limits. It refuses a change that another origin asks for.
	Admit func(*http.Request) (Viewer, error)
	// Explain logs an error, and says what the user may know about it.
	Explain func(*http.Request, error) *ProblemError
	// TemporalUI returns the address of Temporal's web UI, or "", and the tasks' namespace.
	TemporalUI func() (address, namespace string)
	// Timeout bounds every request but a download.
	Timeout time.Duration
}

type dashboard struct {
	Options
	refreshes *rate.Limiter
	searches  *semaphore.Weighted
	runs      *runCache
}

// visit is one request, and the way to answer it.
type visit struct {
	*http.Request
	w http.ResponseWriter
	// viewer is nil until the request has been admitted.
	viewer Viewer
}

// endpoint answers a visit. If it returns an error, it has written nothing.
type endpoint func(context.Context, visit) error

// New returns the handler of every path below Root.
func New(options Options) http.Handler {
	d := &dashboard{
		Options: options, refreshes: rate.NewLimiter(refreshRate, refreshBurst), searches: semaphore.NewWeighted(concurrentSearches), runs: newRunCache(),
	}
	mux := http.NewServeMux()
	for pattern, serve := range map[string]endpoint{
		"GET /ui/{$}":                 d.list,
		"GET /ui/tasks/{id}":          d.task,
		"GET /ui/tasks/{id}/lines":    d.lines,
		"GET /ui/tasks/{id}/search":   d.search,
		"GET /ui/tasks/{id}/download": d.download,
		"POST /ui/tasks/{id}/cancel":  cancelTask,
		"POST /ui/tasks/{id}/rerun":   rerunTask,
		"POST /ui/tasks/{id}/release": releaseWorkspace,
		"GET /ui/runs/{name...}":      d.run,
		"GET /ui/storage":             d.storage,
		"POST /ui/storage":            d.storage,
		"POST /ui/sign-out":           signOut,
		Root:                          noSuchPage,
	} {
		mux.Handle(pattern, d.handle(d.admitted(serve)))
	}
	mux.Handle("POST /ui/sign-in", d.handle(d.signIn))
	mux.HandleFunc("GET /ui/static/{file}", serveStatic)
	return withHeaders(mux)
}

func withHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		// With "no-referrer" a form's Origin would be "null", which counts as another origin.
		w.Header().Set("Referrer-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

func (d *dashboard) handle(serve endpoint) http.Handler {
	return http.MaxBytesHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), d.Timeout)
		defer cancel()
		v := visit{Request: r, w: w}
		if err := serve(ctx, v); err != nil {
			d.refuse(v, err)
		}
	}), maxFormBytes)
}

func (d *dashboard) admitted(serve endpoint) endpoint {
	return func(ctx context.Context, v visit) error {
		viewer, err := d.Admit(withToken(v.WithContext(ctx), savedToken(v.Request)))
		if err != nil {
			return err
		}
		// A refusal from here on is shown with the user's name and links.
		v.viewer = viewer
		if err := serve(ctx, v); err != nil {
			d.refuse(v, err)
		}
		return nil
	}
}

// skipRefresh answers a refresh with nothing if others have used up their share of Temporal's index.
// Open pages then update more slowly, and engines' lists do not wait for them.
func (d *dashboard) skipRefresh(v visit) bool {
	if v.Header.Get(refreshHeader) == "" || d.refreshes.Allow() {
		return false
	}
	v.w.WriteHeader(http.StatusNoContent)
	return true
}

func (v visit) taskID() api.TaskID { return api.TaskID(v.PathValue("id")) }

func (v visit) redirect(to string) error {
	http.Redirect(v.w, v.Request, to, http.StatusSeeOther)
	return nil
}
