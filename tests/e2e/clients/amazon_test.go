package clients

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7/pkg/signer"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/cert"

	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

const callerIdentity = `<GetCallerIdentityResponse><GetCallerIdentityResult><Account>1</Account></GetCallerIdentityResult></GetCallerIdentityResponse>`

// standInForAmazon takes an engine's own requests for Amazon to the lab's S3. It returns
// a proxy in the lab, which connects to nothing else, and the file of its certificate.
func standInForAmazon(t *testing.T, s *harness.Stowage) (_ *url.URL, certificate string) {
	t.Helper()
	chain, key, err := cert.GenerateSelfSignedCertKey("*.amazonaws.com", nil, []string{"*.s3.amazonaws.com", "*.us-east-1.amazonaws.com", "*.s3.us-east-1.amazonaws.com"})
	require.NoError(t, err)
	pair, err := tls.X509KeyPair(chain, key)
	require.NoError(t, err)
	target, err := url.Parse(s.Lab.S3URL)
	require.NoError(t, err)
	s3 := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		if bucket, _, ok := strings.Cut(r.In.Host, ".s3."); ok {
			r.Out.URL.Path, r.Out.URL.RawPath = "/"+bucket+r.Out.URL.Path, ""
		}
		r.Out.Header.Set("X-Amz-Content-Sha256", "UNSIGNED-PAYLOAD")
		r.Out.Header = signer.SignV4(*r.Out, s.Lab.S3Key, s.Lab.S3Secret, "", "us-east-1").Header
	}}
	amazon := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Cromwell asks whose keys it has before it uses them.
		if strings.HasPrefix(r.Host, "sts.") {
			_, _ = io.WriteString(w, callerIdentity)
			return
		}
		s3.ServeHTTP(w, r)
	}))
	amazon.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	amazon.StartTLS()
	t.Cleanup(amazon.Close)

	listener, err := s.Lab.Listen(t.Context())
	require.NoError(t, err)
	proxy := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		upstream, err := new(net.Dialer).DialContext(r.Context(), "tcp", amazon.Listener.Addr().String())
		if !assert.NoError(t, err) {
			return
		}
		defer upstream.Close()
		client, _, err := http.NewResponseController(w).Hijack()
		if !assert.NoError(t, err) {
			return
		}
		defer client.Close()
		// Either side may close at any time.
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(upstream, client) }()
		_, _ = io.Copy(client, upstream)
	})}}
	proxy.Start()
	t.Cleanup(proxy.Close)
	dir := t.TempDir()
	harness.WriteFiles(t, dir, map[string]string{"amazon.crt": string(chain)})
	return &url.URL{Scheme: "http", Host: listener.Addr().String()}, filepath.Join(dir, "amazon.crt")
}
