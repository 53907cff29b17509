package lifecycle

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryMissingProgramIsNamed(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "present"), nil, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "unrunnable"), nil, 0o644))
	programs := []string{"present", dir + "/present", "unrunnable", "absent", dir + "/absent"}

	assert.Equal(t, []string{"unrunnable", "absent", dir + "/absent"}, missing(programs, t.TempDir()+":"+dir))
}
