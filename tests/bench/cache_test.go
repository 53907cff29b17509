package bench

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

const (
	gibibyte = 1 << 30
	// slowLink is in bytes a second, for all of a pipeline's transfers together.
	slowLink = 25e6
)

// In the plain profiles the workspace is on the machine's own filesystem, where nothing can be cloned.
const cacheDocument = `
Cache: {Claim: cache, MaxSize: 14Gi}
GenericS3: [{Endpoint: %q, Region: us-east-1, CredentialsSecret: s3}]
Kubernetes:
  WorkerImage: "${STOWAGE_IMAGE}"
  Storage: {WorkspaceVolume: work, volumes: [{name: work, persistentVolumeClaim: {claimName: work}}]}
Profiles:
  uncached: {Cache: {Disabled: true}}
  plain: &plain
    Kubernetes:
      Storage: {WorkspaceVolume: work, volumes: [{name: work, persistentVolumeClaim: {claimName: plain}}]}
  plain-uncached: {<<: *plain, Cache: {Disabled: true}}
`

// cached is an installation whose cache and workspaces share an XFS filesystem, and whose sources count the bytes that they send.
type cached struct {
	*harness.Installation
	b           *testing.B
	web, bucket string
	s3          *minio.Client
	sent        atomic.Int64
	link        *rate.Limiter
}

type meteredBody struct {
	io.ReadCloser
	count func(int)
}

func (m meteredBody) Read(data []byte) (int, error) {
	n, err := m.ReadCloser.Read(data)
	m.count(n)
	return n, err
}

type meteredWriter struct {
	http.ResponseWriter
	count func(int)
}

func (m meteredWriter) Write(data []byte) (int, error) {
	m.count(len(data))
	return m.ResponseWriter.Write(data)
}

func (c *cached) serve(s *harness.Stowage, handler http.Handler) string {
	listener, err := s.Lab.Listen(c.b.Context())
	require.NoError(c.b, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		pace := func(n int) { _ = c.link.WaitN(r.Context(), n) } // It fails only once the client has gone.
		r.Body = meteredBody{r.Body, pace}
		handler.ServeHTTP(meteredWriter{w, func(n int) {
			c.sent.Add(int64(n))
			pace(n)
		}}, r)
	})}}
	server.Start()
	c.b.Cleanup(server.Close)
	return server.URL
}

func newCached(b *testing.B) *cached {
	b.Helper()
	c, shared := &cached{b: b, link: rate.NewLimiter(rate.Inf, 1<<20)}, harness.Shared(b)
	files := b.TempDir()
	for name, size := range map[string]int64{"1": gibibyte, "10": 10 * gibibyte} {
		require.NoError(b, os.WriteFile(filepath.Join(files, name), nil, 0o644))
		require.NoError(b, os.Truncate(filepath.Join(files, name), size))
		require.NoError(b, os.Chtimes(filepath.Join(files, name), time.Time{}, time.Unix(1e9, 0)))
	}
	target, err := url.Parse(shared.Lab.S3URL)
	require.NoError(b, err)
	c.web = c.serve(shared, http.FileServer(http.Dir(files)))
	c.s3, c.bucket = shared.Bucket(b)

	disk, xfs := shared.Dir(b), shared.Dir(b)
	onNode := func(script string) {
		output, err := shared.Lab.Command(context.WithoutCancel(b.Context()), "sh", "-ec", script, disk, xfs).CombinedOutput()
		require.NoError(b, err, "%s", output)
	}
	onNode(`truncate -s 24G $0/disk; mkfs.xfs -q $0/disk; mount -o loop $0/disk $1; mkdir $0/plain $1/cache $1/work`)
	b.Cleanup(func() { onNode(`umount --lazy $1`) })
	c.Installation = harness.Install(b, harness.Options{Document: fmt.Sprintf(cacheDocument, c.serve(shared, httputil.NewSingleHostReverseProxy(target)))})
	for name, dir := range map[string]string{"cache": xfs + "/cache", "work": xfs + "/work", "plain": disk + "/plain"} {
		c.BindClaim(b, name, dir)
	}
	c.Apply(b, fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: s3}, stringData: {AWS_ACCESS_KEY_ID: %q, AWS_SECRET_ACCESS_KEY: %q}}", c.Lab.S3Key, c.Lab.S3Secret))
	c.ready(c.reading("", tes.Input{Content: new("")}))
	return c
}

func (c *cached) reading(profile string, inputs ...tes.Input) tes.Task {
	task := harness.InProfile(c.Script("true"), profile)
	for _, in := range inputs {
		in.Path = "/ref/genome"
		task.Inputs, task.Executors = append(task.Inputs, in), []tes.Executor{c.Shell("tail -c1 /ref/genome >/dev/null")}
	}
	return task
}

