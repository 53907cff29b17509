package archive_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/task/archive"
)

func TestInputsComeBackWholeOrNotAtAll(t *testing.T) {
	dir := t.TempDir()
	folder := archive.Archive{URL: "file://" + dir}
	input := rapid.Custom(func(t *rapid.T) tes.Input {
		return tes.Input{Path: rapid.String().Draw(t, "path"), Content: rapid.Ptr(rapid.String(), true).Draw(t, "content")}
	})
	rapid.Check(t, func(r *rapid.T) {
		inputs := rapid.SliceOfN(input, 1, 5).Draw(r, "inputs")
		stored, err := folder.PutInputs(t.Context(), inputs)
		require.NoError(r, err)
		read, err := folder.Inputs(t.Context(), stored.Key)
		require.NoError(r, err)
		require.Equal(r, inputs, read)

		name := filepath.Join(dir, protocol.ArchivedName(stored.Key))
		content, err := os.ReadFile(name)
		require.NoError(r, err)
		content[rapid.IntRange(0, len(content)-1).Draw(r, "damaged")]++
		require.NoError(r, os.Remove(name))
		require.NoError(r, os.WriteFile(name, content, 0o600))
		_, err = folder.Inputs(t.Context(), stored.Key)
		require.ErrorAs(r, err, new(*api.PermanentError))
	})
}

func TestAFolderThatIsNotMountedIsNeverMade(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "absent")

	_, err := archive.Archive{URL: "file://" + dir}.PutInputs(t.Context(), []tes.Input{{}})

	require.Error(t, err)
	assert.NoDirExists(t, dir)
}
