package transfer_test

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/runner/transfer"
	"github.com/stowage-dev/stowage/internal/runner/transfer/azure"
	"github.com/stowage-dev/stowage/internal/runner/transfer/gcs"
	"github.com/stowage-dev/stowage/tests/stores"
)

type meddler func(w http.ResponseWriter, r *http.Request, next http.Handler)

// store is a running server, as the conformance suite sees it.
type store struct {
	endpoint protocol.Endpoint
	cache    *protocol.Cache
	url      func(key string) string
	plant    func(key, content string)
	remove   func(key string)

	// front is a proxy for a store that speaks HTTP. One that does not has breakDownload instead.
	front         *httptest.Server
	behind        http.Handler
	meddle        atomic.Pointer[meddler]
	breakDownload func() (struck func() bool)

	// bucket and its cloudURLs are those of an object store.
	bucket    string
	cloudURLs []string
}

func (s *store) client(t *testing.T) *transfer.Client {
	t.Helper()
	return s.clientOf(t, s.endpoint)
}

func (s *store) clientOf(t *testing.T, e protocol.Endpoint) *transfer.Client {
	t.Helper()
	return transfer.NewTestClient(t, protocol.Transfers{Parallel: 4, RetryWindow: 20 * time.Second, Endpoints: []protocol.Endpoint{e}, Cache: s.cache},
		map[tes.Scheme]transfer.Connect{tes.SchemeGCS: gcs.Connect, tes.SchemeAzure: azure.Connect})
}

func (s *store) during(fault meddler, work func()) {
	s.meddle.Store(&fault)
	defer s.meddle.Store(nil)
	work()
}

func (s *store) keep(t *testing.T, secret stores.Secret) {
	t.Helper()
	for key, value := range secret {
		t.Setenv(s.endpoint.Variable(0, key), value)
	}
}

func newFronted(t *testing.T, kind tes.Scheme) *store {
	t.Helper()
	s := &store{}
	s.front = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if meddle := s.meddle.Load(); meddle != nil {
			(*meddle)(w, r, s.behind)
		} else {
			s.behind.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(s.front.Close)
	s.endpoint = protocol.Endpoint{Kind: kind, URL: s.front.URL, Identity: protocol.IdentitySecret}
	s.plant = func(key, content string) {
		uncached := store{endpoint: s.endpoint}
		assert.NoError(t, uncached.client(t).Put(t.Context(), s.url(key), transfer.FileOf(t, content)))
	}
	return s
}

func startS3(t *testing.T) *store {
	t.Helper()
	s := newFronted(t, "")
	s.bucket, s.behind, s.remove = transfer.NewS3Bucket(t)
	s.endpoint.Region, s.cloudURLs = "us-east-1", []string{"https://" + s.bucket + ".s3.eu-west-2.amazonaws.com", "https://s3.amazonaws.com/" + s.bucket}
	s.url = func(key string) string { return "s3://" + s.bucket + "/" + key }
	return s
}

func startGCS(t *testing.T) *store {
	t.Helper()
	s := newFronted(t, tes.SchemeGCS)
	var secret stores.Secret
	var admin string
	s.behind, secret, admin = stores.GCS(t, s.front.URL)
	s.keep(t, secret)
	s.bucket, s.cloudURLs = stores.Bucket, []string{"https://storage.googleapis.com/" + stores.Bucket, "https://" + stores.Bucket + ".storage.googleapis.com"}
	s.url = func(key string) string { return "gs://" + s.bucket + "/" + key }
	s.remove = func(key string) {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodDelete, admin+"/storage/v1/b/"+s.bucket+"/o/"+url.PathEscape(key), nil)
		require.NoError(t, err)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
	}
	return s
}

func startAzure(t *testing.T) *store {
	t.Helper()
	s := newFronted(t, tes.SchemeAzure)
	handler, secret, admin := stores.Azure(t)
	s.behind, s.endpoint.Account, s.endpoint.URL = handler, stores.Account, s.front.URL+"/"+stores.Account
	s.bucket, s.cloudURLs = stores.Bucket, []string{"https://" + stores.Account + ".blob.core.windows.net/" + stores.Bucket}
	s.url = func(key string) string { return "az://" + stores.Account + "/" + s.bucket + "/" + key }
	s.remove = func(key string) {
		_, err := admin.DeleteBlob(t.Context(), s.bucket, key, nil)
		require.NoError(t, err)
	}

	signed, err := admin.ServiceClient().NewContainerClient(s.bucket).GetSASURL(sas.ContainerPermissions{Read: true, Write: true}, time.Now().Add(time.Hour), nil)
	require.NoError(t, err)
	_, token, _ := strings.Cut(signed, "?")
	s.keep(t, stores.Secret{protocol.AzureSASToken: "?" + token})
	s.plant("by-token", "content")
	s.keep(t, secret)
	transfer.RequireHolds(t, s.client(t), s.url("by-token"), "content")
	return s
}

