package results

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/starter"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

const (
	withCache      = "Cache: {Claim: cache, MaxSize: 1Gi}\n"
	referenceBytes = 4 << 20
)

// reference is a file on a server that counts its downloads.
type reference struct {
	url, sum  string
	downloads atomic.Int32
}

func serveReference(t *testing.T) *reference {
	t.Helper()
	data := make([]byte, referenceBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	r := &reference{sum: fmt.Sprintf("%x  -\n", sha256.Sum256(data))}
	r.url = serve(t, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Method == http.MethodGet {
			r.downloads.Add(1)
		}
		http.ServeContent(w, request, "", time.Unix(1e9, 0), strings.NewReader(string(data)))
	}))
	return r
}

// task prints the reference's checksum, and then writes to its copy.
func (r *reference) task(in *harness.Installation) tes.Task {
	task := in.Script(`sha256sum </ref/genome; echo changed | dd of=/ref/genome conv=notrunc 2>/dev/null; test ! -e /.stowage/cache`)
	task.Inputs = []tes.Input{{Path: "/ref/genome", URL: r.url}}
	return task
}

func cachedBytes(record starter.Record) string { return record.TES().Logs[0].Metadata["cached_bytes"] }

func TestTasksShareOneDownloadAndTheNextStepDownloadsNothing(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		b, ref := newBucket(t, nil), serveReference(t)
		metrics := harness.FreeAddress(t)
		in := install(t, layout, withCache+"GenericS3: ["+labS3+"]", "health.listen", metrics)
		addSecret(t, in, "s3", b.lab.S3Key, b.lab.S3Secret)
		in.BindClaim(t, "cache", in.Dir(t))

		var cached []string
		for _, id := range []api.TaskID{in.Submit(t, ref.task(in)), in.Submit(t, ref.task(in)), in.Submit(t, ref.task(in))} {
			record := in.Finish(t, id, tes.Complete)
			assert.Equal(t, ref.sum, harness.Streams(record.Status)[0].Stdout)
			cached = append(cached, cachedBytes(record))
		}
		assert.ElementsMatch(t, []string{"0", fmt.Sprint(referenceBytes), fmt.Sprint(referenceBytes)}, cached)

		first, second := in.Script("true"), ref.task(in)
		first.Inputs, first.Outputs = ref.task(in).Inputs, []tes.Output{{Path: "/ref/genome", URL: b.url("step")}}
		second.Inputs[0].URL = b.url("step")
		in.Run(t, first, tes.Complete)
		record := in.Run(t, second, tes.Complete)
		assert.Equal(t, ref.sum, harness.Streams(record.Status)[0].Stdout)
		assert.Equal(t, fmt.Sprint(referenceBytes), cachedBytes(record))
		assert.EqualValues(t, 1, ref.downloads.Load())
		for _, want := range []string{`cache_files\w*\{.*result="hit".*\} 4\n`, `cache_files\w*\{.*result="miss".*\} 1\n`, `cache_bytes\w*\{.*result="hit".*\} 1.6777216e\+07\n`} {
			assert.Regexp(t, want, assert.HTTPBody(relayTo(t, "http://"+metrics), http.MethodGet, "/metrics", nil))
		}
	})
}

// mount returns a folder of the node with a filesystem of its own.
func mount(t *testing.T, in *harness.Installation, args ...string) string {
	t.Helper()
	dir := in.Dir(t)
	outcome := harness.Exec(t, in.Lab.Command(harness.Context(t), "mount", append(args, dir)...))
	require.Zero(t, outcome.ExitCode, outcome.Stderr)
	t.Cleanup(func() {
		assert.NoError(t, in.Lab.Command(context.WithoutCancel(t.Context()), "umount", "--lazy", dir).Run())
	})
	return dir
}

func TestAHitIsAReflinkWhereTheFilesystemHasThem(t *testing.T) {
	t.Parallel()
	ref, runs := serveReference(t), newGate(t)
	in := install(t, storageconfig.LayoutPod, withCache+storageProfiles)
	onNode := func(script string, args ...string) string {
		outcome := harness.Exec(t, in.Lab.Command(harness.Context(t), "sh", append([]string{"-ec", script, "sh"}, args...)...))
		require.Zero(t, outcome.ExitCode, outcome.Stderr)
		return outcome.Stdout
	}
	disk := filepath.Join(in.Dir(t), "disk")
	onNode(`truncate -s 512M "$1"; mkfs.xfs -q "$1"`, disk)
	xfs := mount(t, in, "-o", "loop", disk)
	onNode(`mkdir "$1/cache" "$1/shared"`, xfs)
	in.BindClaim(t, "cache", xfs+"/cache")
	in.BindClaim(t, "shared", xfs+"/shared")
	task := harness.InProfile(ref.task(in), "existing")
	in.Run(t, task, tes.Complete)

	task.Executors = append([]tes.Executor{in.Shell(runs.pass)}, task.Executors...)
	id := in.Submit(t, task)
	runs.await(t, in, id, 1)
	assert.Contains(t, onNode(`xfs_io -r -c "fiemap -v" "$1/shared/$2/files/ref/genome"`, xfs, string(id)), "0x2001", "the flags of a last extent that is shared")
	runs.open()

	for _, record := range []starter.Record{in.Finish(t, id, tes.Complete), in.Run(t, task, tes.Complete)} {
		assert.Equal(t, ref.sum, harness.Streams(record.Status)[1].Stdout)
	}
	assert.EqualValues(t, 1, ref.downloads.Load())
}

func TestATaskRunsWithoutACacheThatCannotBeMountedOrIsFull(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		ref := serveReference(t)
		in := install(t, layout, withCache+"Profiles: {unmountable: {Cache: {Claim: unmountable}}, full: {Cache: {Claim: full}}}")
		small := mount(t, in, "-t", "tmpfs", "-o", "size=1m", "tmpfs")
		in.BindClaim(t, "full", small)
		in.BindClaim(t, "unmountable", filepath.Join(small, "absent"))

		says := map[api.TaskID]string{}
		for profile, why := range map[string]string{"": "its claim cache does not exist", "unmountable": "without the cache: MountVolume.SetUp failed", "full": "it has no room"} {
			says[in.Submit(t, harness.InProfile(ref.task(in), profile))] = why
		}

		for id, why := range says {
			record := in.Finish(t, id, tes.Complete)
			assert.Equal(t, ref.sum, harness.Streams(record.Status)[0].Stdout)
			assert.Contains(t, harness.Log(record.Status), why)
		}
	})
}
