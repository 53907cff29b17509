package ui

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func logOf(text string) *io.SectionReader {
	return io.NewSectionReader(strings.NewReader(text), 0, int64(len(text)))
}

func mustRead(t *testing.T, w window, text string, growing bool) chunk {
	t.Helper()
	c, err := w.read(logOf(text), growing)
	require.NoError(t, err)
	return c
}

func TestWindowsInEitherDirectionAddUpToTheWholeLog(t *testing.T) {
	for name, log := range map[string]string{
		"empty":         "",
		"short lines":   strings.Repeat("línea de texto\n", 20_000),
		"one long line": strings.Repeat("€", 100_000),
		"unended":       strings.Repeat("a\n", windowBytes) + "b",
	} {
		var forward, backward string
		for c := (chunk{More: true}); c.More; forward += c.Text {
			c = mustRead(t, window{anchor: anchorFrom, offset: c.End}, log, false)
			assert.Equal(t, c.Text, strings.ToValidUTF8(c.Text, ""), name)
		}
		c := mustRead(t, window{}, log, false)
		for backward = c.Text; c.Start > 0; backward = c.Text + backward {
			c = mustRead(t, window{anchor: anchorBefore, offset: c.Start}, log, false)
			assert.Equal(t, c.Text, strings.ToValidUTF8(c.Text, ""), name)
		}
		assert.True(t, forward == log && backward == log, name)
	}
}

func TestALogThatGrowsByteByByteIsFollowedWithNothingSplit(t *testing.T) {
	const log = "\x1b[1;31m€ red\x1b[0m\r\n10%\r20%\x1b[K\n"
	var c chunk
	var shown strings.Builder
	for size := range len(log) + 1 {
		c = mustRead(t, window{anchorFollow, c.End, c.Checksum}, log[:size], true)
		shown.WriteString(c.Text)
	}
	assert.Equal(t, "€ red\n10%\n20%\n", shown.String())
}

func TestFollowingSkipsToTheEndOfALogThatOutrunsIt(t *testing.T) {
	log := strings.Repeat("line\n", windowBytes)
	c := mustRead(t, window{anchorFollow, 5, mustRead(t, window{}, log[:5], true).Checksum}, log, true)
	assert.EqualValues(t, len(log), c.End)
	assert.Less(t, len(c.Text), windowBytes)
	assert.True(t, strings.HasPrefix(c.Text, "line\n"))
}

func TestFollowingStartsAnewWhenALogsBytesHaveMoved(t *testing.T) {
	shown := mustRead(t, window{}, "1\n2\n", true)
	for _, log := range []string{"3\n4\n", "2\n3\n4\n", "4\n"} {
		assert.Equal(t, log, mustRead(t, window{anchorFollow, shown.End, shown.Checksum}, log, true).Text)
	}
}

func TestAWindowMarksTheLineAtItsOffsetAndForgivesOnePastTheEnd(t *testing.T) {
	c := mustRead(t, window{anchor: anchorAt, offset: 5}, "one\ntwo\nthree\n", false)
	assert.Equal(t, []string{"one\n", "two", "\nthree\n"}, []string{c.Text, c.Marked, c.Rest})
	assert.Equal(t, "one\n", mustRead(t, window{anchor: anchorAt, offset: 1 << 62}, "one\n", false).Text)
	assert.Empty(t, mustRead(t, window{anchor: anchorFrom, offset: 1 << 62}, "one\n", false).Text)
}

// failingLog counts what is asked of it.
type failingLog struct{ asked int }

var errUnreadable = errors.New("unreadable")

func (l *failingLog) ReadAt(p []byte, _ int64) (int, error) {
	l.asked += len(p)
	return 0, errUnreadable
}

func TestAWindowReadsOnlyItselfAndReportsAFailure(t *testing.T) {
	var log failingLog
	_, err := window{}.read(io.NewSectionReader(&log, 0, 100<<20), false)
	assert.ErrorIs(t, err, errUnreadable)
	assert.Equal(t, windowBytes+checksumBytes, log.asked)
}
