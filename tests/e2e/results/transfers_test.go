package results

import (
	"crypto/md5"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

func TestS3FilesDirectoriesAndWildcardsGoInAndOut(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		large := make([]byte, 18<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(large)
		b := newBucket(t, map[string]string{
			"in/100% a+b.txt": "odd\n", "in/ref/chr1": "one\n", "in/ref/alt/chr2": "two\n", "in/ref/empty": "", "in/reference": "beside\n", "in/large": string(large),
		})
		in := install(t, layout, "GenericS3: ["+labS3+"]")
		addSecret(t, in, "s3", b.lab.S3Key, b.lab.S3Secret)
		task := in.Script(`cd /data; mkdir -p run/a run/b; echo a >run/a/x.vcf; echo b >run/b/y.vcf; echo no >run/b/y.log`)
		task.Inputs = []tes.Input{
			{Path: "/data/odd", URL: b.url("in/100% a+b.txt")}, {Path: "/data/ref", URL: b.url("in/ref")}, {Path: "/data/large", URL: b.url("in/large")},
		}
		task.Outputs = []tes.Output{
			{Path: "/data/odd", URL: b.url("out/é #1")}, {Path: "/data/ref", URL: b.url("out/ref"), Type: tes.File},
			{Path: "/data/run/*/*.vcf", PathPrefix: "/data/run/", URL: b.url("out/calls/")}, {Path: "/data/large", URL: b.url("large/copy")},
		}

		record := in.Run(t, task, tes.Complete)

		assert.Equal(t, map[string]string{
			"é #1": "odd\n", "ref/chr1": "one\n", "ref/alt/chr2": "two\n", "ref/empty": "", "calls/a/x.vcf": "a\n", "calls/b/y.vcf": "b\n",
		}, b.objects(t, "out/"))
		assert.Equal(t, sha256.Sum256(large), sha256.Sum256([]byte(b.objects(t, "large/")["copy"])))
		assert.Len(t, record.Status.Outputs, 7)
		assert.Contains(t, record.Status.Outputs, tes.OutputFileLog{Path: "/data/run/b/y.vcf", URL: b.url("out/calls/b/y.vcf"), SizeBytes: "2"})
	})
}

func TestS3URLsAsEnginesWriteThemReachTheirEntry(t *testing.T) {
	t.Parallel()
	b := newBucket(t, map[string]string{"in/a b": "a\n", "in/dir/c": "c\n"})
	in := install(t, storageconfig.LayoutPod, "HTTPStorage: {Disabled: true}\nGenericS3: ["+labS3+"]")
	addSecret(t, in, "s3", b.lab.S3Key, b.lab.S3Secret)
	own := in.Expand("${S3}") + "/" + b.name
	amazon, withServer := "https://"+b.name+".s3.us-east-1.amazonaws.com", strings.Replace(own, "http://", "s3://", 1)
	task := in.Script(`mkdir -p /data/out; cat /data/a /data/dir/c /data/again >"/data/out/100% all"`)
	task.Inputs = []tes.Input{{Path: "/data/a", URL: amazon + "/in/a%20b"}, {Path: "/data/dir", URL: own + "/in/dir"}, {Path: "/data/again", URL: withServer + "/in/a b"}}
	task.Outputs = []tes.Output{{Path: "/data/out", URL: amazon + "/out/my%20run"}, {Path: "/data/a", URL: own + "/out/a"}, {Path: "/data/dir/c", URL: withServer + "/out/c"}}

	record := in.Run(t, task, tes.Complete)

	assert.Equal(t, map[string]string{"my run/100% all": "a\nc\na\n", "a": "a\n", "c": "c\n"}, b.objects(t, "out/"))
	assert.Contains(t, record.Status.Outputs, tes.OutputFileLog{Path: "/data/out/100% all", URL: amazon + "/out/my%20run/100%25%20all", SizeBytes: "6"})

	task.Inputs, task.Outputs = nil, []tes.Output{{Path: "/data/a", URL: "https://elsewhere.invalid/" + b.name + "/a"}}
	assert.Contains(t, in.Run(t, task, tes.SystemError).Status.Reason, "outputs[0].url: cannot be written")
}

