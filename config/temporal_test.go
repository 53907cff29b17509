package config

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
)

// selfSigned returns a certificate for one name and its key, in one PEM text.
func selfSigned(t *testing.T, name string) string {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{DNSNames: []string{name}, NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	encodedKey, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})) +
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encodedKey}))
}

// frontend answers the SDK's first call, and tells who made it.
type frontend struct {
	workflowservice.UnimplementedWorkflowServiceServer
	callers chan []string
}

func (f frontend) GetSystemInfo(ctx context.Context, _ *workflowservice.GetSystemInfoRequest) (*workflowservice.GetSystemInfoResponse, error) {
	caller, _ := peer.FromContext(ctx)
	names := caller.AuthInfo.(credentials.TLSInfo).State.PeerCertificates[0].DNSNames
	f.callers <- append(names, metadata.ValueFromIncomingContext(ctx, "authorization")...)
	return &workflowservice.GetSystemInfoResponse{}, nil
}

func serveFrontend(t *testing.T, identity string) (address string, callers chan []string) {
	certificate, err := tls.X509KeyPair([]byte(identity), []byte(identity))
	require.NoError(t, err)
	server := grpc.NewServer(grpc.Creds(credentials.NewTLS(&tls.Config{Certificates: []tls.Certificate{certificate}, ClientAuth: tls.RequireAnyClientCert})))
	callers = make(chan []string, 10)
	workflowservice.RegisterWorkflowServiceServer(server, frontend{callers: callers})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String(), callers
}

func temporalOptions(t *testing.T, settings ...string) (client.Options, error) {
	config, err := Offline(Source{Set: settings})
	require.NoError(t, err)
	return config.TemporalOptions()
}

func connect(t *testing.T, options client.Options) error {
	connection, err := client.DialContext(t.Context(), options)
	if err == nil {
		connection.Close()
	}
	return err
}

func TestRotatedCredentialsAreUsedWithoutNewOptions(t *testing.T) {
	isolate(t)
	identity := selfSigned(t, "temporal.test")
	address, callers := serveFrontend(t, identity)
	authority, pair, apiKey := writeFile(t, selfSigned(t, "temporal.test")), writeFile(t, selfSigned(t, "old")), writeFile(t, "old-key")
	settings := []string{
		"temporal.address=" + address, "temporal.tls.caFile=" + authority,
		"temporal.tls.certFile=" + pair, "temporal.tls.keyFile=" + pair, "temporal.apiKeyFile=" + apiKey,
	}
	options, err := temporalOptions(t, append(settings, "temporal.tls.serverName=temporal.test")...)
	require.NoError(t, err)
	require.ErrorContains(t, connect(t, options), "unknown authority")

	for name, content := range map[string]string{authority: identity, pair: selfSigned(t, "new"), apiKey: "new-key\n"} {
		require.NoError(t, os.WriteFile(name, []byte(content), 0o600))
	}
	require.NoError(t, connect(t, options))
	assert.Equal(t, []string{"new", "Bearer new-key"}, <-callers)

	underAnotherName, err := temporalOptions(t, settings...)
	require.NoError(t, err)
	require.ErrorContains(t, connect(t, underAnotherName), "cannot validate certificate for 127.0.0.1")
}

func TestAnAPIKeyTurnsTLSOnUnlessItIsTurnedOff(t *testing.T) {
	isolate(t)
	t.Setenv("TEMPORAL_API_KEY", "key")
	options, err := temporalOptions(t)
	require.NoError(t, err)
	assert.NotNil(t, options.ConnectionOptions.TLS)

	t.Setenv("TEMPORAL_TLS", "false")
	options, err = temporalOptions(t)
	require.NoError(t, err)
	assert.True(t, options.ConnectionOptions.TLSDisabled)
}

func TestAnUnusableCredentialFileIsNamedByItsKey(t *testing.T) {
	isolate(t)
	for _, name := range []string{"temporal.tls.caFile", "temporal.apiKeyFile"} {
		_, err := temporalOptions(t, name+"="+writeFile(t, "\n"))
		assert.ErrorContains(t, err, name)
	}
}
