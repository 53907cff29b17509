package results

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/starter"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

func (r *reference) streaming(in *harness.Installation, scripts ...string) tes.Task {
	task := in.Script(scripts...)
	task.Inputs = []tes.Input{{Path: "/ref/genome", URL: r.url, Streamable: true}}
	return task
}

func TestAStreamableInputIsReadInTheCacheAndCannotBeChanged(t *testing.T) {
	t.Parallel()
	ref, runs := serveReference(t), newGate(t)
	in := install(t, storageconfig.LayoutPod, withCache+"Profiles: {unwritable: {Cache: {Claim: unwritable}}}")
	dir, outputs := in.Dir(t), in.Dir(t)
	in.BindClaim(t, "cache", dir)
	in.BindClaim(t, "unwritable", mount(t, in, "-t", "tmpfs", "-o", "ro", "tmpfs"))

	task := ref.streaming(in, `sha256sum </ref/genome; ln -s /ref/genome /out/linked
		if echo changed >>/ref/genome || chmod 666 /ref/genome || touch /.stowage/inputs/new; then exit 1; fi 2>/dev/null
		find /.stowage/inputs -type f >&2`)
	task.Outputs = []tes.Output{{Path: "/out/linked", URL: outputs + "/linked"}}
	for _, cached := range []int{0, referenceBytes} {
		record := in.Run(t, task, tes.Complete)
		assert.Equal(t, harness.Outcome{Stdout: ref.sum, Stderr: "/.stowage/inputs/ref/genome\n"}, harness.Streams(record.Status)[0])
		assert.Equal(t, fmt.Sprint(cached), cachedBytes(record))
		assert.Len(t, harness.ReadFiles(t, outputs)["linked"], referenceBytes, "an output that leads to the input")
	}

	// The links go with a lost Pod, so the task starts again, though its first executor had finished.
	id := in.Submit(t, ref.streaming(in, "mv /ref/genome /ref/moved", runs.pass+"; sha256sum </ref/moved"))
	runs.await(t, in, id, 1)
	require.NoError(t, in.Kube.CoreV1().Pods(in.Namespace).Delete(t.Context(), in.Pods(t, id)[0].Name, metav1.DeleteOptions{}))
	runs.await(t, in, id, 2)
	runs.open()
	assert.Equal(t, ref.sum, harness.Streams(in.Finish(t, id, tes.Complete).Status)[1].Stdout)
	assert.EqualValues(t, 1, ref.downloads.Load())
	links, err := os.ReadDir(filepath.Join(dir, "links"))
	require.NoError(t, err)
	assert.Empty(t, links)

	record := in.Run(t, harness.InProfile(ref.streaming(in, "sha256sum </ref/genome"), "unwritable"), tes.Complete)
	assert.Equal(t, ref.sum, harness.Streams(record.Status)[0].Stdout)
	assert.Contains(t, harness.Log(record.Status), "starting again without the cache")
}

func TestTheCacheCommandsWarmListAndDropAProfilesOwnFiles(t *testing.T) {
	t.Parallel()
	large := string(make([]byte, referenceBytes))
	b := newBucket(t, map[string]string{"ref/a": large, "ref/tiny": "x", "ref2": large})
	in := install(t, storageconfig.LayoutPod, "GenericS3: ["+labS3+"]\nProfiles: {other: {}, none: {Cache: {Disabled: true}}}",
		"cache.storageClass", "standard", "cache.maxSize", "1Gi")
	addSecret(t, in, "s3", b.lab.S3Key, b.lab.S3Secret)
	cache := func(args ...string) (urls []string) {
		outcome := in.CLI(t, "", append([]string{"cache", "-o", "json"}, args...)...)
		require.Zero(t, outcome.ExitCode, outcome.Stderr)
		var result starter.CacheResult
		require.NoError(t, json.Unmarshal([]byte(outcome.Stdout), &result))
		for _, entry := range result.Entries {
			assert.Equal(t, api.CacheEntry{URL: entry.URL, Bytes: referenceBytes, Used: entry.Used}, entry)
			urls = append(urls, entry.URL)
		}
		in.Finish(t, result.Task, tes.Complete)
		return urls
	}

	assert.Equal(t, []string{b.url("ref/a"), b.url("ref2")}, cache("warm", b.url("ref"), b.url("ref2")))
	task := in.Script("true")
	task.Inputs = []tes.Input{{Path: "/in/a", URL: b.url("ref/a")}}
	assert.Equal(t, fmt.Sprint(referenceBytes), cachedBytes(in.Run(t, task, tes.Complete)))
	assert.Empty(t, cache("drop", "--profile", "other", b.url("")))
	assert.Equal(t, []string{b.url("ref/a")}, cache("drop", b.url("ref")))
	assert.Equal(t, []string{b.url("ref2")}, cache("list"))

	for want, args := range map[string][]string{"no such object": {"warm", b.url("absent")}, "is off for this profile": {"list", "--profile", "none"}} {
		outcome := in.CLI(t, "", append([]string{"cache"}, args...)...)
		assert.NotZero(t, outcome.ExitCode)
		assert.Contains(t, outcome.Stderr, want)
	}
}
