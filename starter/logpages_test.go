package starter

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/task/archive"
)

var (
	firstPod = api.Container{Pod: "first", Name: "executor-0"}
	retryPod = api.Container{Pod: "retry", Name: "executor-0"}
)

const retried = "stowage: executor 0 was retried, and its output starts again\n"

// reader pages through output that a test lays out, in an archive that is a folder and in answers from a container.
type reader struct {
	t              *testing.T
	client         *Client
	dir            string
	cursor         LogCursor
	pages          []api.OutputPage
	asked          []int64
	stdout, stderr strings.Builder
}

func newReader(t *testing.T, follow bool) *reader {
	t.Helper()
	dir := t.TempDir()
	return &reader{t: t, client: &Client{archive: archive.Archive{URL: "file://" + dir}}, dir: dir, cursor: LogCursor{Follow: follow}}
}

func (r *reader) archive(container api.Container, stdout string) {
	name := protocol.LogName{Start: time.UnixMilli(int64(container.Pod[0])), Pod: container.Pod, Stream: protocol.Stdout}
	for i := 0; i < len(stdout); i += protocol.LogBlockBytes {
		block := stdout[i:min(len(stdout), i+protocol.LogBlockBytes)]
		file := name.Block(int64(i/protocol.LogBlockBytes), len(block) == protocol.LogBlockBytes)
		require.NoError(r.t, os.WriteFile(filepath.Join(r.dir, file), []byte(block), 0o600))
	}
}

// poll reads all that is ready, and reports whether that is the end.
func (r *reader) poll(status api.Status) bool {
	for {
		page, err := nextLogPage(r.client.findOutput(r.t.Context(), Record{Status: status}), r.cursor, func(request api.OutputRequest) (api.OutputPage, error) {
			if r.asked = append(r.asked, request.From.Stdout); len(r.asked) > len(r.pages) {
				return api.OutputPage{}, errors.New("gone")
			}
			return r.pages[len(r.asked)-1], nil
		})
		require.NoError(r.t, err)
		for _, chunk := range page.Chunks {
			map[api.Stream]*strings.Builder{api.Stdout: &r.stdout, api.Stderr: &r.stderr}[chunk.Stream].Write(chunk.Data)
		}
		if r.cursor = page.Next; !page.More {
			return page.Done
		}
	}
}

func running(container api.Container, logs *api.ArchivedLogs) api.Status {
	return api.Status{State: tes.Running, Live: &container, Logs: logs}
}

func ended(container api.Container, tail tes.Excerpt, logs *api.ArchivedLogs) api.Status {
	return api.Status{State: tes.Complete, Executors: []api.ExecutorResult{{Container: container, Stdout: tail}}, Logs: logs}
}

func TestWithoutAnArchivePagesAndTailsAreJoined(t *testing.T) {
	for name, c := range map[string]struct {
		// live is what each poll shows, and pages answers each read until reads fail.
		live           []api.Container
		pages          []api.OutputPage
		end            api.Status
		asked          []int64
		stdout, stderr string
	}{
		"a retry starts at offset zero": {
			live: []api.Container{firstPod, retryPod}, pages: []api.OutputPage{{Stdout: text(0, "abc")}, {Stdout: text(0, "a")}},
			end: ended(retryPod, text(0, "abcd"), nil), asked: []int64{0, 0}, stdout: "abcabcd", stderr: retried,
		},
		"a retry that no poll saw": {
			live: []api.Container{firstPod}, pages: []api.OutputPage{{Stdout: text(0, "abc")}},
			end: ended(retryPod, text(0, "wxyz"), nil), asked: []int64{0}, stdout: "abcwxyz", stderr: retried,
		},
		"the bytes before the tail are fetched": {
			live: []api.Container{firstPod}, pages: []api.OutputPage{{Stdout: text(0, "a")}, {Stdout: text(1, "bc")}, {Stdout: text(3, "de")}},
			end: ended(firstPod, text(4, "ef"), nil), asked: []int64{0, 1, 3}, stdout: "abcdef",
		},
		"a rotated log leaves a gap": {
			live: []api.Container{firstPod}, pages: []api.OutputPage{{Stdout: text(5, "f")}},
			end: ended(firstPod, text(5, "fg"), nil), asked: []int64{0}, stdout: "fg",
			stderr: "stowage: 5 bytes of the stdout of executor 0 are no longer available\n",
		},
		"an exhausted container is not read again": {
			live: []api.Container{firstPod, firstPod}, pages: []api.OutputPage{{Stdout: text(0, "a"), Done: true}},
			end: ended(firstPod, text(0, "a"), nil), asked: []int64{0}, stdout: "a",
		},
		"failed reads are told once and the tail still comes": {
			live: []api.Container{firstPod, firstPod},
			end:  ended(firstPod, text(0, "a"), nil), asked: []int64{0, 0}, stdout: "a",
			stderr: "stowage: cannot read the live output of executor 0: gone\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newReader(t, true)
			r.pages = c.pages
			for _, live := range c.live {
				require.False(t, r.poll(running(live, nil)))
			}
			require.True(t, r.poll(c.end))

			assert.Equal(t, c.asked, r.asked)
			assert.Equal(t, c.stdout, r.stdout.String())
			assert.Equal(t, c.stderr, r.stderr.String())
		})
	}
}

