package starter

import (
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

	results := []api.ExecutorResult{{Stdout: text(3, "def"), Stderr: text(0, "123"), Container: first}}
	standin.SetOutput(second, "x", "")
	f.set(id, api.Status{State: tes.Running, Executors: results, Live: &second})
	awaitStdout("abcdefx")

	f.set(id, api.Status{State: tes.Complete, Executors: append(results, api.ExecutorResult{Stdout: text(0, "xy"), Container: second})})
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
