// Package httpserver runs each of Stowage's HTTP servers: the TES API, the
// webhook, and health and metrics.
package httpserver

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/certwatcher"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// Options says how a server runs.
type Options struct {
	// Certificate, unless nil, turns on TLS. Its files are watched while the server runs.
	Certificate *certwatcher.CertWatcher
	// ShutdownTimeout is how long requests in progress get before they are cut off.
	ShutdownTimeout time.Duration
	Logger          *slog.Logger
}

// Serve runs server until ctx ends. It then shuts it down, and returns nil.
func Serve(ctx context.Context, server *http.Server, listener net.Listener, options Options) error {
	defer server.Close()
	server.ErrorLog = slog.NewLogLogger(options.Logger.Handler(), slog.LevelWarn)
	group, ctx := errgroup.WithContext(ctx)
	if certificate := options.Certificate; certificate != nil {
		listener = tls.NewListener(listener, &tls.Config{
			MinVersion: tls.VersionTLS12, GetCertificate: certificate.GetCertificate, NextProtos: []string{"h2", "http/1.1"},
		})
		group.Go(func() error { return certificate.Start(ctx) })
	}
	running := manager.Server{Server: server, Listener: listener, ShutdownTimeout: &options.ShutdownTimeout}
	group.Go(func() error { return running.Start(ctx) })
	return group.Wait()
}
