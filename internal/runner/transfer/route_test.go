package transfer

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/tests/seaweed"
)

// mount mounts a prefix of the bucket with rclone, which publishes a file only
// some time after it is closed.
func (b bucket) mount(prefix, writeBack string) string {
	t := b.t
	t.Helper()
	dir := t.TempDir()
	cmd := exec.Command("rclone", "mount", ":s3:"+b.name+"/"+prefix, dir, "--config=", "--cache-dir="+t.TempDir(),
		"--s3-upload-cutoff=5M", "--vfs-cache-mode=writes", "--vfs-write-back="+writeBack)
	cmd.Args = append(cmd.Args, server.RcloneFlags()...)
	cmd.Stderr, cmd.SysProcAttr = t.Output(), &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	require.NoError(t, cmd.Start(), "this test needs rclone on the PATH, where make puts it")
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // rclone unmounts as it stops.
		_ = cmd.Wait()
	})
	require.Eventually(t, func() bool {
		mounted, _ := os.ReadFile("/proc/self/mounts")
		return strings.Contains(string(mounted), " "+dir+" ")
	}, time.Minute, 20*time.Millisecond, "rclone did not mount")
	return dir
}

func (b bucket) routed(read, write *protocol.Route) *Client {
	endpoint := b.endpoint()
	endpoint.Bucket, endpoint.Read, endpoint.Write = b.name, read, write
	b.t.Setenv(protocol.Endpoint{}.Variable(1, protocol.AccessKeyID), seaweed.AccessKey)
	b.t.Setenv(protocol.Endpoint{}.Variable(1, protocol.SecretAccessKey), seaweed.SecretKey)
	return s3Client(b.t, endpoint, b.endpoint())
}

func TestAMountedWriteReturnsOnlyOnceTheNewObjectIsVisible(t *testing.T) {
	b := newBucket(t)
	direct := b.client()
	require.NoError(t, put(t, direct, b.url("out/dir/key"), "old"))
	dir := b.mount("out", "500ms")
	c := b.routed(nil, &protocol.Route{MountPath: dir, Prefix: "out", Timeout: time.Minute})

	for _, write := range [][2]string{
		{"dir/key", "new"}, {"dir/key", "new"}, {"fresh/empty", ""},
		{"large", noise(1, largeBytes)}, {"large", noise(2, largeBytes)},
	} {
		require.NoError(t, put(t, c, b.url("out/"+write[0]), write[1]))
		requireHolds(t, direct, b.url("out/"+write[0]), write[1])
	}
	assert.Equal(t, "new", read(t, dir+"/dir/key"))
}

func TestAMountedWriteThatIsNeverPublishedFailsEvenBesideAnOldObjectOfItsSize(t *testing.T) {
	b := newBucket(t)
	require.NoError(t, put(t, b.client(), b.url("small"), "old"))
	require.NoError(t, put(t, b.client(), b.url("large"), noise(1, largeBytes)))
	c := b.routed(nil, &protocol.Route{MountPath: b.mount("", "1h"), Timeout: 200 * time.Millisecond})

	assert.ErrorContains(t, put(t, c, b.url("absent"), "new"), "no such object")
	assert.ErrorContains(t, put(t, c, b.url("small"), "new"), "other content")
	assert.ErrorContains(t, put(t, c, b.url("large"), noise(2, largeBytes)), "MountedWrite.Timeout")
}

func TestAMountedWriteIsSatisfiedByAnOldObjectWithTheSameContent(t *testing.T) {
	b := newBucket(t)
	require.NoError(t, put(t, b.client(), b.url("key"), "same"))
	c := b.routed(nil, &protocol.Route{MountPath: b.mount("", "1h"), Timeout: time.Minute})

	require.NoError(t, put(t, c, b.url("key"), "same"))

	requireHolds(t, b.client(), b.url("key"), "same")
}

func TestAMountedReadNeedsNoAPI(t *testing.T) {
	b := newBucket(t)
	require.NoError(t, put(t, b.client(), b.url("ref/hg38/a"), "a"))
	endpoint := protocol.Endpoint{URL: server.URL, Identity: protocol.IdentityAnonymous}
	endpoint.Read = &protocol.Route{MountPath: b.mount("ref", "1s"), Prefix: "ref"}

	got, err := get(t, s3Client(t, endpoint), b.url("ref/"), tes.File)

	require.NoError(t, err)
	assert.Equal(t, map[string]string{"hg38/a": "a"}, got)
}

func TestARouteServesOnlyItsBucketAndPrefixAndNoLinkLeavesIt(t *testing.T) {
	b, other := newBucket(t), newBucket(t)
	dir, outside := t.TempDir(), t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/key", []byte("mounted"), 0o600))
	require.NoError(t, os.Symlink(outside, dir+"/link"))
	route := &protocol.Route{MountPath: dir, Prefix: "ref"}
	c := b.routed(route, route)

	for _, url := range []string{b.url("reference/key"), other.url("ref/key")} {
		require.NoError(t, put(t, c, url, "direct"))
		requireHolds(t, c, url, "direct")
	}
	requireHolds(t, c, b.url("ref/key"), "mounted")
	_, err := get(t, c, b.url("ref/link"), tes.File)
	assert.ErrorContains(t, err, "outside")
	assert.ErrorContains(t, put(t, c, b.url("ref/link/key"), "x"), "outside")
}
