package server

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/starter"
	"github.com/stowage-dev/stowage/tests/standin"
)

func TestMain(m *testing.M) { standin.Main(m) }

const hello = `{"executors": [{"image": "alpine", "command": ["echo", "hello"]}]}`

var quiet = slog.New(slog.DiscardHandler)

// fixture is a server on loopback, and one user's way of calling it.
type fixture struct {
	t        *testing.T
	url      string
	temporal *standin.Connection
	access   *atomic.Pointer[storageconfig.Server]
	header   http.Header
	// run is a text that no other test uses.
	run string
}

func newFixture(t *testing.T, options Options) fixture {
	t.Parallel()
	f := fixture{t: t, temporal: standin.Connect(t, standin.Served), access: &atomic.Pointer[storageconfig.Server]{}, header: http.Header{}, run: rand.Text()}
	f.configure(storageconfig.Server{})
	options.Logger, options.Access = quiet, func() storageconfig.Server { return *f.access.Load() }
	server := httptest.NewServer(newHandler(starter.New(f.temporal), options.withDefaults()))
	t.Cleanup(server.Close)
	f.url = server.URL
	return f
}

func (f fixture) configure(access storageconfig.Server) { f.access.Store(&access) }

func (f fixture) with(header, value string) fixture {
	f.header = f.header.Clone()
	f.header.Set(header, value)
	return f
}

func (f fixture) as(user, password string) fixture {
	r := http.Request{Header: http.Header{}}
	r.SetBasicAuth(user, password)
	return f.with("Authorization", r.Header.Get("Authorization"))
}

type response struct {
	status int
	header http.Header
	body   string
}

// send checks that every reply, whatever its status, is JSON.
func (f fixture) send(t require.TestingT, method, path, body string) response {
	request, err := http.NewRequest(method, f.url+path, strings.NewReader(body))
	require.NoError(t, err)
	request.Header = f.header
	reply, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer reply.Body.Close()
	data, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	require.Equal(t, "application/json", reply.Header.Get("Content-Type"))
	require.True(t, json.Valid(data), "%s", data)
	return response{status: reply.StatusCode, header: reply.Header, body: string(data)}
}

func (f fixture) get(path string) response { return f.send(f.t, http.MethodGet, path, "") }

func (f fixture) post(path, body string) response { return f.send(f.t, http.MethodPost, path, body) }

func decode[T any](t require.TestingT, r response, status int) (value T) {
	require.Equal(t, status, r.status, r.body)
	require.NoError(t, json.Unmarshal([]byte(r.body), &value))
	return value
}

func (f fixture) create(body string) string {
	return string(decode[createResponse](f.t, f.post("/tasks", body), http.StatusOK).ID)
}

// named creates a task whose name starts with the fixture's run.
func (f fixture) named(name, tags string) string {
	return f.create(`{"name": "` + f.run + name + `", "tags": {` + tags + `}, ` + hello[1:])
}

func (f fixture) task(path string) tes.Task { return decode[tes.Task](f.t, f.get(path), http.StatusOK) }

func (f fixture) set(id string, status api.Status) { f.temporal.SetStatus(f.t, api.TaskID(id), status) }

func (f fixture) awaitState(id string, want tes.State) {
	f.t.Helper()
	standin.Eventually(f.t, func(c *assert.CollectT) {
		assert.Equal(c, want, decode[tes.Task](c, f.send(c, http.MethodGet, "/tasks/"+id, ""), http.StatusOK).State)
	})
}

// awaitList waits until the fixture's named tasks that match a query are exactly these.
func (f fixture) awaitList(query string, want ...string) {
	f.t.Helper()
	standin.Eventually(f.t, func(c *assert.CollectT) {
		var found []string
		reply := f.send(c, http.MethodGet, "/tasks?name_prefix="+f.run+query, "")
		for _, task := range decode[listResponse](c, reply, http.StatusOK).Tasks {
			found = append(found, task.ID)
		}
		assert.ElementsMatch(c, want, found, query)
	})
}

// withDefaults fills in what a test does not care about.
func (o Options) withDefaults() Options {
	if o.Access == nil {
		o.Access = func() storageconfig.Server { return storageconfig.Server{} }
	}
	if o.Admit == nil {
		o.Admit = func(tes.Task) error { return nil }
	}
	if o.Storage == nil {
		o.Storage = func(string) []string { return nil }
	}
	if o.Ready == nil {
		o.Ready = func(net.Addr) {}
	}
	o.Listen = cmp.Or(o.Listen, "127.0.0.1:0")
	o.MaxBodyBytes = cmp.Or(o.MaxBodyBytes, 4*tes.MaxTaskBytes)
	o.RequestsPerSecond = cmp.Or(o.RequestsPerSecond, 1e6)
	o.RequestTimeout = cmp.Or(o.RequestTimeout, 30*time.Second)
	o.Logger = cmp.Or(o.Logger, quiet)
	return o
}
