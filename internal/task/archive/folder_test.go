package archive

import (
	"context"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAReadOfAFolderThatHangsEndsWithItsContext(t *testing.T) {
	folder := t.TempDir()
	require.NoError(t, syscall.Mkfifo(filepath.Join(folder, "hung"), 0o600))
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()

	_, err := Archive{URL: "file://" + folder}.read(ctx, "hung")

	assert.ErrorIs(t, err, context.DeadlineExceeded)
	writer, err := os.OpenFile(filepath.Join(folder, "hung"), os.O_RDWR, 0)
	require.NoError(t, err)
	assert.NoError(t, writer.Close())
}
