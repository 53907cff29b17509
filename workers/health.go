package workers

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.temporal.io/sdk/client"

	"github.com/stowage-dev/stowage/internal/httpserver"
)

const checkTimeout = 5 * time.Second

// health answers probes. A process that cannot reach Temporal is unready but
// alive: a restart would mend nothing.
type health struct {
	started atomic.Bool
	problem atomic.Pointer[error]
}

func (h *health) serve(ctx context.Context, p *Process) error {
	address := p.Config.Current().Health.Listen
	if address == "" {
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("health.listen: %w", err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", h.readiness)
	mux.Handle("GET /metrics", promhttp.HandlerFor(p.Metrics, promhttp.HandlerOpts{}))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: checkTimeout}
	if p.Temporal != nil {
		go h.check(ctx, p)
	}
	if err := httpserver.Serve(ctx, server, listener, httpserver.Options{ShutdownTimeout: checkTimeout, Logger: p.Logger}); err != nil {
		return fmt.Errorf("serve health.listen: %w", err)
	}
	return nil
}

func (h *health) readiness(w http.ResponseWriter, _ *http.Request) {
	switch problem := h.problem.Load(); {
	case !h.started.Load():
		http.Error(w, "starting", http.StatusServiceUnavailable)
	case problem != nil && *problem != nil:
		http.Error(w, "Temporal: "+(*problem).Error(), http.StatusServiceUnavailable)
	}
}

func (h *health) check(ctx context.Context, p *Process) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(p.Config.Current().Health.CheckInterval):
		}
		attempt, cancel := context.WithTimeout(ctx, checkTimeout)
		_, err := p.Temporal.CheckHealth(attempt, &client.CheckHealthRequest{})
		cancel()
		h.problem.Store(&err)
	}
}
