package storage

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"path"
	"strings"
	"sync"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// bucket is a test's own, on the lab's S3.
type bucket struct {
	*tenant
	s3        *minio.Client
	name, url string
}

func (n *tenant) bucket() bucket {
	n.t.Helper()
	b := bucket{tenant: n}
	b.s3, b.name = n.Bucket(n.t)
	b.url = "s3://" + b.name + "/lab"
	return b
}

// keys lists the objects below a URL, in order.
func (b bucket) keys(url string) (keys []string) {
	b.t.Helper()
	for object := range b.s3.ListObjectsIter(b.ctx(), b.name, minio.ListObjectsOptions{Prefix: strings.TrimPrefix(url, "s3://"+b.name+"/") + "/", Recursive: true}) {
		require.NoError(b.t, object.Err)
		if !strings.HasSuffix(object.Key, "/") {
			keys = append(keys, object.Key)
		}
	}
	return keys
}

func (b bucket) firstChunk(backup *v1alpha1.Backup) string {
	b.t.Helper()
	keys := b.keys(backup.Status.URL)
	require.Greater(b.t, len(keys), 2)
	require.Contains(b.t, keys[1], "/chunk-00000000-")
	return keys[1]
}

func (b bucket) get(key string) []byte {
	b.t.Helper()
	object, err := b.s3.GetObject(b.ctx(), b.name, key, minio.GetObjectOptions{})
	require.NoError(b.t, err)
	defer object.Close()
	content, err := io.ReadAll(object)
	require.NoError(b.t, err)
	return content
}

func (b bucket) put(key string, content []byte) {
	b.t.Helper()
	_, err := b.s3.PutObject(b.ctx(), b.name, key, strings.NewReader(string(content)), int64(len(content)), minio.PutObjectOptions{})
	require.NoError(b.t, err)
}

func (b bucket) backUp(volume string, flags ...string) *v1alpha1.Backup {
	b.t.Helper()
	var backup v1alpha1.Backup
	require.NoError(b.t, json.Unmarshal([]byte(b.stowage(append([]string{"backup", "create", volume, "--to", b.url, "-o", "json"}, flags...)...)), &backup))
	return &backup
}

func (b bucket) listed() (urls []string) {
	b.t.Helper()
	var list api.StoredBackupList
	require.NoError(b.t, json.Unmarshal([]byte(b.stowage("backup", "list", b.url, "-o", "json")), &list))
	for _, backup := range list.Items {
		urls = append(urls, backup.URL)
	}
	return urls
}

func (n *tenant) awaitBackup(name string, check func(*assert.CollectT, *v1alpha1.Backup)) (backup *v1alpha1.Backup) {
	n.t.Helper()
	n.eventually(func(c *assert.CollectT) {
		var err error
		backup, err = n.records.Backups(n.Namespace).Get(n.t.Context(), name, metav1.GetOptions{})
		require.NoError(c, err)
		check(c, backup)
	})
	return backup
}

// gate stands between Stowage and a bucket, and can take the later chunks away.
type gate struct {
	mu sync.Mutex
	// passes says whether a request for a chunk gets through. If it is nil, all do.
	passes func(key string) bool
	// served counts the requests for chunks that got through, by method and key.
	served map[string]int
}

// gate gives the bucket a BackupStore of its own, which leads through a gate.
func (b bucket) gate() *gate {
	b.t.Helper()
	g := &gate{served: map[string]int{}}
	target, err := url.Parse(b.Lab.S3URL)
	require.NoError(b.t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	listener, err := b.Lab.Listen(b.t.Context())
	require.NoError(b.t, err)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if g.admits(r) {
			forward.ServeHTTP(w, r)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body) // A sender that is still writing would not see the status.
		w.WriteHeader(http.StatusServiceUnavailable)
	})}
	go func() { _ = server.Serve(listener) }() // It ends when the server is closed.
	b.t.Cleanup(func() { assert.NoError(b.t, server.Close()) })
	b.Apply(b.t, fmt.Sprintf(`
apiVersion: stowage.dev/v1alpha1
kind: BackupStore
metadata: {name: %[1]s}
spec: {endpoint: "http://%[2]s", region: us-east-1, bucket: %[1]s, credentialsSecret: lab-s3}`, b.name, listener.Addr()))
	return g
}

func (g *gate) admits(r *http.Request) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if r.Method == http.MethodDelete || !strings.HasPrefix(path.Base(r.URL.Path), "chunk-") {
		return true
	}
	_, key, _ := strings.Cut(r.URL.Path[1:], "/")
	if g.passes != nil && !g.passes(key) {
		return false
	}
	g.served[r.Method+" "+key]++
	return true
}

func (g *gate) set(passes func(key string) bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.passes = passes
}

func (g *gate) count(method, key string) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.served[method+" "+key]
}

func onlyFirstChunks(key string) bool { return strings.Contains(key, "/chunk-00000000-") }
