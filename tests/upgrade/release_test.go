package upgrade

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// release is the commit that users upgrade from.
const release = "ade3a42"

// tree is the top folder of a source tree, with its programs built into bin.
type tree string

func (dir tree) program(name string) string { return filepath.Join(string(dir), "bin", name) }

func checkout(t *testing.T) tree {
	t.Helper()
	dir, err := filepath.Abs("../..")
	require.NoError(t, err)
	return tree(dir)
}

// buildRelease returns the release's tree from the cache, and builds it there if need be.
func buildRelease(t *testing.T) tree {
	t.Helper()
	releases := filepath.Join(cacheDir(t), "releases")
	built := filepath.Join(releases, release)
	// The lab's image must have this program, which the release lacks and never runs. The link may be there already.
	defer os.Link(tree(built).program("stowage-step"), tree(built).program("stowage-cloud")) //nolint:errcheck // The lab says if it is missing.
	if _, err := os.Stat(built); err == nil {
		return tree(built)
	}
	// The rename comes last, so a build that is interrupted is never taken for a whole one.
	require.NoError(t, os.MkdirAll(releases, 0o755))
	partial, err := os.MkdirTemp(releases, "partial-") //nolint:usetesting // A rename cannot leave its filesystem.
	require.NoError(t, err)
	defer os.RemoveAll(partial)
	run := func(dir, program string, args ...string) {
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
		succeed(t, cmd)
	}
	archive := filepath.Join(t.TempDir(), "release.tar")
	run(string(checkout(t)), "git", "archive", "--output", archive, release)
	run(partial, "tar", "-xf", archive)
	run(partial, "go", "build", "-buildvcs=false", "-ldflags", "-s -w -X github.com/stowage-dev/stowage/api.Version="+release,
		"-o", "bin/", "./cmd/stowage", "./cmd/stowage-step")
	require.NoError(t, os.Rename(partial, built))
	return tree(built)
}

func cacheDir(t *testing.T) string {
	t.Helper()
	if dir := os.Getenv("STOWAGE_CACHE"); dir != "" {
		require.True(t, filepath.IsAbs(dir), "STOWAGE_CACHE is %q, and must be an absolute path", dir)
		return dir
	}
	home, err := os.UserHomeDir()
	require.NoError(t, err)
	return filepath.Join(home, ".cache", "stowage")
}

func TestTheReleaseBuildsFromGit(t *testing.T) {
	assert.Contains(t, succeed(t, exec.CommandContext(t.Context(), buildRelease(t).program("stowage"), "version")), "stowage "+release)
}
