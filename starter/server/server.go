// Package server serves the GA4GH Task Execution Service API, version 1.1, on
// top of the Go client. It keeps nothing that another replica would need, so
// any number of them can stand behind one address.
package server

import (
	"context"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/starter"
)

// Options configures the server. Only the TLS files may be left out.
type Options struct {
	// Access says who may use the server. It is called for each request.
	Access func() storageconfig.Server
	// Admit may refuse a valid task before it is submitted. A fault.List is
	// the client's fault, and any other error is the server's.
	Admit func(tes.Task) error
	// Storage lists the locations that service-info announces for a profile.
	Storage func(profile string) []string
	// TemporalUI says where the dashboard's links to workflows lead. With no address it has none.
	TemporalUI func() (address, namespace string)
	// AllowUnauthenticated permits an address beyond loopback while Access
	// asks for no credentials.
	AllowUnauthenticated bool

	MaxBodyBytes int64
	// RequestsPerSecond is for each user.
	RequestsPerSecond float32
	RequestTimeout    time.Duration
	Logger            *slog.Logger

	// Listen is a host and port.
	Listen string
	// TLSCertFile and TLSKeyFile hold PEM. They are read again when they change.
	TLSCertFile, TLSKeyFile string
	// Ready is called with the bound address once connections are accepted.
	Ready func(net.Addr)
}

type handler struct {
	client  *starter.Client
	options Options
	lists   listFunc
	recent  recentTasks
	states  shownStates
	limits  *limits
	issuers issuerCache
	origins http.CrossOriginProtection
	// exposed is set when the listener is known to reach beyond loopback.
	exposed bool
}

func newHandler(client *starter.Client, options Options) *handler {
	return &handler{client: client, options: options, lists: shareLists(client.List, options.RequestTimeout), states: newShownStates(), limits: newLimits(options)}
}

// request is an HTTP request that has been routed and authenticated.
type request struct {
	*http.Request
	// access is read once, so that a reload cannot split one request's decisions.
	access storageconfig.Server
	caller caller
	// legacy is set under /v1, where clients of TES 0.4 read the replies.
	legacy bool
	// run is set below /runs/NAME.
	run string
}

// endpoint returns the body of a successful reply, or an http.Handler that writes one which is not JSON.
type endpoint func(context.Context, request) (any, error)

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), h.options.RequestTimeout)
	defer cancel()
	timed := r.WithContext(ctx)
	timed.Body = http.MaxBytesReader(w, r.Body, h.options.MaxBodyBytes)

	body, err := h.dispatch(ctx, timed)
	if err != nil {
		h.refuse(w, timed, err)
	} else if own, ok := body.(http.Handler); ok {
		own.ServeHTTP(w, r) // A download may outlast the request's timeout.
	} else {
		reply(w, http.StatusOK, body)
	}
}

func (h *handler) dispatch(ctx context.Context, r *http.Request) (any, error) {
	// Without this, any web page could make its visitor's browser run a task.
	if h.origins.Check(r) != nil {
		return nil, problemf(http.StatusForbidden, "a web page of another origin may not change tasks")
	}
	access := h.options.Access()
	who, err := h.authenticate(r, access)
	if err != nil {
		return nil, err
	}
	release, err := h.limits.admit(r, who)
	if err != nil {
		return nil, err
	}
	defer release()
	run, rest, err := cutRun(r.URL)
	if err != nil {
		return nil, err
	}
	resource, legacy := cutPrefix(rest)
	methods := h.route(resource)
	if own, isOwn := strings.CutPrefix(resource, starter.RemotePath); isOwn {
		methods = h.routeOwn(own)
	}
	if methods == nil {
		return nil, problemf(http.StatusNotFound, "there is nothing at %.200q; tasks are at /ga4gh/tes/v1/tasks", r.URL.Path)
	}
	serve, ok := methods[r.Method]
	if !ok {
		allowed := slices.Sorted(maps.Keys(methods))
		refusal := problemf(http.StatusMethodNotAllowed, "%.20s is not allowed here; use %s", r.Method, strings.Join(allowed, " or "))
		refusal.header = http.Header{"Allow": {strings.Join(allowed, ", ")}}
		return nil, refusal
	}
	return serve(ctx, request{Request: r, access: access, caller: who, legacy: legacy, run: run})
}

// cutPrefix also forgives the doubled and trailing slashes that come from
// joining URLs: most clients would not follow a redirect of a POST.
func cutPrefix(urlPath string) (resource string, legacy bool) {
	clean := path.Clean("/" + urlPath)
	if rest, ok := strings.CutPrefix(clean, "/ga4gh/tes/v1/"); ok {
		return "/" + rest, false
	}
	if rest, ok := strings.CutPrefix(clean, "/v1/"); ok {
		return "/" + rest, true
	}
	return clean, false
}

// route returns a resource's endpoints by method, or nil. http.ServeMux cannot
// match "{id}:cancel", and its refusals are not JSON.
func (h *handler) route(resource string) map[string]endpoint {
	switch resource {
	case "/service-info":
		return map[string]endpoint{http.MethodGet: h.serviceInfo}
	case "/tasks/service-info":
		return map[string]endpoint{http.MethodGet: h.tasksServiceInfo}
	case "/tasks":
		return map[string]endpoint{http.MethodGet: h.list, http.MethodPost: h.create}
	}
	name, ok := strings.CutPrefix(resource, "/tasks/")
	if !ok || strings.Contains(name, "/") {
		return nil
	}
	if id, ok := strings.CutSuffix(name, ":cancel"); ok {
		return map[string]endpoint{http.MethodPost: h.cancel(api.TaskID(id))}
	}
	return map[string]endpoint{http.MethodGet: h.get(api.TaskID(name))}
}
