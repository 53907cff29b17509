// Package peer carries a volume from one storage owner's agent to another's, over HTTPS with TLS 1.3.
//
// No authority signs anything. Each agent makes a key when it starts, keeps it in memory, and publishes
// its public half on its StorageNode, which only it may write. Each side checks the other's against that.
package peer

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"time"
)

// Identity is an agent's key, in a certificate.
type Identity struct {
	PublicKey   ed25519.PublicKey
	certificate tls.Certificate
}

// NewIdentity makes a new key.
func NewIdentity() (Identity, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return Identity{}, fmt.Errorf("make the agent's key: %w", err)
	}
	template := &x509.Certificate{NotBefore: time.Now(), NotAfter: time.Now().AddDate(100, 0, 0)}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	return Identity{PublicKey: public, certificate: tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: private}}, err
}

func (i Identity) config() *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{i.certificate}, MinVersion: tls.VersionTLS13, ClientAuth: tls.RequireAnyClientCert}
}

// keyOf returns the key that the other side of a connection has proved to hold. It is nil unless that is of Ed25519.
func keyOf(state *tls.ConnectionState) ed25519.PublicKey {
	key, _ := state.PeerCertificates[0].PublicKey.(ed25519.PublicKey)
	return key
}
