package tasks_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// wiretap stands between a worker and the API server. It records each request,
// and lets a test take over some of them.
type wiretap struct {
	mutex    sync.Mutex
	requests []string
	detour   detour
}

// detour serves a request in place of next.
type detour func(w http.ResponseWriter, r *http.Request, next http.Handler)

func (tap *wiretap) intercept(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tap.mutex.Lock()
		tap.requests = append(tap.requests, r.Method+" "+r.URL.Path)
		divert := tap.detour
		tap.mutex.Unlock()
		if divert == nil {
			next.ServeHTTP(w, r)
			return
		}
		divert(w, r, next)
	})
}

func (tap *wiretap) divert(d detour) {
	tap.mutex.Lock()
	defer tap.mutex.Unlock()
	tap.detour = d
}

// seen lists the requests that start with a method and have a resource in their path.
func (tap *wiretap) seen(method, resource string) []string {
	tap.mutex.Lock()
	defer tap.mutex.Unlock()
	return slices.DeleteFunc(slices.Clone(tap.requests), func(request string) bool { return !matches(request, method, resource) })
}

func matches(request, method, resource string) bool {
	return strings.HasPrefix(request, method) && slices.Contains(strings.Split(request, "/"), resource)
}

func is(r *http.Request, method, resource string) bool {
	return matches(r.Method+" "+r.URL.Path, method, resource)
}

func (tap *wiretap) creations() []string {
	return slices.Concat(tap.seen("POST", "jobs"), tap.seen("POST", "persistentvolumeclaims"), tap.seen("POST", "persistentvolumes"))
}

// buffered returns a copy of a request that outlives its sender, and its body.
func buffered(r *http.Request) (*http.Request, []byte) {
	body, _ := io.ReadAll(r.Body) // The API server refuses one that is cut short.
	r = r.Clone(context.Background())
	r.Body = io.NopCloser(bytes.NewReader(body))
	return r, body
}

// held is a request that a wiretap has stopped.
type held struct {
	arrived chan struct{}
	// release lets it go on, and done is closed once the API server has answered.
	release func()
	done    chan struct{}
}

// hold stops the next matching request. It arrives when released, even if its sender is dead by then.
func (tap *wiretap) hold(t *testing.T, method, resource string) held {
	t.Helper()
	released := make(chan struct{})
	h := held{arrived: make(chan struct{}), done: make(chan struct{}), release: sync.OnceFunc(func() { close(released) })}
	t.Cleanup(h.release)
	var taken atomic.Bool
	tap.divert(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if is(r, method, resource) && taken.CompareAndSwap(false, true) {
			r, _ = buffered(r)
			close(h.arrived)
			defer close(h.done)
			<-released
			// Given no context that can end, the proxy would watch the sender's connection.
			r = r.WithContext(t.Context())
		}
		next.ServeHTTP(w, r)
	})
	return h
}

func await(t *testing.T, event <-chan struct{}) {
	t.Helper()
	select {
	case <-event:
	case <-harness.Context(t).Done():
		require.FailNow(t, "the request never came")
	}
}

func decode(body []byte) runtime.Object {
	object, _, _ := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil) // Nil for what is no object.
	return object
}

// loseFirstReplies lets the creation of each of a task's objects succeed, and reports that it failed.
func loseFirstReplies() detour {
	var lost sync.Map
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPost {
			var body []byte
			r, body = buffered(r)
			if object, err := meta.Accessor(decode(body)); err == nil && object.GetLabels()[api.LabelTaskID] != "" {
				if _, again := lost.LoadOrStore(object.GetName(), true); !again {
					next.ServeHTTP(httptest.NewRecorder(), r)
					w.WriteHeader(http.StatusGatewayTimeout)
					return
				}
			}
		}
		next.ServeHTTP(w, r)
	}
}

func asJSON(t *testing.T, value any) string {
	t.Helper()
	encoded, err := json.Marshal(value)
	require.NoError(t, err)
	return string(encoded)
}

func fromJSON[T any](t *testing.T, text string) T {
	t.Helper()
	var value T
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}
