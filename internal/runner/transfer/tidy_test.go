package transfer

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/runner/tree"
)

func (b bucket) uploads() []minio.ObjectMultipartInfo {
	found, err := minio.Core{Client: server.Admin}.ListMultipartUploads(b.t.Context(), b.name, "", "", "", "", 10)
	require.NoError(b.t, err)
	return found.Uploads
}

func journaled(t *testing.T, path string, settings protocol.Transfers) *Client {
	t.Helper()
	c := newClient(t, settings)
	c.journal.path = path
	return c
}

func TestAnUploadThatCouldNotBeAbortedIsAbortedByALaterClient(t *testing.T) {
	b, journal := newBucket(t), t.TempDir()+"/journal"
	var down atomic.Bool
	settings := protocol.Transfers{RetryWindow: 50 * time.Millisecond, Endpoints: []protocol.Endpoint{
		b.through(func(w http.ResponseWriter, r *http.Request, next http.HandlerFunc) {
			if r.URL.Query().Has("partNumber") {
				assert.Contains(t, read(t, journal), r.URL.Query().Get("uploadId"))
				down.Store(true)
			}
			if down.Load() {
				panic(http.ErrAbortHandler)
			}
			next(w, r)
		}),
	}}
	first := journaled(t, journal, settings)
	require.ErrorContains(t, put(t, first, b.url("key"), noise(1, largeBytes)), "gave up")
	assert.True(t, first.Untidy())
	first.Close()

	second := journaled(t, journal, settings)
	require.ErrorContains(t, second.Tidy(t.Context(), nil), "abort the upload to "+b.url("key"))
	down.Store(false)
	require.NoError(t, put(t, second, b.url("small"), "x"))
	assert.True(t, second.Untidy())
	second.Close()
	require.Len(t, b.uploads(), 1)
	noted := read(t, journal)

	for range 2 {
		require.NoError(t, os.WriteFile(journal, []byte(noted+"\n{\"buck"), 0o600))
		third := journaled(t, journal, settings)
		assert.True(t, third.Untidy())
		require.NoError(t, third.Tidy(t.Context(), nil))
		assert.False(t, third.Untidy())
		assert.Empty(t, b.uploads())
		assert.NoFileExists(t, journal)
	}
}

func TestACancelledUploadCleansUpAfterItself(t *testing.T) {
	b, journal := newBucket(t), t.TempDir()+"/journal"
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c := journaled(t, journal, protocol.Transfers{Endpoints: []protocol.Endpoint{
		b.through(func(w http.ResponseWriter, r *http.Request, next http.HandlerFunc) {
			if r.URL.Query().Has("partNumber") {
				cancel()
				return
			}
			next(w, r)
		}),
	}})

	require.ErrorIs(t, c.Put(ctx, b.url("key"), fileOf(t, noise(1, largeBytes))), context.Canceled)

	assert.False(t, c.Untidy())
	c.Close()
	assert.NoFileExists(t, journal)
	assert.Empty(t, b.uploads())
}

func TestAKilledTasksTemporaryFilesAreNoInputsAndOnlyItRemovesThem(t *testing.T) {
	store, journal := t.TempDir(), t.TempDir()+"/journal"
	settings := protocol.Transfers{AllowedDirs: []string{store}}
	killed := journaled(t, journal, settings)
	require.NoError(t, put(t, killed, store+"/out/file", "whole"))
	for name, task := range map[string]string{"/a": "task", "/out/deep/b": "task", "/out/c": "other", "/far/d": "task"} {
		place, err := killed.local.tree.Locate(store + name)
		require.NoError(t, err)
		assert.Panics(t, func() {
			_ = place.Publish(tree.Publication{Writer: task, Mode: tree.FileMode}, func(*os.File) error { panic("killed") })
		})
	}
	c := journaled(t, journal, settings)
	got, err := get(t, c, store+"/out", tes.Directory)
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"file": "whole", "deep": "/"}, got)
	require.NoError(t, os.Symlink("../far", store+"/out/link"))
	urls := []string{store + "/a", "file://" + store + "/out/", store + "/absent/x", "/not/allowed", "s3://bucket/key"}
	left := func(dir string) []string {
		names, err := filepath.Glob(store + dir + "/.stowage-*.part")
		require.NoError(t, err)
		return names
	}

	require.NoError(t, journaled(t, journal+"-absent", settings).Tidy(t.Context(), urls))
	assert.Len(t, left(""), 1)
	require.NoError(t, c.Tidy(t.Context(), urls))

	for dir, want := range map[string]int{"": 0, "/out/deep": 0, "/out": 1, "/far": 1} {
		assert.Len(t, left(dir), want, dir)
	}
	assert.NoFileExists(t, journal)
}

// smallFilesystem returns a directory that holds 1 MiB. It is mounted in a
// namespace of its own, so it needs no root and goes with the test.
func smallFilesystem(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	holder := exec.CommandContext(t.Context(), "unshare", "--map-root-user", "--mount", "sh", "-ec", `mount -t tmpfs -o size=1m none "$0"; echo; exec sleep 600`, dir)
	mounted, err := holder.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, holder.Start())
	t.Cleanup(func() { _ = holder.Wait() }) // It reports the signal.
	_, err = mounted.Read(make([]byte, 1))
	require.NoError(t, err)
	return fmt.Sprintf("/proc/%d/root%s", holder.Process.Pid, dir)
}

func TestAnUploadFromAFullWorkspaceIsStillNoted(t *testing.T) {
	workspace := smallFilesystem(t)
	j := &journal{path: workspace + "/uploads"}
	require.NoError(t, Reserve(j.path))
	require.ErrorIs(t, os.WriteFile(workspace+"/filler", make([]byte, 2<<20), 0o600), syscall.ENOSPC)
	begun := upload{Bucket: "bucket", Key: "key", ID: "id"}

	require.NoError(t, j.started(begun))

	noted, err := j.unfinished()
	require.NoError(t, err)
	assert.Equal(t, []upload{begun}, noted)
}
