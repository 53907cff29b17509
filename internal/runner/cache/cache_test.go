package cache

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// cluster is a cache with the source behind it.
type cluster struct {
	t        *testing.T
	settings protocol.Cache
	fetches  atomic.Int32
}

func newCluster(t *testing.T, files int64) *cluster {
	t.Helper()
	return &cluster{t: t, settings: protocol.Cache{Dir: t.TempDir(), MaxBytes: files * MinBytes, Scope: "scope"}}
}

func named(name string) File {
	return File{URL: "s3://bucket/" + name, Name: name, Version: "1", Size: MinBytes}
}

func contentOf(file File) string {
	line := file.URL + file.Version
	return strings.Repeat(line, int(file.Size)/len(line)+1)[:file.Size]
}

func (c *cluster) newFile() *os.File {
	file, err := os.Create(filepath.Join(c.t.TempDir(), "input"))
	require.NoError(c.t, err)
	c.t.Cleanup(func() { _ = file.Close() })
	return file
}

// get is one task's. It checks what the task was given, and reports whether that came from the cache.
func (c *cluster) get(worker *Cache, file File) (hit bool) {
	dst := c.newFile()
	hit = true
	_, err := worker.Get(c.t.Context(), file, Target{File: dst}, func() (bool, error) {
		hit = false
		c.fetches.Add(1)
		_, err := dst.WriteAt([]byte(contentOf(file)), 0)
		return true, err
	})
	assert.NoError(c.t, err)
	got, err := os.ReadFile(dst.Name())
	assert.NoError(c.t, err)
	assert.Zero(c.t, strings.Compare(contentOf(file), string(got)), "the task was given other content")
	_, err = dst.WriteAt([]byte("the task writes to its input"), 0)
	assert.NoError(c.t, err)
	return hit
}

// hits also waits for the worker's locks to go, which they do in the background.
func (c *cluster) hits(file File) bool {
	worker := New(c.settings)
	hit := c.get(worker, file)
	require.Eventually(c.t, func() bool {
		e, err := worker.lock(c.t.Context(), worker.keyOf(file), exclusive)
		e.unlock()
		return err == nil
	}, time.Minute, time.Millisecond)
	return hit
}

func (c *cluster) data() []string {
	names, err := filepath.Glob(filepath.Join(c.settings.Dir, "entries", "*"+dataSuffix))
	require.NoError(c.t, err)
	return names
}

func TestManyTasksAtOnceCauseOneFetch(t *testing.T) {
	c, file := newCluster(t, 100), File{URL: "s3://bucket/a", Version: "1", Size: 2*chunkBytes + 1}
	var tasks sync.WaitGroup
	for range 20 {
		tasks.Go(func() { c.get(New(c.settings), file) })
	}
	tasks.Wait()

	assert.EqualValues(t, 1, c.fetches.Load())
	worker := New(c.settings)
	c.get(worker, file)
	c.get(worker, named("b"))
	usage, err := worker.Usage()
	require.NoError(t, err)
	assert.Equal(t, protocol.CacheUsage{Hits: 1, HitBytes: file.Size, Misses: 1, MissBytes: MinBytes}, usage)
}

func TestAnotherVersionOrScopeHasItsOwnEntry(t *testing.T) {
	c, changed := newCluster(t, 10), named("a")
	changed.Version = "2"
	c.hits(named("a"))

	assert.True(t, c.hits(named("a")))
	assert.False(t, c.hits(changed))
	c.settings.Scope = "another"
	assert.False(t, c.hits(named("a")))
}

func TestAFetchThatFailsOrGetsAnotherVersionLeavesNothingToServe(t *testing.T) {
	for _, failure := range []error{nil, errors.New("the source failed")} {
		c := newCluster(t, 10)
		dst := c.newFile()

		_, err := New(c.settings).Get(t.Context(), named("a"), Target{File: dst}, func() (bool, error) {
			assert.NoError(t, dst.Truncate(MinBytes))
			return failure != nil, failure
		})

		assert.Equal(t, failure, err)
		assert.Empty(t, c.data())
		assert.False(t, c.hits(named("a")))
	}
}

func TestADamagedEntryIsFetchedAgainAndMended(t *testing.T) {
	for name, damage := range map[string]func(data, record string) error{
		"cut short": func(data, _ string) error { return os.Truncate(data, 1) },
		"removed":   func(data, _ string) error { return os.Remove(data) },
		"rotten": func(data, _ string) error {
			info, err := os.Stat(data)
			return errors.Join(err, os.WriteFile(data, make([]byte, MinBytes), 0o600), os.Chtimes(data, time.Time{}, info.ModTime()))
		},
		"a torn record": func(_, record string) error { return os.Truncate(record, 10) },
		"a torn total": func(data, _ string) error {
			return errors.Join(os.Remove(data), os.WriteFile(filepath.Join(filepath.Dir(data), totalKey+recordSuffix), []byte("?"), 0o600))
		},
	} {
		c := newCluster(t, 10)
		c.hits(named("a"))
		data := c.data()[0]
		require.NoError(t, os.Chmod(data, 0o600))
		require.NoError(t, damage(data, strings.TrimSuffix(data, dataSuffix)+recordSuffix))

		assert.False(t, c.hits(named("a")), name)
		assert.True(t, c.hits(named("a")), name)
	}
}

