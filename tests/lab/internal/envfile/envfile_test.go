package envfile_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/tests/lab/internal/envfile"
)

var awkward = map[string]string{"PATH": "/o'brien/my bin", "TEXT": `a='$HOME' "b" \ :"$PATH"`}

func TestAShellReadsTheValuesUnchangedAndKeepsItsPath(t *testing.T) {
	shell := exec.Command("sh", "-c", envfile.Format(awkward)+`printf '%s\n' "$PATH" "$TEXT"`)
	shell.Env = []string{"PATH=/before"}
	output, err := shell.Output()

	require.NoError(t, err)
	assert.Equal(t, awkward["PATH"]+":/before\n"+awkward["TEXT"]+"\n", string(output))
}

func TestParseUndoesFormat(t *testing.T) {
	vars, err := envfile.Parse(envfile.Format(awkward))

	require.NoError(t, err)
	assert.Equal(t, awkward, vars)
}

func TestParseRefusesWhatFormatWouldNotWrite(t *testing.T) {
	for _, line := range []string{"A='b'", "export A=b", "export A='b"} {
		_, err := envfile.Parse(line)
		assert.ErrorContains(t, err, line)
	}
}
