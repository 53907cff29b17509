package upgrade

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// gate holds executors until it is opened. It counts their runs itself, so the count does not rest on Stowage's word.
type gate struct {
	url  string
	open func()

	mu       sync.Mutex
	arrivals map[string]int
}

func newGate(t *testing.T, s site) *gate {
	t.Helper()
	listener, err := s.Lab.Listen(patient(t))
	require.NoError(t, err)
	opened := make(chan struct{})
	g := &gate{open: sync.OnceFunc(func() { close(opened) }), arrivals: map[string]int{}}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := path.Base(r.URL.Path)
		g.mu.Lock()
		g.arrivals[name]++
		g.mu.Unlock()
		<-opened
		fmt.Fprintln(w, name)
	})}}
	server.Start()
	t.Cleanup(server.Close)
	t.Cleanup(g.open)
	g.url = server.URL
	return g
}

// pass returns a command that waits for the gate, and then prints name.
func (g *gate) pass(name string) string { return "wget -qO- " + g.url + "/" + name }

func (g *gate) runs(name string) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.arrivals[name]
}