func TestEachBucketIsReachedAtItsOwnEndpointWithItsOwnKeys(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		const held = "from the partner\n"
		var received atomic.Value
		partner := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case !strings.Contains(r.Header.Get("Authorization"), "Credential=partner-key/"):
				w.WriteHeader(http.StatusForbidden)
			case r.Method == http.MethodPut:
				body, _ := io.ReadAll(r.Body)
				received.Store(fmt.Sprintln(r.URL.Path, r.Header.Get("X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id"), string(body)))
			default:
				w.Header().Set("ETag", fmt.Sprintf(`"%x"`, md5.Sum([]byte(held))))
				http.ServeContent(w, r, "", time.Unix(1e9, 0), strings.NewReader(held))
			}
		}))
		b := newBucket(t, map[string]string{"ours": "from us\n"})
		in := install(t, layout, fmt.Sprintf(
			"GenericS3: [%s, {Endpoint: %q, Region: eu-west-1, Bucket: partner, CredentialsSecret: partner, KmsKeyID: partner-kms}]", labS3, partner))
		addSecret(t, in, "s3", b.lab.S3Key, b.lab.S3Secret)
		addSecret(t, in, "partner", "partner-key", "partner-secret")
		task := in.Script("true")
		task.Inputs = []tes.Input{{Path: "/data/ours", URL: b.url("ours")}, {Path: "/data/theirs", URL: "s3://partner/theirs"}}
		task.Outputs = []tes.Output{{Path: "/data/ours", URL: "s3://partner/copy"}, {Path: "/data/theirs", URL: b.url("out/copy")}}

		in.Run(t, task, tes.Complete)

		assert.Equal(t, map[string]string{"copy": held}, b.objects(t, "out/"))
		assert.Regexp(t, `(?s)^/partner/copy partner-kms .*from us\n`, received.Load())
	})
}

func TestAnS3EntryIsALimit(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		b := newBucket(t, map[string]string{"ref/genome": "acgt\n"})
		in := install(t, layout, fmt.Sprintf(`GenericS3:
  - {Endpoint: "${S3}", Region: us-east-1, Bucket: %s, CredentialsSecret: reader, ReadOnly: true}
  - {Endpoint: "${S3}", Region: us-east-1, Bucket: %[1]s, CredentialsSecret: writer, Prefixes: [results/]}`, b.name))
		addSecret(t, in, "reader", b.lab.S3Key, b.lab.S3Secret)
		addSecret(t, in, "writer", b.lab.S3Key, b.lab.S3Secret)
		copyTo := func(url string) tes.Task {
			task := in.Script("cp /in/genome /out/")
			task.Inputs = []tes.Input{{Path: "/in/genome", URL: b.url("ref/genome")}}
			task.Outputs = []tes.Output{{Path: "/out", URL: url, Type: tes.Directory}}
			return task
		}

		for _, url := range []string{b.url("ref"), b.url("results-old"), "s3://another/results"} {
			assert.Contains(t, harness.Log(in.Run(t, copyTo(url), tes.SystemError).Status), "no entry of GenericS3 lets tasks write there")
		}
		in.Run(t, copyTo(b.url("results/run")), tes.Complete)

		assert.Equal(t, map[string]string{"ref/genome": "acgt\n", "results/run/genome": "acgt\n"}, b.objects(t, ""))
	})
}

func TestAnHTTPInputSurvivesAFlakyServerAndAMissingOneStopsTheTask(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		var tries atomic.Int32
		mux := http.NewServeMux()
		mux.Handle("/moved", http.RedirectHandler("/flaky", http.StatusFound))
		mux.HandleFunc("/flaky", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "6")
			switch tries.Add(1) {
			case 1:
				w.WriteHeader(http.StatusServiceUnavailable)
			case 2:
				_, _ = io.WriteString(w, "who")
			default:
				_, _ = io.WriteString(w, "whole\n")
			}
		})
		web, in, never := serve(t, mux), install(t, layout, ""), newGate(t)
		never.open()
		good, bad := in.Script("cat /in/page"), in.Script(never.pass)
		good.Inputs = []tes.Input{{Path: "/in/page", URL: web + "/moved"}}
		bad.Inputs = []tes.Input{{Path: "/in/page", URL: web + "/gone?signature=private"}}
		goodID, badID := in.Submit(t, good), in.Submit(t, bad)

		assert.Equal(t, []harness.Outcome{{Stdout: "whole\n"}}, harness.Streams(in.Finish(t, goodID, tes.Complete).Status))
		failed := in.Finish(t, badID, tes.SystemError).Status
		assert.Regexp(t, `inputs\[0\].*/gone.*404`, failed.Reason)
		assert.NotContains(t, harness.Log(failed), "private")
		assert.Empty(t, failed.Executors)
		assert.Zero(t, never.count())
	})
}