// ready times a task until its executor has ended, after a pause that keeps kubelet's tick from deciding the result.
func (c *cached) ready(task tes.Task) time.Duration {
	time.Sleep(rand.N(time.Second))
	start := time.Now()
	id := c.Submit(c.b, task)
	assert.Eventually(c.b, func() bool {
		summary, err := c.Client.Describe(c.b.Context(), id)
		return err == nil && summary.State.Final()
	}, longWait, 50*time.Millisecond)
	took := time.Since(start)
	c.Finish(c.b, id, tes.Complete)
	return took
}

// compare runs tasks by turns, and reports each one's median over the first's. between runs after each.
func (c *cached) compare(rounds int, names []string, tasks []tes.Task, between func(tes.Task)) {
	times := make([][]time.Duration, len(tasks))
	for range rounds {
		for i, task := range tasks {
			times[i] = append(times[i], c.ready(task))
			between(task)
		}
	}
	for i, name := range names {
		c.b.Logf("%s: %s", name, spread(times[i]))
		if i > 0 {
			c.b.ReportMetric(median(times[i]).Seconds()/median(times[0]).Seconds(), name+"/"+names[0])
		}
	}
}

func (c *cached) drop(task tes.Task) {
	if profile := task.Resources.Parameter(tes.StorageProfile); !strings.HasSuffix(profile, "uncached") {
		result, err := c.Client.DropCache(c.b.Context(), profile, task.Inputs[0].URL)
		require.NoError(c.b, err)
		require.Len(c.b, result.Entries, 1)
	}
}

// BenchmarkCache measures the input cache on a file that a web server sends over loopback.
func BenchmarkCache(b *testing.B) {
	c := newCached(b)
	b.ReportMetric(0, "ns/op")
	one, ten := tes.Input{URL: c.web + "/1"}, tes.Input{URL: c.web + "/10", Streamable: true}

	var ids []api.TaskID
	for range 20 {
		ids = append(ids, c.Submit(b, c.reading("", one)))
	}
	for _, id := range ids {
		c.Finish(b, id, tes.Complete)
	}
	b.ReportMetric(float64(c.sent.Load())/gibibyte, "copies-for-20")

	_, err := c.Client.WarmCache(b.Context(), "plain", ten.URL)
	require.NoError(b, err)
	before := c.sent.Load()
	c.compare(15, []string{"no-input", "hit", "streamed"}, []tes.Task{c.reading(""), c.reading("", one), c.reading("plain", ten)}, func(tes.Task) {})
	require.Equal(b, before, c.sent.Load())

	c.drop(c.reading("", one))
	c.drop(c.reading("plain", ten))
	c.compare(5, []string{"no-cache", "miss"}, []tes.Task{c.reading("uncached", one), c.reading("", one)}, c.drop)
	c.compare(5, []string{"no-cache-plain", "miss-plain"}, []tes.Task{c.reading("plain-uncached", one), c.reading("plain", one)}, c.drop)
}

// BenchmarkPipeline runs eight tasks that each read a reference of 128 MiB and write 16 MiB, and then one that gathers those.
func BenchmarkPipeline(b *testing.B) {
	const referenceBytes, shards = 128 << 20, 8
	c, ctx := newCached(b), b.Context()
	_, err := c.s3.PutObject(ctx, c.bucket, "reference", io.LimitReader(rand.NewChaCha8([32]byte{}), referenceBytes), referenceBytes, minio.PutObjectOptions{})
	require.NoError(b, err)
	c.link.SetLimit(slowLink)
	b.ReportMetric(0, "ns/op")

	var sums []string
	for _, profile := range []string{"plain-uncached", "plain"} {
		root, before, start := "s3://"+c.bucket+"/", c.sent.Load(), time.Now()
		gather := harness.InProfile(c.Script("cat /shards/* | md5sum"), profile)
		var ids []api.TaskID
		for i := range shards {
			task := harness.InProfile(c.Script(fmt.Sprintf("dd if=/ref/genome of=/out/shard bs=1M count=16 skip=%d", 16*i)), profile)
			task.Inputs, task.Outputs = []tes.Input{{Path: "/ref/genome", URL: root + "reference"}}, []tes.Output{{Path: "/out/shard", URL: fmt.Sprint(root, profile, "/", i)}}
			ids, gather.Inputs = append(ids, c.Submit(b, task)), append(gather.Inputs, tes.Input{Path: fmt.Sprint("/shards/", i), URL: task.Outputs[0].URL})
		}
		final := func(status api.Status) bool { return status.State.Final() }
		for _, id := range ids {
			require.Equal(b, tes.Complete, c.Await(b, id, final).State)
		}
		sums = append(sums, harness.Streams(c.Await(b, c.Submit(b, gather), final))[0].Stdout)
		b.ReportMetric(time.Since(start).Seconds(), profile+"-s")
		b.ReportMetric(float64(c.sent.Load()-before)/(1<<20), profile+"-MiB-down")
	}
	assert.Equal(b, sums[0], sums[1])
}
