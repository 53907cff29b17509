package transfer

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/internal/wire"
)

const (
	accessKey, secretKey = "tester", "hush-secret"
	publicBucket         = "public"
	identities           = `{"identities": [
		{"name": "tester", "credentials": [{"accessKey": "` + accessKey + `", "secretKey": "` + secretKey + `"}],
		 "actions": ["Admin", "Read", "Write", "List"]},
		{"name": "anonymous", "actions": ["Read:` + publicBucket + `"]}]}`
)

// seaweed is the one SeaweedFS that these tests share.
var seaweed struct {
	once    sync.Once
	err     error
	dir     string
	process *exec.Cmd
	url     string
	admin   *minio.Client
	buckets atomic.Int32
}

func TestMain(m *testing.M) {
	// No test may find the credentials of whoever runs it.
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "AWS_") {
			_ = os.Unsetenv(name)
		}
	}
	_ = os.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	m.Run()
	if seaweed.process != nil {
		_ = seaweed.process.Process.Kill()
		_ = seaweed.process.Wait()
	}
	_ = os.RemoveAll(seaweed.dir)
}

func startSeaweed() (err error) {
	if seaweed.dir, err = os.MkdirTemp("", "seaweed"); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(seaweed.dir, "s3.json"), []byte(identities), 0o600); err != nil {
		return err
	}
	ports, err := freePorts(8)
	if err != nil {
		return err
	}
	cmd := exec.Command("weed", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
		"-master.volumeSizeLimitMB=256", "-volume.max=1000", "-volume.minFreeSpace=0", "-master.raftHashicorp",
		"-filer", "-filer.localSocket="+seaweed.dir+"/filer.sock",
		"-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.localSocket="+seaweed.dir+"/s3.sock")
	for i, service := range []string{"s3", "master", "volume", "filer"} {
		cmd.Args = append(cmd.Args, fmt.Sprintf("-%s.port=%d", service, ports[2*i]), fmt.Sprintf("-%s.port.grpc=%d", service, ports[2*i+1]))
	}
	log, err := os.Create(filepath.Join(seaweed.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Dir, cmd.Stderr, cmd.SysProcAttr = seaweed.dir, log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return err
	}
	host := fmt.Sprint("127.0.0.1:", ports[0])
	seaweed.process, seaweed.url = cmd, "http://"+host
	seaweed.admin, err = minio.New(host, &minio.Options{Creds: credentials.NewStaticV4(accessKey, secretKey, ""), Region: "us-east-1"})
	if err != nil {
		return err
	}
	return awaitSeaweed(log.Name())
}

func awaitSeaweed(logFile string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	for {
		_ = seaweed.admin.MakeBucket(ctx, publicBucket, minio.MakeBucketOptions{})
		_, err := seaweed.admin.PutObject(ctx, publicBucket, "hello", strings.NewReader("hello"), 5, minio.PutObjectOptions{})
		if err == nil {
			return nil
		}
		if sleep(ctx, 100*time.Millisecond) != nil {
			log, _ := os.ReadFile(logFile)
			return fmt.Errorf("SeaweedFS is not ready: %w\n%s", err, log)
		}
	}
}

func freePorts(n int) ([]int, error) {
	var ports []int
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports, nil
}

// bucket is an empty bucket of a test's own.
type bucket struct {
	t    *testing.T
	name string
}

func newBucket(t *testing.T) bucket {
	t.Helper()
	seaweed.once.Do(func() { seaweed.err = startSeaweed() })
	require.NoError(t, seaweed.err, "these tests need weed on the PATH, where make puts it")
	b := bucket{t: t, name: fmt.Sprint("bucket-", seaweed.buckets.Add(1))}
	require.NoError(t, seaweed.admin.MakeBucket(t.Context(), b.name, minio.MakeBucketOptions{}))
	t.Setenv(wire.S3Env(0, wire.AccessKeyID), accessKey)
	t.Setenv(wire.S3Env(0, wire.SecretAccessKey), secretKey+"\n")
	return b
}

func (b bucket) url(key string) string { return "s3://" + b.name + "/" + key }

func (b bucket) endpoint() wire.S3Endpoint {
	return wire.S3Endpoint{URL: seaweed.url, Region: "us-east-1", Identity: wire.IdentitySecret}
}

func (b bucket) client() *Client { return s3Client(b.t, b.endpoint()) }

func s3Client(t *testing.T, endpoints ...wire.S3Endpoint) *Client {
	t.Helper()
	return newClient(t, wire.Transfers{Parallel: 2, S3: endpoints})
}

// meddler sits between a client and SeaweedFS, which it reaches through next.
type meddler func(w http.ResponseWriter, r *http.Request, next http.HandlerFunc)

func (b bucket) through(meddle meddler) wire.S3Endpoint {
	target, err := url.Parse(seaweed.url)
	require.NoError(b.t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { meddle(w, r, proxy.ServeHTTP) }))
	b.t.Cleanup(server.Close)
	endpoint := b.endpoint()
	endpoint.URL = server.URL
	return endpoint
}