// installMounted routes ref/ and runs/ of a bucket through FUSE mounts.
func installMounted(t *testing.T, layout storageconfig.Layout, b bucket, writeBack, timeout time.Duration) *harness.Installation {
	t.Helper()
	mount := func(prefix string) string {
		hostPath, unmount, err := b.lab.MountBucket(harness.Context(t), b.name+"/"+prefix, writeBack)
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, unmount()) })
		return hostPath
	}
	mirror, runs := mount("mirror"), mount("runs")
	in := install(t, layout, fmt.Sprintf(`
Kubernetes:
  Storage:
    WorkspaceVolume: workspace
    volumeClaimTemplates:
      - metadata: {name: workspace}
        spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
    volumes:
      - {name: mirror, persistentVolumeClaim: {claimName: mirror}}
      - {name: runs, persistentVolumeClaim: {claimName: runs}}
    volumeMounts:
      - {name: mirror, mountPath: /mnt/ref, readOnly: true}
      - {name: runs, mountPath: /mnt/runs}
GenericS3:
  - Endpoint: ${S3}
    Region: us-east-1
    Bucket: %s
    CredentialsSecret: s3
    MountedRead: {Volume: mirror, Prefix: ref}
    MountedWrite: {Volume: runs, Prefix: runs, Timeout: %s}
`, b.name, timeout))
	addSecret(t, in, "s3", b.lab.S3Key, b.lab.S3Secret)
	in.BindClaim(t, "mirror", mirror)
	in.BindClaim(t, "runs", runs)
	return in
}

func TestMountedRoutesServeTheirPrefixesAndAWriteIsVisibleWhenTheTaskEnds(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		// Only the mount shows mirror/ as ref/, so content tells the routes apart.
		b := newBucket(t, map[string]string{"mirror/genome/a": "mounted\n", "ref/genome/a": "direct\n", "ref2/b": "beside\n", "runs/result": "stale!!\n"})
		in := installMounted(t, layout, b, 2*time.Second, harness.Patience)
		task := in.Script("test ! -e /mnt/ref; test ! -e /mnt/runs")
		task.Inputs = []tes.Input{{Path: "/data/genome", URL: b.url("ref/genome")}, {Path: "/data/b", URL: b.url("ref2/b")}}
		task.Outputs = []tes.Output{{Path: "/data/genome/a", URL: b.url("runs/result")}, {Path: "/data", URL: b.url("runs/all")}}

		id := in.Submit(t, task)
		in.Await(t, id, func(status api.Status) bool { return status.State.Final() })
		visible := b.objects(t, "runs/")

		in.Finish(t, id, tes.Complete)
		assert.Equal(t, map[string]string{"result": "mounted\n", "all/genome/a": "mounted\n", "all/b": "beside\n"}, visible)
	})
}

func TestAnOldObjectOfTheSameSizeDoesNotPassForAMountedWrite(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		b := newBucket(t, map[string]string{"mirror/a": "", "runs/result": "old\n"})
		in := installMounted(t, layout, b, time.Hour, time.Second)
		task := in.Script("echo new >/out/result")
		task.Outputs = []tes.Output{{Path: "/out/result", URL: b.url("runs/result")}, {Path: "/out/result", URL: b.url("runs2/result")}}

		record := in.RunKept(t, task, tes.SystemError)

		assert.Contains(t, record.Status.Reason, "still shows other content")
		assert.Equal(t, map[string]string{"/result": "old\n", "2/result": "new\n"}, b.objects(t, "runs"))
	})
}
