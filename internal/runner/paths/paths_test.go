package paths_test

import (
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/internal/runner/paths"
)

func TestPathsAreComparedByWholeComponents(t *testing.T) {
	assert.True(t, paths.Within("/data/", "/data//x"))
	assert.True(t, paths.Within("/", "/data"))
	assert.False(t, paths.Within("/data", "/database"))
	assert.False(t, paths.Within("/data", "/data/../etc"))
	assert.True(t, paths.Overlap("/data/x", "/data"))
	assert.False(t, paths.Overlap("/data/x", "/data/y"))
}

func TestDescentLeavesOutTheRoot(t *testing.T) {
	assert.Empty(t, paths.Descent("/"))
	assert.Equal(t, []string{"/a", "/a/b"}, paths.Descent("/a//b/"))
}

func TestRelAndDescentAgreeOnRandomPaths(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	somePath := func() string {
		parts := make([]string, random.IntN(4))
		for i := range parts {
			parts[i] = []string{"a", "ab", "a b", ".", ""}[random.IntN(5)]
		}
		return "/" + strings.Join(parts, "/")
	}
	for range 5000 {
		dir, name := somePath(), somePath()
		rel, within := paths.Rel(dir, name)
		require.Equal(t, slices.Contains(append(paths.Descent(name), "/"), path.Clean(dir)), within, "%q in %q", name, dir)
		if within {
			require.Equal(t, path.Clean(name), path.Join(dir, rel))
		}
	}
}
