package config

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"google.golang.org/grpc"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/config/internal/codec"
)

const dnsTarget = "dns:///"

// TemporalOptions returns the options for dialing Temporal. Each credential
// file is read now, to fail early, and again when it is used, so that a
// rotated Secret needs no restart.
func (c *Config) TemporalOptions() (client.Options, error) {
	t := c.Temporal
	options := client.Options{HostPort: t.Address, Namespace: t.Namespace}
	// The SDK would otherwise turn TLS on for an API key, against the setting.
	options.ConnectionOptions.TLSDisabled = !t.TLS.Enabled
	if t.TLS.Enabled {
		var err error
		if options.ConnectionOptions.TLS, err = t.tlsConfig(); err != nil {
			return client.Options{}, err
		}
	}
	if keys := codec.Keys(t.PayloadKeysDir); keys != "" {
		if err := keys.Check(); err != nil {
			return client.Options{}, fmt.Errorf("temporal.payloadKeysDir: %w", err)
		}
		options.ConnectionOptions.DialOptions = []grpc.DialOption{grpc.WithChainUnaryInterceptor(keys.Intercept)}
	}
	switch {
	case t.apiKey != "":
		options.Credentials = client.NewAPIKeyStaticCredentials(t.apiKey)
	case t.APIKeyFile != "":
		if _, err := t.readAPIKey(); err != nil {
			return client.Options{}, err
		}
		options.Credentials = client.NewAPIKeyDynamicCredentials(func(context.Context) (string, error) { return t.readAPIKey() })
	}
	return options, nil
}

// Dial connects to Temporal for a command. It silences the SDK, which logs to
// standard output and says nothing that its errors do not.
func (c *Config) Dial(ctx context.Context) (client.Client, error) {
	options, err := c.TemporalOptions()
	if err != nil {
		return nil, err
	}
	options.Logger = log.NewStructuredLogger(slog.New(slog.DiscardHandler))
	return client.DialContext(ctx, options)
}

// WithoutCredentials returns a copy that shows Temporal neither a certificate nor an API key.
func (c *Config) WithoutCredentials() *Config {
	bare := *c
	bare.Temporal.TLS.CertFile, bare.Temporal.APIKeyFile, bare.Temporal.apiKey = "", "", ""
	return &bare
}

func (t Temporal) readAPIKey() (string, error) {
	content, err := os.ReadFile(t.APIKeyFile)
	if err != nil {
		return "", fmt.Errorf("temporal.apiKeyFile: %w", err)
	}
	apiKey := strings.TrimSpace(string(content))
	if apiKey == "" {
		return "", fmt.Errorf("temporal.apiKeyFile: %s is empty", t.APIKeyFile)
	}
	return apiKey, nil
}

func (t Temporal) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{ServerName: t.TLS.ServerName, MinVersion: tls.VersionTLS12}
	if t.TLS.CertFile != "" {
		if _, err := t.TLS.readCertificate(); err != nil {
			return nil, err
		}
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return t.TLS.readCertificate() }
	}
	if t.TLS.CAFile != "" {
		if _, err := t.TLS.readAuthorities(); err != nil {
			return nil, err
		}
		// The built-in check holds on to its first RootCAs. This makes the same check with today's.
		config.InsecureSkipVerify = true
		config.VerifyConnection = t.verifyServer
	}
	return config, nil
}

func (t Temporal) verifyServer(connection tls.ConnectionState) error {
	roots, err := t.TLS.readAuthorities()
	if err != nil {
		return err
	}
	host, _, _ := net.SplitHostPort(strings.TrimPrefix(t.Address, dnsTarget))
	// An empty name would skip the check of the name.
	options := x509.VerifyOptions{DNSName: cmp.Or(t.TLS.ServerName, host, "localhost"), Roots: roots, Intermediates: x509.NewCertPool()}
	for _, intermediate := range connection.PeerCertificates[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	if _, err := connection.PeerCertificates[0].Verify(options); err != nil {
		return fmt.Errorf("verify Temporal's certificate against temporal.tls.caFile: %w", err)
	}
	return nil
}

func (t TemporalTLS) readCertificate() (*tls.Certificate, error) {
	certificate, err := tls.LoadX509KeyPair(t.CertFile, t.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("temporal.tls.certFile and temporal.tls.keyFile: %w", err)
	}
	return &certificate, nil
}

func (t TemporalTLS) readAuthorities() (*x509.CertPool, error) {
	content, err := os.ReadFile(t.CAFile)
	if err != nil {
		return nil, fmt.Errorf("temporal.tls.caFile: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(content) {
		return nil, fmt.Errorf("temporal.tls.caFile: %s holds no PEM certificate", t.CAFile)
	}
	return roots, nil
}

// SearchAttributes returns the type of each attribute that the Temporal namespace must have.
func SearchAttributes() map[string]enums.IndexedValueType {
	return map[string]enums.IndexedValueType{
		api.AttributeState: enums.INDEXED_VALUE_TYPE_KEYWORD,
		api.AttributeName:  enums.INDEXED_VALUE_TYPE_KEYWORD,
		api.AttributeOwner: enums.INDEXED_VALUE_TYPE_KEYWORD,
		api.AttributeTags:  enums.INDEXED_VALUE_TYPE_KEYWORD_LIST,
	}
}
