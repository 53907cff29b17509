package helm_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

const (
	temporalName = "temporal.test"
	apiKey       = "lab-only-key"

	secured = `
webhook: {enabled: false}
stowageDefaults: {storage.yaml: {Kubernetes: {JobsNamespace: "${NAMESPACE}"}}}
temporal:
  address: %s
  namespace: ${NAMESPACE}
  apiKeySecret: temporal-key
  tls: {serverName: temporal.test, caSecret: temporal-ca, clientSecret: temporal-client, clientSecrets: {cluster: cluster-client}}
`
)

func TestPoolsReachTemporalByMutualTLSAndAnAPIKeyFromSecrets(t *testing.T) {
	t.Parallel()
	r := newRelease(t)
	serverCert, serverKey := selfSigned(t, temporalName)
	clientCert, clientKey := selfSigned(t, "stowage")
	clusterCert, clusterKey := selfSigned(t, "stowage-cluster")
	for name, data := range map[string]map[string][]byte{
		"temporal-ca":     {"ca.crt": serverCert},
		"temporal-client": {corev1.TLSCertKey: clientCert, corev1.TLSPrivateKeyKey: clientKey},
		"cluster-client":  {corev1.TLSCertKey: clusterCert, corev1.TLSPrivateKeyKey: clusterKey},
		"temporal-key":    {"apiKey": []byte(apiKey)},
	} {
		_, err := r.Kube.CoreV1().Secrets(r.Namespace).Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: data}, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	pair, err := tls.X509KeyPair(serverCert, serverKey)
	require.NoError(t, err)
	clients := x509.NewCertPool()
	require.True(t, clients.AppendCertsFromPEM(slices.Concat(clientCert, clusterCert)))
	address := guardTemporal(t, r.Stowage, &tls.Config{Certificates: []tls.Certificate{pair}, ClientCAs: clients, ClientAuth: tls.RequireAndVerifyClientCert})

	r.deploy(t, fmt.Sprintf(secured, address))
	r.tasks.Run(t, r.Script("true"), tes.Complete)
	assert.Contains(t, r.run(t, "kubectl", "get", "deployment/stowage-cluster", "--output=yaml"), "secretName: cluster-client")

	inPod := func(args ...string) harness.Outcome {
		exec := []string{"--namespace", r.Namespace, "exec", "deployment/stowage-control", "--", "stowage"}
		return harness.Exec(t, r.Command(harness.Context(t), "kubectl", append(exec, args...)...))
	}
	healthy := inPod("doctor")
	assert.Zero(t, healthy.ExitCode, "%+v", healthy)
	assert.Regexp(t, `temporal access +ok`, healthy.Stdout)
	assert.NotContains(t, inPod("config", "show", "-o", "yaml").Stdout, apiKey)
	assert.Regexp(t, `temporal +failed .*wrong API key`, inPod("doctor", "--set", "temporal.apiKey=another").Stdout)
	assert.Regexp(t, `temporal +failed .*not elsewhere.test`, inPod("doctor", "--set", "temporal.tls.serverName=elsewhere.test").Stdout)
	assert.Regexp(t, `temporal +failed`, inPod("doctor", "--set", "temporal.tls.certFile=", "--set", "temporal.tls.keyFile=").Stdout)
}

// guardTemporal serves the lab's Temporal to Pods that pass the handshake and have the API key.
func guardTemporal(t *testing.T, s *harness.Stowage, handshake *tls.Config) net.Addr {
	t.Helper()
	upstream, err := grpc.NewClient(s.Lab.TemporalAddress, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	forward := func(_ any, stream grpc.ServerStream) error {
		headers, _ := metadata.FromIncomingContext(stream.Context())
		if !slices.Equal(headers.Get("authorization"), []string{"Bearer " + apiKey}) {
			return status.Error(codes.Unauthenticated, "wrong API key")
		}
		// All of Temporal's calls are unary, and Empty keeps the fields that it does not know.
		var request, response emptypb.Empty
		if err := stream.RecvMsg(&request); err != nil {
			return err
		}
		method, _ := grpc.MethodFromServerStream(stream)
		if err := upstream.Invoke(metadata.NewOutgoingContext(stream.Context(), headers), method, &request, &response); err != nil {
			return err
		}
		return stream.SendMsg(&response)
	}
	listener, err := s.Lab.Listen(t.Context())
	require.NoError(t, err)
	server := grpc.NewServer(grpc.Creds(credentials.NewTLS(handshake)), grpc.UnknownServiceHandler(forward))
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() {
		server.Stop()
		assert.NoError(t, upstream.Close())
	})
	return listener.Addr()
}

func selfSigned(t *testing.T, name string) (certPEM, keyPEM []byte) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{DNSNames: []string{name}, NotAfter: time.Now().Add(24 * time.Hour)}
	template.Subject.CommonName = name
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	encodedKey, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encodedKey})
}
