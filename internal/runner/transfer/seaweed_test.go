package transfer

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/tests/seaweed"
)

// server is the one SeaweedFS that these tests share. newBucket starts it.
var (
	server      *seaweed.Server
	startServer = sync.OnceValue(func() (err error) {
		server, err = seaweed.Start()
		return err
	})
	buckets atomic.Int32
)

func TestMain(m *testing.M) {
	// No test may find the credentials of whoever runs it.
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "AWS_") || strings.HasPrefix(name, "GOOGLE_") || strings.HasPrefix(name, "AZURE_") {
			_ = os.Unsetenv(name)
		}
	}
	_ = os.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	_ = os.Setenv("GCE_METADATA_HOST", "127.0.0.1:1")
	m.Run()
	if server != nil {
		server.Stop()
	}
}

// bucket is an empty bucket of a test's own.
type bucket struct {
	t    *testing.T
	name string
}

func newBucket(t *testing.T) bucket {
	t.Helper()
	require.NoError(t, startServer())
	b := bucket{t: t, name: fmt.Sprint("bucket-", buckets.Add(1))}
	require.NoError(t, server.Admin.MakeBucket(t.Context(), b.name, minio.MakeBucketOptions{}))
	t.Setenv(protocol.Endpoint{}.Variable(0, protocol.AccessKeyID), seaweed.AccessKey)
	t.Setenv(protocol.Endpoint{}.Variable(0, protocol.SecretAccessKey), seaweed.SecretKey+"\n")
	return b
}

func (b bucket) url(key string) string { return "s3://" + b.name + "/" + key }

func (b bucket) endpoint() protocol.Endpoint {
	return protocol.Endpoint{URL: server.URL, Region: "us-east-1", Identity: protocol.IdentitySecret}
}

func (b bucket) client() *Client { return s3Client(b.t, b.endpoint()) }

func s3Client(t *testing.T, endpoints ...protocol.Endpoint) *Client {
	t.Helper()
	return newClient(t, protocol.Transfers{Parallel: 2, Endpoints: endpoints})
}

// meddler sits between a client and SeaweedFS, which it reaches through next.
type meddler func(w http.ResponseWriter, r *http.Request, next http.HandlerFunc)

func (b bucket) proxy() http.Handler {
	target, err := url.Parse(server.URL)
	require.NoError(b.t, err)
	return httputil.NewSingleHostReverseProxy(target)
}

func (b bucket) through(meddle meddler) protocol.Endpoint {
	proxy := b.proxy()
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { meddle(w, r, proxy.ServeHTTP) }))
	b.t.Cleanup(front.Close)
	endpoint := b.endpoint()
	endpoint.URL = front.URL
	return endpoint
}