func TestACacheThatIsMissingOrHangsCostsOnlyTime(t *testing.T) {
	c := newCluster(t, 10)
	c.hits(named("a"))
	// To open a FIFO hangs, as any call to a dead server does.
	data := c.data()[0]
	require.NoError(t, errors.Join(os.Remove(data), unix.Mkfifo(data, 0o600)))
	hung := New(c.settings)
	hung.timeout = 50 * time.Millisecond
	c.settings.Dir = filepath.Join(c.settings.Dir, "absent")

	for worker, want := range map[*Cache]error{hung: errTimeout, New(c.settings): errNotMounted} {
		assert.False(t, c.get(worker, named("a")))
		assert.False(t, worker.Holds(MinBytes))
		_, err := worker.Usage()
		assert.ErrorIs(t, err, want)
	}
	assert.NoDirExists(t, c.settings.Dir)
}

func TestAFetcherThatIsFrozenOrKilledHoldsNobodyUp(t *testing.T) {
	c := newCluster(t, 10)
	worker := New(c.settings)
	alive, kill := context.WithCancel(t.Context())
	defer kill()
	frozen, err := worker.lock(alive, worker.keyOf(named("a")), exclusive)
	require.NoError(t, err)
	require.NoError(t, worker.reserve(alive, frozen, named("a"), func() {}))

	// To a worker in such haste, the other's heartbeat has stopped.
	hasty := New(c.settings)
	hasty.timeout = 50 * time.Millisecond
	assert.False(t, c.get(hasty, named("a")))

	kill()
	assert.False(t, c.hits(named("a")))
	assert.True(t, c.hits(named("a")))
}

func TestRoomThatAKilledFetcherSetAsideServesTheNext(t *testing.T) {
	c, large := newCluster(t, 5), File{URL: "s3://bucket/large", Version: "1", Size: 3 * MinBytes}
	c.hits(named("small"))
	worker := New(c.settings)
	killed, err := worker.lock(t.Context(), worker.keyOf(large), exclusive)
	require.NoError(t, err)
	require.NoError(t, worker.reserve(t.Context(), killed, large, func() {}))
	require.NoError(t, os.WriteFile(killed.path+".1.part", make([]byte, large.Size), 0o600))
	killed.unlock()

	assert.False(t, c.hits(large))

	assert.True(t, c.hits(large))
	assert.True(t, c.hits(named("small")))
	assert.NoFileExists(t, killed.path+".1.part")
}

func TestATaskThatCannotWriteItsFileLeavesTheEntryAlone(t *testing.T) {
	c := newCluster(t, 5)
	c.hits(named("a"))
	readOnly, err := os.Open(c.newFile().Name())
	require.NoError(t, err)
	defer readOnly.Close()

	_, err = New(c.settings).Get(t.Context(), named("a"), Target{File: readOnly}, nil)

	require.Error(t, err)
	assert.True(t, c.hits(named("a")))
}

func TestTheLeastRecentlyUsedEntryGoesUnlessItIsInUse(t *testing.T) {
	c := newCluster(t, 4)
	worker := New(c.settings)
	for age, name := range []string{"newest", "newer", "older", "oldest"} {
		c.hits(named(name))
		require.NoError(t, os.Chtimes(filepath.Join(worker.dir, worker.keyOf(named(name))+recordSuffix), time.Time{}, time.Now().Add(-time.Duration(age+1)*time.Hour)))
	}
	require.True(t, c.hits(named("older")))
	_, err := worker.lock(t.Context(), worker.keyOf(named("oldest")), shared)
	require.NoError(t, err)

	c.hits(named("added"))

	for name, kept := range map[string]bool{"oldest": true, "older": true, "added": true, "newer": false} {
		assert.Equal(t, kept, slices.Contains(c.data(), filepath.Join(worker.dir, worker.keyOf(named(name))+dataSuffix)), name)
	}
}

func TestTheCacheNeverOutgrowsItsSize(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		c := newCluster(t, rapid.Int64Range(2, 5).Draw(r, "room"))
		var tasks sync.WaitGroup
		for _, n := range rapid.SliceOfN(rapid.IntRange(0, 7), 1, 6).Draw(r, "files") {
			file := File{URL: fmt.Sprint("s3://bucket/", n), Version: "1", Size: MinBytes + int64(n)*MinBytes/8}
			tasks.Go(func() {
				worker := New(c.settings)
				worker.timeout = 5 * time.Second
				c.get(worker, file)
			})
		}
		tasks.Wait()

		var total int64
		for _, name := range c.data() {
			info, err := os.Stat(name)
			require.NoError(r, err)
			total += info.Size()
		}
		require.LessOrEqual(r, total, c.settings.MaxBytes)
	})
}

func TestAnOutputIsAHitForTheNextTask(t *testing.T) {
	c := newCluster(t, 10)
	src := c.newFile()
	_, err := src.WriteString(contentOf(named("a")))
	require.NoError(t, err)

	New(c.settings).Put(t.Context(), named("a"), src)

	assert.True(t, c.hits(named("a")))
}
