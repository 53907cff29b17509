package lab

import (
	"crypto/tls"
	"fmt"
	"log/slog"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"k8s.io/client-go/util/cert"
)

// TemporalOptions returns how an administrator connects to a namespace of the lab's Temporal.
func (e *Env) TemporalOptions(namespace string) (client.Options, error) {
	options := client.Options{HostPort: e.TemporalAddress, Namespace: namespace, Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler))}
	if e.TemporalCA == "" {
		return options, nil
	}
	pair, err := tls.LoadX509KeyPair(e.TemporalCert, e.TemporalKey)
	if err != nil {
		return options, fmt.Errorf("read the certificate for Temporal: %w", err)
	}
	roots, err := cert.NewPool(e.TemporalCA)
	options.ConnectionOptions.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: roots}
	return options, err
}
