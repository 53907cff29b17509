package server

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
)

// keyPair follows a certificate and its key on disk. It compares their
// contents at each handshake, which costs far less than the handshake and works
// however the files are replaced.
type keyPair struct {
	certFile, keyFile string
	logger            *slog.Logger

	mu sync.Mutex
	// certPEM and keyPEM are what was last read, whether or not it was valid.
	certPEM, keyPEM []byte
	current         *tls.Certificate
}

func loadKeyPair(certFile, keyFile string, logger *slog.Logger) (*keyPair, error) {
	if certFile == "" || keyFile == "" {
		return nil, errors.New("TLS needs both a certificate file and a key file")
	}
	pair := &keyPair{certFile: certFile, keyFile: keyFile, logger: logger}
	if err := pair.refresh(); err != nil {
		return nil, fmt.Errorf("load the TLS certificate: %w", err)
	}
	return pair, nil
}

// certificate keeps the last good pair, since a rotation replaces the two files one at a time.
func (p *keyPair) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.refresh(); err != nil {
		p.logger.Warn("keeping the previous TLS certificate", "error", err)
	}
	return p.current, nil
}

func (p *keyPair) refresh() error {
	certPEM, certErr := os.ReadFile(p.certFile)
	keyPEM, keyErr := os.ReadFile(p.keyFile)
	if p.current != nil && bytes.Equal(certPEM, p.certPEM) && bytes.Equal(keyPEM, p.keyPEM) {
		return nil
	}
	p.certPEM, p.keyPEM = certPEM, keyPEM
	if err := errors.Join(certErr, keyErr); err != nil {
		return err
	}
	loaded, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return err
	}
	p.current = &loaded
	return nil
}