func TestAFollowerWaitsForTheArchiveToFillAGap(t *testing.T) {
	r, logs := newReader(t, true), api.ArchivedLogs{Dir: ".", MaxBytes: 100}
	r.pages = []api.OutputPage{{Stdout: text(0, "ab")}, {Stdout: text(4, "e")}}
	r.poll(running(firstPod, &logs))
	r.poll(running(firstPod, &logs))
	require.False(t, r.poll(ended(firstPod, text(5, "f"), &logs)))
	require.Equal(t, "ab", r.stdout.String())

	r.archive(firstPod, "abcdef")
	logs.Progress = api.LogsSaved

	require.True(t, r.poll(ended(firstPod, text(5, "f"), &logs)))
	assert.Equal(t, "abcdef", r.stdout.String())
	assert.Empty(t, r.stderr.String())
}

func TestAGapSaysWhyItIsThere(t *testing.T) {
	for want, logs := range map[string]api.ArchivedLogs{
		"were not kept, since the task's log reached its limit of 2 bytes": {Dir: ".", MaxBytes: 2},
		"are not in the archive yet":                                       {Dir: ".", MaxBytes: 100, Progress: api.LogsDelayed},
		"are no longer available":                                          {Dir: ".", MaxBytes: 100, Progress: api.LogsSaved},
	} {
		r, status := newReader(t, false), ended(firstPod, text(5, "f"), &logs)
		r.archive(firstPod, "ab")
		notice := "stowage: 3 bytes of the stdout of executor 0 " + want + "\n"

		require.True(t, r.poll(status))
		assert.Equal(t, "abf", r.stdout.String())
		assert.Equal(t, notice, r.stderr.String())

		files, err := r.client.OpenLogs(t.Context(), Record{Status: status})
		require.NoError(t, err)
		assert.NoError(t, iotest.TestReader(files[0], []byte("ab\n"+notice+"f")))
	}
}

func TestAnArchiveThatCannotBeReadLeavesTheTails(t *testing.T) {
	r, status := newReader(t, false), ended(firstPod, text(5, "f"), &api.ArchivedLogs{Dir: "logs", MaxBytes: 100})
	require.NoError(t, os.Remove(r.dir))

	require.True(t, r.poll(status))
	assert.Equal(t, "f", r.stdout.String())
	assert.Contains(t, r.stderr.String(), "5 bytes of the stdout of executor 0 are left out: the archive cannot be read")
	_, err := r.client.OpenLogs(t.Context(), Record{Status: status})
	assert.ErrorIs(t, err, ErrUnavailable)
}

func TestEveryAttemptComesWholeHoweverTheArchiveGrows(t *testing.T) {
	for seed := range uint64(6) {
		random := rand.New(rand.NewPCG(seed, 0))
		r, logs := newReader(t, true), api.ArchivedLogs{Dir: ".", MaxBytes: 1 << 30, Live: true}
		var want []string
		for _, container := range []api.Container{firstPod, retryPod} {
			var output strings.Builder
			for range 1 + random.IntN(4) {
				fmt.Fprintln(&output, strings.Repeat(fmt.Sprintln(container.Pod, random.Int()), random.IntN(200_000)), "x")
				r.archive(container, output.String()[:output.Len()-random.IntN(2)])
				require.False(t, r.poll(running(container, &logs)))
			}
			r.archive(container, output.String())
			r.poll(running(container, &logs))
			want = append(want, output.String())
		}
		logs.Progress = api.LogsSaved
		status := ended(retryPod, text(int64(len(want[1])-2), "x\n"), &logs)

		require.True(t, r.poll(status))
		require.True(t, r.stdout.String() == want[0]+want[1], "seed %d", seed) //nolint:testifylint // A difference would be megabytes long.
		assert.Equal(t, retried, r.stderr.String())
		assert.Empty(t, r.asked, "the archive serves alone")

		files, err := r.client.OpenLogs(t.Context(), Record{Status: status})
		require.NoError(t, err)
		require.Len(t, files, 4)
		assert.Equal(t, 1, files[2].Attempt)
		whole, err := io.ReadAll(JoinLogs(files))
		require.NoError(t, err)
		require.True(t, bytes.Equal([]byte(want[0]+want[1]), whole), "seed %d", seed)
		assert.Equal(t, want[1][max(0, len(want[1])-300_000):], tailOf(r.client.findOutput(t.Context(), Record{Status: status}).runs[1].streams[api.Stdout], 300_000).Text())
	}
}

func TestAFollowerOutlastsAShortOutageOfTheArchiveButNotALongOne(t *testing.T) {
	for polls, want := range map[int]string{archiveTries - 1: "abcdef", archiveTries: "f"} {
		r, status := newReader(t, true), ended(firstPod, text(5, "f"), &api.ArchivedLogs{Dir: ".", MaxBytes: 100, Progress: api.LogsSaved})
		require.NoError(t, os.Remove(r.dir))
		for i := range polls {
			require.Equal(t, i+1 == archiveTries, r.poll(status))
		}
		require.NoError(t, os.Mkdir(r.dir, 0o700))
		r.archive(firstPod, "abcdef")

		require.True(t, r.poll(status))
		assert.Equal(t, want, r.stdout.String())
	}
}
