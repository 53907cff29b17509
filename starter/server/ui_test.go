package server

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/serviceerror"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/starter"
	"github.com/stowage-dev/stowage/tests/standin"
)

// newDashboard is newFixture, with the dashboard mounted as Serve mounts it.
func newDashboard(t *testing.T, options Options, access storageconfig.Server) fixture {
	f := newFixture(t, options)
	f.configure(access)
	options.Access = func() storageconfig.Server { return *f.access.Load() }
	server := httptest.NewServer(newHandler(starter.New(f.temporal), options.withDefaults()).withDashboard())
	t.Cleanup(server.Close)
	f.url = server.URL
	return f
}

// browse follows no redirect.
func (f fixture) browse(method, path string, form url.Values) response {
	request, err := http.NewRequest(method, f.url+path, strings.NewReader(form.Encode()))
	require.NoError(f.t, err)
	request.Header = f.with("Content-Type", "application/x-www-form-urlencoded").header
	reply, err := http.DefaultTransport.RoundTrip(request)
	require.NoError(f.t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	require.NoError(f.t, err)
	return response{status: reply.StatusCode, header: reply.Header, body: string(body)}
}

func (f fixture) visit(path string) response { return f.browse(http.MethodGet, path, nil) }

func TestNoPageOrFormReachesAnotherUsersTask(t *testing.T) {
	f := newDashboard(t, Options{}, storageconfig.Server{BasicAuth: users, TaskAccess: storageconfig.AccessOwnerOrAdmin})
	alice, bob, root := f.as("alice", "a"), f.as("bob", "b"), f.as("root", "r")
	id := alice.named("", `"run": "`+f.run+`"`)
	f.set(id, api.Status{State: tes.Running, Executors: []api.ExecutorResult{{Stdout: tes.Excerpt{Data: tes.Bytes("a secret\n")}}}})
	alice.awaitList("", id)

	task := "/ui/tasks/" + id
	for _, path := range []string{task, task + "/lines", task + "/search?q=secret", task + "/download?log=0.0.stdout", "/ui/runs/" + f.run} {
		assert.Equal(t, http.StatusOK, alice.visit(path).status, path)
		assert.Equal(t, http.StatusOK, root.visit(path).status, path)
		assert.Equal(t, http.StatusNotFound, bob.visit(path).status, path)
		assert.Equal(t, http.StatusUnauthorized, f.visit(path).status, path)
	}
	for _, query := range []string{"", "owner=basic:alice", "run=" + f.run} {
		assert.NotContains(t, bob.visit("/ui/?"+query).body, id)
	}
	assert.Equal(t, http.StatusOK, bob.visit("/ui/?name="+id).status)
	assert.Equal(t, task, alice.visit("/ui/?name="+id).header.Get("Location"))
	assert.Contains(t, root.visit("/ui/?owner=basic:alice&run="+f.run).body, id)

	for _, action := range []string{"/cancel", "/rerun", "/release"} {
		assert.Equal(t, http.StatusNotFound, bob.browse(http.MethodPost, task+action, nil).status, action)
		assert.Equal(t, http.StatusNotFound, alice.visit(task+action).status, action)
		assert.Equal(t, http.StatusForbidden, alice.with("Sec-Fetch-Site", "same-site").browse(http.MethodPost, task+action, nil).status, action)
	}
	assert.Equal(t, http.StatusForbidden, alice.browse(http.MethodPost, "/ui/storage", nil).status)
	assert.Equal(t, tes.Running, alice.task("/tasks/"+id).State)
	assert.Equal(t, http.StatusSeeOther, alice.browse(http.MethodPost, task+"/cancel", nil).status)
	alice.awaitState(id, tes.Canceling)
}

func TestATokensCookieOpensTheDashboardAndNotTheAPI(t *testing.T) {
	provider := newIssuer(t, "")
	f := newDashboard(t, Options{}, storageconfig.Server{OidcAuth: provider.settings()})
	form := url.Values{"token": {strings.TrimPrefix(f.bearing(provider, nil).header.Get("Authorization"), "Bearer ")}, "next": {"/ui/?run=a"}}

	reply := f.browse(http.MethodPost, "/ui/sign-in", form)
	assert.Equal(t, "/ui/?run=a", reply.header.Get("Location"))
	cookie, attributes, _ := strings.Cut(reply.header.Get("Set-Cookie"), "; ")
	assert.Equal(t, "Path=/ui/; HttpOnly; Secure; SameSite=Lax", attributes)
	assert.Equal(t, http.StatusOK, f.with("Cookie", cookie).visit("/ui/").status)
	assert.Equal(t, http.StatusUnauthorized, f.with("Cookie", cookie).admission())
	assert.Equal(t, http.StatusOK, f.bearing(provider, nil).visit("/ui/").status)

	for status, refused := range map[int]response{
		http.StatusForbidden:    f.with("Sec-Fetch-Site", "cross-site").browse(http.MethodPost, "/ui/sign-in", form),
		http.StatusUnauthorized: f.browse(http.MethodPost, "/ui/sign-in", url.Values{"token": {"wrong"}}),
		http.StatusBadRequest:   f.browse(http.MethodPost, "/ui/sign-in", url.Values{"token": {strings.Repeat("x", 5000)}}),
	} {
		assert.Equal(t, status, refused.status)
		assert.Empty(t, refused.header.Get("Set-Cookie"))
	}
}

func TestPagesAndTheAPIHaveARateEach(t *testing.T) {
	f := newDashboard(t, Options{RequestsPerSecond: 0.001}, storageconfig.Server{})
	assert.Equal(t, http.StatusOK, f.visit("/ui/").status)
	assert.Equal(t, http.StatusTooManyRequests, f.visit("/ui/").status)
	assert.Equal(t, http.StatusOK, f.visit("/ui/static/style.css").status)
	assert.Equal(t, http.StatusOK, f.admission())
}

func TestRefreshesGiveWayBeforeTheyCrowdTemporalsIndex(t *testing.T) {
	f := newDashboard(t, Options{}, storageconfig.Server{})
	standin.Eventually(t, func(c *assert.CollectT) {
		assert.Equal(c, http.StatusNoContent, f.with("Stowage-Refresh", "1").visit("/ui/?name="+f.run).status)
	})
	assert.Equal(t, http.StatusOK, f.visit("/ui/?name="+f.run).status)
}

func TestAPageThatCannotBeShownSaysWhy(t *testing.T) {
	f := newDashboard(t, Options{}, storageconfig.Server{})
	id := f.create(hello)
	f.set(id, api.Status{State: tes.Running, Executors: []api.ExecutorResult{{Stdout: tes.Excerpt{Data: tes.Bytes("hello\n")}}}})
	task := "/ui/tasks/" + id
	for path, want := range map[string]string{
		"/ui/?state=done":        "state: &#34;DONE&#34; must be one of",
		"/ui/?page=x":            "must be the token of the previous page",
		"/ui/nowhere":            "There is no page for GET /ui/nowhere",
		"/ui/tasks/absent":       "No such task",
		"/ui/runs/" + f.run:      "has no tasks",
		task + "?log=7.0.stdout": "The task has no log",
		task + "?before=-1":      "before: &#34;-1&#34; must be a number",
		task + "/search":         "q: the text to search for must be",
	} {
		reply := f.visit(path)
		assert.Contains(t, []int{http.StatusBadRequest, http.StatusNotFound}, reply.status, path)
		assert.Contains(t, reply.body, want, path)
		assert.Contains(t, reply.header.Get("Content-Security-Policy"), "default-src 'none'")
	}
	assert.Equal(t, "/ui/", f.with("Accept", "text/html").visit("/").header.Get("Location"))

	f.temporal.Fail(serviceerror.NewUnavailable("an inner detail"))
	reply := f.visit(task)
	assert.Equal(t, http.StatusServiceUnavailable, reply.status)
	assert.Contains(t, reply.body, "Try again")
	assert.NotContains(t, reply.body, "inner detail")
}
