package transfer

import (
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

func TestAStoredFileAndItsNewDirectoriesAreOpenToTheSubmitter(t *testing.T) {
	store := t.TempDir()
	require.NoError(t, os.Chmod(store, 0o750))
	c := newClient(t, protocol.Transfers{AllowedDirs: []string{store}})
	defer syscall.Umask(syscall.Umask(0o077))

	require.NoError(t, put(t, c, "file://"+store+"/new/100% a#b?", "content"))

	requireHolds(t, c, store+"/new/100% a#b?", "content")
	for name, want := range map[string]fs.FileMode{"": 0o750, "/new": 0o777, "/new/100% a#b?": 0o666} {
		info, err := os.Stat(store + name)
		require.NoError(t, err)
		assert.Equal(t, want, info.Mode().Perm(), name)
	}
}

func TestManyFilesShareOneSyncOfTheirFilesystemAndFewNeedNone(t *testing.T) {
	store := t.TempDir()
	c := newClient(t, protocol.Transfers{AllowedDirs: []string{store}})

	for i := range syncedSingly {
		require.NoError(t, put(t, c, fmt.Sprintf("%s/few/%d", store, i), "few"))
	}
	assert.Empty(t, c.local.flusher.owed)
	for _, name := range []string{"/a/file", "/b/file"} {
		require.NoError(t, put(t, c, store+name, "many"))
	}

	assert.Len(t, c.local.flusher.owed, 1)
	require.NoError(t, c.Flush())
	assert.Equal(t, "many", read(t, store+"/b/file"))
	c.local.flusher.close()
	assert.ErrorContains(t, c.Flush(), "sync the filesystem of "+store+"/a")
}

func TestNoFileURLOrLinkReachesOutsideTheAllowedDirectories(t *testing.T) {
	store, outside := t.TempDir(), t.TempDir()
	require.NoError(t, os.WriteFile(outside+"/secret", []byte("secret"), 0o600))
	require.NoError(t, os.Symlink(outside, store+"/dir"))
	require.NoError(t, os.Symlink(outside+"/secret", store+"/file"))
	c := newClient(t, protocol.Transfers{AllowedDirs: []string{store}})

	for _, url := range []string{outside + "/secret", store + "/.." + outside + "/secret", store + "/dir/secret", store + "/file", store + "x/new"} {
		_, err := get(t, c, url, tes.File)
		assert.ErrorContains(t, err, "allowed", url)
		assert.ErrorContains(t, put(t, c, url, "mine"), "allowed", url)
		assert.ErrorContains(t, c.PutDir(t.Context(), url), "allowed", url)
	}
	assert.Equal(t, "secret", read(t, outside+"/secret"))
}

func TestAnAbsoluteLinkThatStaysInsideIsFollowed(t *testing.T) {
	first, second := t.TempDir(), t.TempDir()
	require.NoError(t, os.Symlink(second, first+"/link"))
	c := newClient(t, protocol.Transfers{AllowedDirs: []string{first, second}})

	require.NoError(t, put(t, c, first+"/link/a", "a"))

	assert.Equal(t, "a", read(t, second+"/a"))
	requireHolds(t, c, first+"/link/a", "a")
}

func TestAnAllowedDirectoryThatIsNotMountedIsNotMade(t *testing.T) {
	store := t.TempDir() + "/unmounted"

	err := put(t, newClient(t, protocol.Transfers{AllowedDirs: []string{store}}), store+"/a", "a")

	assert.ErrorContains(t, err, "cannot be opened")
	assert.NoDirExists(t, store)
}

func TestRedactDropsUserinfoAndQueries(t *testing.T) {
	for url, want := range map[string]string{
		"https://user:p@ss@host/a@b?token=t#f": "https://host/a@b",
		"http://host?token=t@x":                "http://host",
		"s3://key:sec/ret@bucket/a":            "s3://bucket/a",
		"s3://bucket/a@b":                      "s3://bucket/a@b",
		"file:///what?":                        "file:///what?",
		"/a://b?":                              "/a://b?",
	} {
		assert.Equal(t, want, Redact(url))
	}
}

func TestEveryDirectoryAboveAnOutputIsSynced(t *testing.T) {
	store := t.TempDir()
	c := newClient(t, protocol.Transfers{AllowedDirs: []string{store}})
	require.NoError(t, put(t, c, store+"/a/b/file", "x"))
	require.NoError(t, c.PutDir(t.Context(), store+"/c/d"))
	assert.Equal(t, map[string]bool{store: true, store + "/a": true, store + "/a/b": true, store + "/c": true, store + "/c/d": true}, c.local.flusher.dirs)

	require.NoError(t, c.Flush())

	assert.Equal(t, 6, c.local.flusher.files)
	assert.Empty(t, c.local.flusher.owed)
}

func TestAnInputIsDecodedOnlyIfNothingHasItsLiteralName(t *testing.T) {
	top := t.TempDir()
	store := top + "/my store"
	require.NoError(t, os.Mkdir(store, 0o700))
	c := newClient(t, protocol.Transfers{AllowedDirs: []string{store}})
	for _, name := range []string{"a b", "a%20b", "c d"} {
		require.NoError(t, put(t, c, "file://"+store+"/"+name, name))
	}

	requireHolds(t, c, "file://"+store+"/a%20b", "a%20b")
	requireHolds(t, c, "file://"+store+"/c%20d", "c d")
	requireHolds(t, c, "file://"+top+"/my%20store/c%20d", "c d")
	_, err := get(t, c, store+"/c%20d", tes.File)
	assert.ErrorIs(t, err, fs.ErrNotExist)
}
