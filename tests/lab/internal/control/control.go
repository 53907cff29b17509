// Package control carries requests from the host to the lab's supervisor, as
// HTTP over a Unix socket. Each request returns when its work is done.
package control

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
)

// ErrUnreachable reports that the supervisor gave no answer at all.
var ErrUnreachable = errors.New("the lab's supervisor did not answer")

// Supervisor is what can be asked of a running lab.
type Supervisor interface {
	// WaitReady returns once everything but Stowage is ready.
	WaitReady(ctx context.Context) error
	// Reload applies the CRDs and runs the Stowage binaries that are now in the lab's folders.
	Reload(ctx context.Context) error
	// Stop kills one part, and leaves it stopped until Restart or Reload.
	Stop(ctx context.Context, part string) error
	// Restart kills one part, and returns once its replacement is ready.
	Restart(ctx context.Context, part string) error
}

// Handler serves s to a Client.
func Handler(s Supervisor) http.Handler {
	mux := http.NewServeMux()
	handle := func(pattern string, do func(*http.Request) error) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if err := do(r); err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
			}
		})
	}
	handle("POST /ready", func(r *http.Request) error { return s.WaitReady(r.Context()) })
	handle("POST /reload", func(r *http.Request) error { return s.Reload(r.Context()) })
	handle("POST /stop", func(r *http.Request) error { return s.Stop(r.Context(), r.FormValue("part")) })
	handle("POST /restart", func(r *http.Request) error { return s.Restart(r.Context(), r.FormValue("part")) })
	return mux
}

// Client is the Supervisor that listens at Socket.
type Client struct {
	Socket string
}

// WaitReady implements Supervisor.
func (c Client) WaitReady(ctx context.Context) error { return c.post(ctx, "/ready") }

// Reload implements Supervisor.
func (c Client) Reload(ctx context.Context) error { return c.post(ctx, "/reload") }

// Stop implements Supervisor.
func (c Client) Stop(ctx context.Context, part string) error {
	return c.post(ctx, "/stop?part="+url.QueryEscape(part))
}

// Restart implements Supervisor.
func (c Client) Restart(ctx context.Context, part string) error {
	return c.post(ctx, "/restart?part="+url.QueryEscape(part))
}

func (c Client) post(ctx context.Context, path string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://supervisor"+path, nil)
	if err != nil {
		return err
	}
	transport := http.Transport{DialContext: c.dial, DisableKeepAlives: true}
	response, err := transport.RoundTrip(request)
	if err != nil {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		return nil
	case http.StatusNotFound:
		return fmt.Errorf("the running lab is too old to know %s; restart it with `make lab-down lab-up`", request.URL.Path)
	}
	message, err := io.ReadAll(response.Body)
	if err != nil {
		return fmt.Errorf("read the supervisor's answer: %w", err)
	}
	return errors.New(strings.TrimSpace(string(message)))
}

func (c Client) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", c.Socket)
}
