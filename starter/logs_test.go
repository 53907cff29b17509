package starter

import (
	"errors"
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/tests/standin"
)

// screen is a writer that a test can read while Logs writes to it.
type screen struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *screen) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(data)
}

func (s *screen) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func TestLogsWritesTheTailsOfFinishedExecutorsAndSaysWhatIsMissing(t *testing.T) {
	f := parallel(t)
	id := f.submit(hello())
	f.set(id, api.Status{State: tes.Complete, Released: true, Executors: []api.ExecutorResult{
		{Stdout: text(0, "one\xff"), Stderr: text(0, "no line feed")},
		{Stdout: text(90, "two")},
	}})

	var stdout, stderr screen
	require.NoError(t, f.Logs(t.Context(), id, &stdout, &stderr))
	assert.Equal(t, "one\xfftwo", stdout.String())
	assert.Equal(t, "no line feed\nstowage: 90 bytes of the stdout of executor 1 are no longer available\n", stderr.String())
}

func TestFollowingWritesEachByteOnceAsItComes(t *testing.T) {
	f := parallel(t)
	id := f.submit(hello())
	first, second := api.Container{Pod: string(id), Name: "first"}, api.Container{Pod: string(id), Name: "second"}
	var stdout, stderr screen
	var logs errgroup.Group
	logs.Go(func() error { return f.Logs(t.Context(), id, &stdout, &stderr, WithFollow()) })
	awaitStdout := func(want string) {
		standin.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, want, stdout.String()) })
	}

	standin.SetOutput(first, "ab", "1")
	f.set(id, api.Status{State: tes.Running, Live: &first})
	awaitStdout("ab")
	standin.SetOutput(first, "abcd", "12")
	awaitStdout("abcd")

	results := []api.ExecutorResult{{Stdout: text(3, "def"), Stderr: text(0, "123")}}
	standin.SetOutput(second, "x", "")
	f.set(id, api.Status{State: tes.Running, Executors: results, Live: &second})
	awaitStdout("abcdefx")

	f.set(id, api.Status{State: tes.Complete, Executors: append(results, api.ExecutorResult{Stdout: text(0, "xy")})})
	require.NoError(t, logs.Wait())
	assert.Equal(t, "abcdefxy", stdout.String())
	assert.Equal(t, "123", stderr.String())
}

func TestAWriterThatFailsEndsTheFollowing(t *testing.T) {
	f := parallel(t)
	id := f.submit(hello())
	f.set(id, api.Status{State: tes.Running, Executors: []api.ExecutorResult{{Stdout: text(0, "x")}}})
	reader, closed := io.Pipe()
	require.NoError(t, reader.Close())

	assert.ErrorIs(t, f.Logs(t.Context(), id, closed, io.Discard, WithFollow()), io.ErrClosedPipe)
}

func TestATranscriptJoinsPagesAndTails(t *testing.T) {
	first, retry := api.Container{Pod: "first"}, api.Container{Pod: "retry"}
	const retried = "stowage: executor 0 was retried, and its output starts again\n"
	for name, c := range map[string]struct {
		// live is what each poll shows, and pages answers each read until reads fail.
		live           []api.Container
		pages          []api.OutputPage
		tail           tes.Excerpt
		offsets        []int64
		stdout, stderr string
	}{
		"a retry starts at offset zero": {
			live:  []api.Container{first, retry},
			pages: []api.OutputPage{{Stdout: text(0, "abc")}, {Stdout: text(0, "a")}},
			tail:  text(0, "abcd"), offsets: []int64{0, 0}, stdout: "abcabcd", stderr: retried,
		},
		"a shorter tail reveals a retry that no poll saw": {
			live:  []api.Container{first},
			pages: []api.OutputPage{{Stdout: text(0, "abc")}},
			tail:  text(0, "x"), offsets: []int64{0}, stdout: "abcx", stderr: retried,
		},
		"the bytes before the tail are fetched": {
			live:  []api.Container{first},
			pages: []api.OutputPage{{Stdout: text(0, "a")}, {Stdout: text(1, "bc")}, {Stdout: text(3, "de")}},
			tail:  text(4, "ef"), offsets: []int64{0, 1, 3}, stdout: "abcdef",
		},
		"a rotated log leaves a gap": {
			live:  []api.Container{first},
			pages: []api.OutputPage{{Stdout: text(5, "f")}},
			tail:  text(5, "fg"), offsets: []int64{0}, stdout: "fg",
			stderr: "stowage: 5 bytes of the stdout of executor 0 are no longer available\n",
		},
		"an exhausted container is not read again": {
			live:  []api.Container{first, first},
			pages: []api.OutputPage{{Stdout: text(0, "a"), Done: true}},
			tail:  text(0, "a"), offsets: []int64{0}, stdout: "a",
		},
		"failed reads are told once and the tail still comes": {
			live: []api.Container{first, first},
			tail: text(0, "a"), offsets: []int64{0, 0}, stdout: "a",
			stderr: "stowage: cannot read the live output of executor 0: gone\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var stdout, stderr screen
			var offsets []int64
			script := transcript{stdout: stream{name: "stdout", to: &stdout}, stderr: stream{name: "stderr", to: &stderr}}
			script.read = func(request api.OutputRequest) (api.OutputPage, error) {
				if offsets = append(offsets, request.Stdout); len(offsets) > len(c.pages) {
					return api.OutputPage{}, errors.New("gone")
				}
				return c.pages[len(offsets)-1], nil
			}
			for _, live := range c.live {
				script.follow(live)
			}
			script.catchUp([]api.ExecutorResult{{Stdout: c.tail}})

			assert.Equal(t, c.offsets, offsets)
			assert.Equal(t, c.stdout, stdout.String())
			assert.Equal(t, c.stderr, stderr.String())
		})
	}
}
