package cache

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// link is one task's. It returns where the task reads a file.
func (c *cluster) link(task string, file File) (name string, release func()) {
	settings := c.settings
	settings.Links = "links/" + task
	release, err := New(settings).Lease(c.t.Context())
	require.NoError(c.t, err)
	dst := c.newFile()
	linked, err := New(settings).Get(c.t.Context(), file, Target{File: dst, Link: "/ref/genome"}, func() (bool, error) {
		c.fetches.Add(1)
		_, err := dst.WriteString(contentOf(file))
		return true, err
	})
	require.NoError(c.t, err)
	require.True(c.t, linked)
	return filepath.Join(settings.Dir, settings.Links, "ref/genome"), release
}

func TestALinkIsTheEntryItselfWithItsSourcesAttributesAndGoesWithItsLease(t *testing.T) {
	c, file := newCluster(t, 10), named("a")
	file.ModTime, file.Executable = time.Unix(1e9, 0), true
	first, release := c.link("first", file)
	second, releaseSecond := c.link("second", file)
	defer releaseSecond()

	one, err := os.Stat(first)
	require.NoError(t, err)
	release()
	other, err := os.Stat(second)
	require.NoError(t, err)

	assert.True(t, os.SameFile(one, other))
	assert.True(t, one.ModTime().Equal(file.ModTime))
	assert.EqualValues(t, 0o555, one.Mode())
	assert.EqualValues(t, 1, c.fetches.Load())
	assert.NoDirExists(t, filepath.Join(c.settings.Dir, "links/first"))
}

func TestALinkedEntryIsEvictedOnlyOnceItsWorkerIsDead(t *testing.T) {
	c := newCluster(t, 2)
	name, release := c.link("task", named("linked"))
	for _, other := range []string{"a", "b", "c"} {
		c.hits(named(other))
	}
	data := filepath.Join(c.settings.Dir, "entries", New(c.settings).keyOf(named("linked"))+dataSuffix)
	require.FileExists(t, data)

	// A worker that is killed leaves its record and its links, and no lock.
	release()
	require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o755))
	require.NoError(t, os.Link(data, name))
	lease := filepath.Join(c.settings.Dir, "entries", leasePrefix+"task"+recordSuffix)
	require.NoError(t, os.WriteFile(lease, nil, 0o600))
	c.hits(named("d"))
	require.FileExists(t, name, "its heartbeat is recent")
	require.NoError(t, os.Chtimes(lease, time.Time{}, time.Now().Add(-2*leaseGrace)))
	c.hits(named("e"))

	assert.NoFileExists(t, data)
	assert.NoFileExists(t, name)
}

func TestAScopeListsAndDropsOnlyItsOwnEntries(t *testing.T) {
	c := newCluster(t, 10)
	for _, c.settings.Scope = range []string{"theirs", "ours"} {
		c.hits(named("a"))
		require.NoError(t, New(c.settings).Fill(t.Context(), named("b"), func(dst *os.File) (bool, error) {
			_, err := dst.WriteString(contentOf(named("b")))
			return true, err
		}))
	}

	dropped, err := New(c.settings).Drop(t.Context(), func(name string) bool { return name == "a" })
	require.NoError(t, err)
	left, err := New(c.settings).Entries(t.Context(), func(string) bool { return true })
	require.NoError(t, err)

	require.Len(t, dropped, 1)
	require.Len(t, left, 1)
	assert.Equal(t, "b", left[0].URL)
	assert.True(t, c.hits(named("b")))
	assert.False(t, c.hits(named("a")))
	c.settings.Scope = "theirs"
	assert.True(t, c.hits(named("a")))
}
