package results

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// s3Proxy stands between tasks and the lab's S3, and gives each bucket faults of its own.
type s3Proxy struct {
	url    string
	faults sync.Map
}

// s3Fault reports whether it has answered a request in place of S3.
type s3Fault func(w http.ResponseWriter, r *http.Request) bool

func newS3Proxy(t *testing.T) *s3Proxy {
	t.Helper()
	target, err := url.Parse(harness.Shared(t).Lab.S3URL)
	require.NoError(t, err)
	// It passes on the Host header, which is signed.
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	p := &s3Proxy{}
	p.url = serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		if fault, found := p.faults.Load(name); !found || !fault.(s3Fault)(w, r) {
			forward.ServeHTTP(w, r)
		}
	}))
	return p
}

// document is the part of a storage document that leads here, given the Secret "s3".
func (p *s3Proxy) document() string {
	return fmt.Sprintf("\nGenericS3: [{Endpoint: %q, Region: us-east-1, CredentialsSecret: s3}]\n", p.url)
}

func (p *s3Proxy) inject(b bucket, fault s3Fault) (mend func()) {
	p.faults.Store(b.name, fault)
	return func() { p.faults.Delete(b.name) }
}

func s3Error(status int, code string) s3Fault {
	return func(w http.ResponseWriter, r *http.Request) bool {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "application/xml")
		w.WriteHeader(status)
		_, _ = fmt.Fprintf(w, `<?xml version="1.0" encoding="UTF-8"?><Error><Code>%s</Code><Message>%s</Message></Error>`, code, http.StatusText(status))
		return true
	}
}

var (
	outage  = s3Error(http.StatusServiceUnavailable, "ServiceUnavailable")
	refusal = s3Error(http.StatusForbidden, "AccessDenied")
)

// waitsOn holds while a task says that it waits for the host of a URL, and why.
func waitsOn(server, cause string) func(api.Status) bool {
	host := strings.TrimPrefix(server, "http://")
	return func(status api.Status) bool {
		return strings.Contains(status.Waiting, host) && strings.Contains(strings.ReplaceAll(status.Waiting, host, ""), cause)
	}
}

// writeLarge is a script that makes /out/large, which takes a multipart upload.
const (
	writeLarge = "head -c 18000000 /dev/zero >/out/large"
	largeBytes = 18_000_000
)
