package tree

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/internal/runner/paths"
)

// plant makes empty files, and links written as "name -> target".
func plant(t *testing.T, root string, entries ...string) {
	t.Helper()
	for _, entry := range entries {
		name, target, link := strings.Cut(entry, " -> ")
		name = filepath.Join(root, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o755))
		if link {
			require.NoError(t, os.Symlink(target, name))
		} else {
			require.NoError(t, os.WriteFile(name, nil, 0o644))
		}
	}
}

func chroot(t *testing.T, entries ...string) (*Tree, string) {
	t.Helper()
	dir := t.TempDir()
	plant(t, dir, entries...)
	tree, err := Chroot(dir)
	require.NoError(t, err)
	t.Cleanup(tree.Close)
	return tree, dir
}

func TestLinksMayCrossBetweenAllowedDirectoriesButNotLeaveThem(t *testing.T) {
	top := t.TempDir()
	plant(t, top, "a/file", "b/file", "ab/secret", "alias -> b",
		"a/absolute -> "+top+"/b/file", "a/relative -> ../b/file", "a/aliased -> "+top+"/alias/file",
		"a/out -> ../ab", "a/top -> "+top)
	tree := Confine(top+"/a", top+"/alias", top+"/absent")
	defer tree.Close()

	for _, name := range []string{"/a/absolute", "/a/relative", "/a/aliased", "/alias/file"} {
		place, err := tree.Locate(top + name)
		require.NoError(t, err)
		assert.Equal(t, top+"/b/file", place.Path)
	}
	for _, name := range []string{"", "/ab/secret", "/a/out/secret", "/a/out/new", "/a/top"} {
		_, err := tree.Locate(top + name)
		assert.ErrorIs(t, err, ErrOutside, name)
	}
	_, err := tree.Locate(top + "/absent/new")
	assert.ErrorContains(t, err, "cannot be opened")
}

func TestLocateAgreesWithTheKernelOnRandomLinks(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		somePath := func() string {
			parts := make([]string, 1+random.IntN(3))
			for i := range parts {
				parts[i] = []string{"..", "in", "out", "d", "f", "l0", "l1", "l2"}[random.IntN(8)]
			}
			return strings.Join(parts, "/")
		}
		top := t.TempDir()
		plant(t, top, "in/f", "in/d/f", "out/f")
		for i := range 6 {
			base := []string{"", top + "/", top + "/in/"}[random.IntN(3)]
			plant(t, top, fmt.Sprintf("%s/l%d -> %s%s", []string{"in", "in/d"}[i/3], i%3, base, somePath()))
		}
		tree := Confine(top + "/in")
		for range 100 {
			name := top + "/in/" + somePath()
			place, err := tree.Locate(name)
			if err != nil {
				continue
			}
			require.True(t, paths.Within(top+"/in", place.Path), "seed %d: %s", seed, name)
			if want, err := filepath.EvalSymlinks(name); err == nil {
				require.Equal(t, want, place.Path, "seed %d: %s", seed, name)
			}
		}
		tree.Close()
	}
}

func TestLeavesReportsWhatItCannotReadAndGoesOn(t *testing.T) {
	tree, dir := chroot(t, "a/file", "a/b -> /b", "b/file", "b/a -> /a", "a/self -> self", "a/gone -> /gone")
	require.NoError(t, syscall.Mkfifo(dir+"/a/fifo", 0o600))

	var found, skipped []string
	for leaf, err := range tree.Leaves("/a") {
		if err != nil {
			assert.True(t, Unreadable(err), err)
			skipped = append(skipped, strings.TrimSuffix(strings.Fields(err.Error())[0], ":"))
		} else {
			found = append(found, leaf.Rel)
		}
	}

	assert.ElementsMatch(t, []string{"file", "b/file"}, found)
	assert.ElementsMatch(t, []string{"/a/b/a", "/a/self", "/a/gone", "/a/fifo"}, skipped)
}

func TestGlobFollowsTheRulesOfAPOSIXShell(t *testing.T) {
	tree, _ := chroot(t, "d/a", "d/b", "d/1", "d/.h", "d/]", "d/-", "d/*", "d/[x", "d/é", "d/a\nb", "d/s/a", "link -> d/s")
	for pattern, want := range map[string]string{
		"/d/?":             "* - 1 ] a b s é",
		"/d/a*":            "a a\nb",
		"/d/*h":            "",
		"/d/[.]h":          "",
		"/d/.*":            ".h",
		"/d/[!a-z*é]":      "- 1 ]",
		"/d/[]-]":          "- ]",
		"/d/[[:digit:]b]":  "1 b",
		`/d/\*`:            "*",
		"/d/[*":            "[x",
		"/d/*/a":           "a",
		"/l*/*":            "a",
		"/absent/*/absent": "",
	} {
		var names []string
		for name, err := range tree.Glob(pattern) {
			require.NoError(t, err)
			names = append(names, path.Base(name))
		}
		slices.Sort(names)
		assert.Equal(t, want, strings.Join(names, " "), pattern)
	}
}

func TestReplaceShowsTheOldFileUntilTheNewOneIsWholeAndLeavesNothingBehind(t *testing.T) {
	tree, dir := chroot(t)
	require.NoError(t, os.WriteFile(dir+"/file", []byte("old"), 0o644))
	place, err := tree.Locate("/file")
	require.NoError(t, err)
	holds := func(want string) {
		t.Helper()
		got, err := os.ReadFile(dir + "/file")
		require.NoError(t, err)
		assert.Equal(t, want, string(got))
	}
	write := func(result error) func(*os.File) error {
		return func(file *os.File) error {
			_, err := file.WriteString("new")
			holds("old")
			return errors.Join(err, result)
		}
	}

	assert.Error(t, place.Publish(Publication{Writer: "task", Mode: FileMode}, write(assert.AnError)))
	assert.Panics(t, func() {
		_ = place.Publish(Publication{Writer: "task", Mode: FileMode}, func(*os.File) error { panic("killed") })
	})
	assert.NoError(t, place.Publish(Publication{Writer: "task", Mode: FileMode}, write(nil)))

	holds("new")
	require.NoError(t, place.Parent().RemoveTemporaries(t.Context(), "task", false))
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, entries, 1)
}

func TestPublishCanKeepAFileThatAppearsWhileItWrites(t *testing.T) {
	tree, dir := chroot(t)
	place, err := tree.Locate("/file")
	require.NoError(t, err)

	err = place.Publish(Publication{Writer: "task", Mode: FileMode, KeepOld: true}, func(file *os.File) error {
		_, err := file.WriteString("late")
		return errors.Join(err, place.Publish(Publication{Writer: "task", Mode: FileMode}, func(*os.File) error { return nil }))
	})

	assert.ErrorIs(t, err, os.ErrExist)
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, entries, 1)
	info, err := place.Lstat()
	require.NoError(t, err)
	assert.Zero(t, info.Size())
}

func TestOpenRefusesAFIFOWithoutBlocking(t *testing.T) {
	tree, dir := chroot(t)
	require.NoError(t, syscall.Mkfifo(dir+"/fifo", 0o600))
	place, err := tree.Locate("/fifo")
	require.NoError(t, err)

	_, err = place.Open()

	assert.ErrorIs(t, err, ErrSpecial)
}
