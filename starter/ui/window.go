package ui

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"
)

const (
	// windowBytes is the most of a log that one page holds.
	windowBytes = 64 << 10
	// checksumBytes is how much of a log a chunk's checksum covers.
	checksumBytes = 1 << 10
)

// anchor says how a window lies to its offset. It is also the name of the parameter that asks for it.
type anchor string

const (
	anchorBefore anchor = "before"
	anchorFrom   anchor = "from"
	// anchorAt puts the offset in the middle, and marks its line.
	anchorAt anchor = "at"
	// anchorFollow is anchorFrom, but skips to the end of a log that has grown by more than a window,
	// or whose bytes have moved, as they do while only its tail is known.
	anchorFollow anchor = "follow"
)

// window asks for a part of a log. The zero window is its end.
type window struct {
	anchor anchor
	offset int64
	// checksum is that of the chunk which anchorFollow continues.
	checksum string
}

// chunk is the text of a log from Start to End. Chunks that meet can be joined.
type chunk struct {
	Log        string
	Start, End int64
	// Checksum covers the last bytes before End.
	Checksum string
	// More is set if there is output past End.
	More bool
	// Marked is the line that was asked for, if any. It lies between the other two.
	Text, Marked, Rest string
}

var (
	// styles matches the escape sequences that only set colors or erase a line, and so say nothing as text.
	styles = regexp.MustCompile(`\x1b\[[0-9;:]*[mK]`)
	// unfinished matches the start of one of those, or of a CRLF.
	unfinished = regexp.MustCompile(`(\x1b(\[[0-9;:]{0,32})?|\r)$`)
	// lineEnds shows each state of a progress bar as a line.
	lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

func logText(data []byte) string { return lineEnds.Replace(string(styles.ReplaceAll(data, nil))) }

// bounds returns the bytes to read, and whether the text must start exactly there.
func (w window) bounds(size int64) (start, end int64, exact bool) {
	at := min(w.offset, size)
	switch {
	case w.anchor == anchorFrom, w.anchor == anchorFollow && size-at <= windowBytes:
		return at, min(size, at+windowBytes), true
	case w.anchor == anchorAt:
		start, end = at-windowBytes/2, min(size, at+windowBytes/2)
	case w.anchor == anchorBefore:
		start, end = at-windowBytes, at
	default:
		start, end = size-windowBytes, size
	}
	return max(0, start), end, start <= 0
}

// read returns the window's text. It cuts between lines where it can, and else between characters.
func (w window) read(log *io.SectionReader, growing bool) (chunk, error) {
	start, end, exact := w.bounds(log.Size())
	base := max(0, start-checksumBytes)
	all, err := readRange(log, base, end)
	if err != nil {
		return chunk{}, err
	}
	checksumAt := func(offset int64) string {
		return fmt.Sprint(crc32.ChecksumIEEE(all[max(0, offset-checksumBytes)-base : offset-base]))
	}
	if w.anchor == anchorFollow && exact && (start != w.offset || checksumAt(start) != w.checksum) {
		return window{}.read(log, growing)
	}
	data, more := all[start-base:], end < log.Size()
	if !exact {
		skip := lineStart(data)
		data, start = data[skip:], start+int64(skip)
	}
	if more && w.anchor != anchorBefore {
		data = data[:lineEnd(data)]
	} else if !more && growing {
		data = data[:wholeCharacters(data)]
	}
	c := chunk{Start: start, End: start + int64(len(data)), More: more}
	c.Checksum = checksumAt(c.End)
	if w.anchor != anchorAt || w.offset < c.Start || w.offset >= c.End {
		c.Text = logText(data)
		return c, nil
	}
	from, to := lineAround(data, int(w.offset-start))
	c.Text, c.Marked, c.Rest = logText(data[:from]), logText(data[from:to]), logText(data[to:])
	return c, nil
}

func readRange(log io.ReaderAt, start, end int64) ([]byte, error) {
	data := make([]byte, end-start)
	// A reader may report the end of the log along with its last bytes.
	if n, err := log.ReadAt(data, start); err != nil && (n < len(data) || !errors.Is(err, io.EOF)) {
		return nil, err
	}
	return data, nil
}

// lineStart returns where the first whole line starts, unless that would lose over a quarter of the data.
func lineStart(data []byte) int {
	if i := bytes.IndexByte(data[:len(data)/4], '\n'); i >= 0 {
		return i + 1
	}
	i := 0
	for i < min(len(data), utf8.UTFMax-1) && !utf8.RuneStart(data[i]) {
		i++
	}
	return i
}

// lineEnd is lineStart for the other end.
func lineEnd(data []byte) int {
	if i := bytes.LastIndexByte(data, '\n'); i >= len(data)*3/4 {
		return i + 1
	}
	return wholeCharacters(data)
}

// wholeCharacters returns the length of data without a character or a sequence that later bytes may complete.
func wholeCharacters(data []byte) int {
	for i := len(data) - 1; i >= max(0, len(data)-utf8.UTFMax); i-- {
		if !utf8.FullRune(data[i:]) && utf8.RuneStart(data[i]) {
			return i
		}
	}
	return len(data) - len(unfinished.Find(data[max(0, len(data)-64):]))
}

// lineAround returns the bounds of the line that holds a byte, without its line end.
func lineAround(data []byte, at int) (from, to int) {
	from, to = bytes.LastIndexAny(data[:at], "\r\n")+1, len(data)
	if i := bytes.IndexAny(data[at:], "\r\n"); i >= 0 {
		to = at + i
	}
	return from, to
}
