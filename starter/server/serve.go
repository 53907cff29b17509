package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/certwatcher"

	"github.com/stowage-dev/stowage/internal/httpserver"
	"github.com/stowage-dev/stowage/starter"
)

const (
	headerTimeout  = 10 * time.Second
	maxHeaderBytes = 256 << 10
	// replyTimeout is the time for sending a reply that took all of RequestTimeout to make.
	replyTimeout = 30 * time.Second
	// idleTimeout outlasts that of common proxies, so that they close first
	// and never send a request on a connection that is closing.
	idleTimeout = 11 * time.Minute
	// shutdownTimeout fits in the thirty seconds that Kubernetes gives a Pod.
	shutdownTimeout = 25 * time.Second
)

// ErrUnauthenticated is Serve's refusal to let anyone on the network run tasks.
var ErrUnauthenticated = errors.New("anyone who can reach that address could run tasks; " +
	"set Server.BasicAuth or Server.OidcAuth, listen on loopback, or allow unauthenticated access")

// Serve serves the API and the dashboard until ctx ends. It then lets the requests in progress
// finish, and returns nil.
func Serve(ctx context.Context, client *starter.Client, options Options) error {
	h := newHandler(client, options)
	address, err := listenAddress(h.options)
	if err != nil {
		return fmt.Errorf("listen on %s: %w", h.options.Listen, err)
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return err
	}
	defer listener.Close()
	return serve(ctx, listener, h)
}

// listenAddress resolves the address once, so that the one checked is the one bound.
func listenAddress(options Options) (*net.TCPAddr, error) {
	address, err := net.ResolveTCPAddr("tcp", options.Listen)
	if err != nil {
		return nil, err
	}
	if beyondLoopback(address) && !options.Access().HasAuth() && !options.AllowUnauthenticated {
		return nil, ErrUnauthenticated
	}
	return address, nil
}

func serve(ctx context.Context, listener net.Listener, h *handler) error {
	options := h.options
	h.exposed = beyondLoopback(listener.Addr())
	server := &http.Server{
		Handler:           h.withDashboard(),
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       options.RequestTimeout,
		WriteTimeout:      options.RequestTimeout + replyTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
	}
	certificate, err := loadCertificate(options.TLSCertFile, options.TLSKeyFile)
	if err != nil {
		return err
	}
	options.Logger.InfoContext(ctx, "serving the TES API", "address", listener.Addr().String())
	options.Ready(listener.Addr())
	return httpserver.Serve(ctx, server, listener, httpserver.Options{Certificate: certificate, ShutdownTimeout: shutdownTimeout, Logger: options.Logger})
}

// loadCertificate returns nil if neither file is named.
func loadCertificate(certFile, keyFile string) (*certwatcher.CertWatcher, error) {
	if certFile == "" && keyFile == "" {
		return nil, nil
	}
	if certFile == "" || keyFile == "" {
		return nil, errors.New("TLS needs both a certificate file and a key file")
	}
	certificate, err := certwatcher.New(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("load the TLS certificate: %w", err)
	}
	return certificate, nil
}
