package cli

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// typed returns a terminal on which a line has been typed.
func typed(t *testing.T, line string) *os.File {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	t.Cleanup(func() { keyboard.Close() })
	require.NoError(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(keyboard.Fd()), unix.TIOCGPTN)
	require.NoError(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	t.Cleanup(func() { terminal.Close() })
	_, err = fmt.Fprintln(keyboard, line)
	require.NoError(t, err)
	return terminal
}

func TestOnATerminalOnlyAYesCancels(t *testing.T) {
	p := newPipeline(t)
	id := p.add("a\x1b[2J", "", running)
	for _, answer := range []string{"", "no", "Y"} {
		var stderr capture
		root := Root()
		root.SetArgs([]string{"task", "cancel", "--run", p.run})
		root.SetIn(typed(t, answer))
		root.SetErr(&stderr)

		code := execute(t.Context(), root)

		assert.Contains(t, stderr.String(), `a\x1b[2J`+"\ncancel 1 unfinished task? [y/N] ")
		assert.Equal(t, answer == "Y", code == exitOK)
		assert.Equal(t, answer == "Y", len(p.canceled(id)) == 1)
	}
}