// serveFolder makes a store's objects the files of a folder. Each has a time of its own, long ago.
func (s *store) serveFolder(t *testing.T) (dir string) {
	t.Helper()
	dir, written := t.TempDir(), time.Unix(1e9, 0)
	s.plant = func(key, content string) {
		name := filepath.Join(dir, key)
		written = written.Add(time.Second)
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o755))
		require.NoError(t, os.WriteFile(name, []byte(content), 0o644))
		require.NoError(t, os.Chtimes(name, written, written))
	}
	s.remove = func(key string) { require.NoError(t, os.Remove(filepath.Join(dir, key))) }
	return dir
}

func startDRS(t *testing.T) *store {
	t.Helper()
	s := newFronted(t, tes.SchemeDRS)
	var secret stores.Secret
	s.behind, secret = stores.DRS(s.serveFolder(t))
	s.keep(t, secret)
	s.endpoint.Bucket = "dg.test"
	s.url = func(key string) string { return "drs://dg.test:" + url.PathEscape(key) }
	return s
}

func startFTP(t *testing.T) *store {
	t.Helper()
	s := &store{}
	dir := s.serveFolder(t)
	address := stores.FTP(t, dir)
	s.endpoint = protocol.Endpoint{Kind: tes.SchemeFTP, URL: "ftp://" + address, Bucket: address, Identity: protocol.IdentitySecret}
	s.keep(t, stores.FTPSecret)
	s.url = func(key string) string { return (&url.URL{Scheme: "ftp", Host: address, Path: "/" + key}).String() }
	s.breakDownload = func() func() bool {
		s.plant("break", "")
		return func() bool {
			_, err := os.Stat(filepath.Join(dir, "break"))
			return os.IsNotExist(err)
		}
	}
	return s
}

func TestFTPAndDRSKeepToTheAddressesThatHTTPMay(t *testing.T) {
	for _, s := range []*store{startFTP(t), startDRS(t)} {
		s.plant("a", "content")
		guarded := transfer.NewTestClient(t, protocol.Transfers{HTTP: protocol.HTTP{DenyPrivate: true}, Endpoints: []protocol.Endpoint{s.endpoint}}, nil)
		_, err := transfer.Get(t, guarded, s.url("a"), tes.File)
		assert.ErrorContains(t, err, "is out of bounds for tasks")
	}
}

func TestAWorkerTakesItsPodsGoogleIdentityAndNeverItsNodes(t *testing.T) {
	var server atomic.Value
	metadata := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Server", server.Load().(string))
		w.Header().Set("Metadata-Flavor", "Google")
		if strings.HasSuffix(r.URL.Path, "/token") {
			_, _ = w.Write([]byte(`{"access_token": "of-the-pod", "expires_in": 3600, "token_type": "Bearer"}`))
		}
	}))
	defer metadata.Close()
	t.Setenv("GCE_METADATA_HOST", strings.TrimPrefix(metadata.URL, "http://"))
	t.Setenv("HOME", t.TempDir())
	s := newFronted(t, tes.SchemeGCS)
	s.endpoint.Identity = protocol.IdentityPod
	var sent atomic.Value
	s.behind = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sent.Store(r.Header.Get("Authorization"))
		w.WriteHeader(http.StatusGone)
	})

	server.Store("Metadata Server for VM")
	_, err := transfer.Get(t, s.client(t), "gs://bucket/a", tes.File)
	require.ErrorIs(t, err, transfer.ErrNoCredentials)
	assert.Nil(t, sent.Load())

	server.Store("GKE Metadata Server")
	_, err = transfer.Get(t, s.client(t), "gs://bucket/a", tes.File)
	require.ErrorContains(t, err, "410")
	assert.Equal(t, "Bearer of-the-pod", sent.Load())
}

func TestAWorkerWithNoAzureIdentitySaysWhatToDo(t *testing.T) {
	s := newFronted(t, tes.SchemeAzure)
	s.endpoint.Account, s.endpoint.Identity = "account", protocol.IdentityPod

	_, err := transfer.Get(t, s.client(t), "az://account/container/a", tes.File)

	assert.ErrorContains(t, err, "turn on Workload Identity")
}
