package protocol

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/stowage-dev/stowage/api/tes"
)

// This file puts an executor's two streams into its container's one log, so that people can read it and Stowage can take it apart again.
//
// A line of output is written as it is, below a heading that gives its stream and offset. The heading is repeated now and
// then, for a reader who has only the end of the log. Only what the runtime would alter or drop, or a reader mistake, goes into a JSON frame.
const (
	headingStart = "==> "
	endHeading   = headingStart + "end of output <==\n"
	// unfinished is in the heading of a line whose line feed the executor has not written.
	unfinished = ", unfinished line"

	headingInterval = 64 << 10
	// holdTime is how long the start of a line waits for its end.
	holdTime = 500 * time.Millisecond

	// A runtime makes a write for each line, and drops what it has not written 2 s after a container ends, Report and all. The pipes
	// on the way hold too many short lines for that, so a flood of them is framed.
	shortLineBytes      = 32
	shortLinesAtOnce    = 4000
	shortLinesPerSecond = 1000
)

var heading = regexp.MustCompile(`^` + headingStart + `(stdout|stderr) from byte (\d{1,18})(` + unfinished + `)? <==\n$`)

// Stream is one of an executor's two output streams.
type Stream string

// The streams.
const (
	Stdout Stream = "stdout"
	Stderr Stream = "stderr"
)

// Offsets holds a number of bytes for each stream.
type Offsets struct {
	Stdout int64 `json:"stdout,omitempty"`
	Stderr int64 `json:"stderr,omitempty"`
}

// position is where in the output a line of the log belongs. The zero position is outside it.
type position struct {
	stream     Stream
	offset     int64
	unfinished bool
}

func (p position) heading() string {
	if p.unfinished {
		return fmt.Sprintf("%s%s from byte %d%s <==\n", headingStart, p.stream, p.offset, unfinished)
	}
	return fmt.Sprintf("%s%s from byte %d <==\n", headingStart, p.stream, p.offset)
}

func parseHeading(text []byte) (_ position, found bool) {
	if !bytes.HasPrefix(text, []byte(headingStart)) {
		return position{}, false
	}
	match := heading.FindSubmatch(text)
	if match == nil {
		return position{}, string(text) == endHeading
	}
	offset, _ := strconv.ParseInt(string(match[2]), 10, 64) // Eighteen digits always fit.
	return position{stream: Stream(match[1]), offset: offset, unfinished: len(match[3]) > 0}, true
}

// take returns the output that a line of the log holds, and moves past it.
func (p *position) take(text []byte) *tes.Excerpt {
	data := &tes.Excerpt{Offset: p.offset, Data: text}
	if p.offset = data.End(); p.unfinished {
		data.Data, *p = bytes.TrimSuffix(text, []byte("\n")), position{}
	}
	return data
}

// isJSONLine reports whether text starts as the JSON form of a line does.
func isJSONLine(text []byte) bool {
	return slices.ContainsFunc([]string{`{"stdout":`, `{"stderr":`, `{"report":`, `{"reportPart":`, `{"waiting":`}, func(start string) bool {
		return bytes.HasPrefix(text, []byte(start))
	})
}

// survives reports whether a line, with its line feed, comes back from a container's log as it went in.
func survives(text []byte) bool {
	_, isHeading := parseHeading(text)
	return len(text) < maxLineBytes && utf8.Valid(text) && !bytes.HasSuffix(text, []byte("\r\n")) && !bytes.Contains(text, []byte{0}) && !isHeading && !isJSONLine(text)
}

// stream writes one of the executor's streams. The lock of its log guards it.
type stream struct {
	log  *LogWriter
	name Stream
	// held is the start of a line, and offset is where that begins.
	held   []byte
	offset int64
	timer  *time.Timer
}

func (s *stream) Write(data []byte) (int, error) {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	s.held = append(s.held, data...)
	ready := bytes.LastIndexByte(s.held, '\n') + 1
	if len(s.held)-ready >= maxLineBytes {
		ready = len(s.held)
	}
	if ready > 0 && s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
	if ready < len(s.held) && s.timer == nil {
		s.timer = time.AfterFunc(holdTime, func() {
			s.log.mu.Lock()
			defer s.log.mu.Unlock()
			s.timer = nil
			_ = s.release(len(s.held)) // The next write meets the error again.
		})
	}
	return len(data), s.release(ready)
}

// release writes the first n of the held bytes.
func (s *stream) release(n int) error {
	var text bytes.Buffer
	log := s.log
	ready := s.held[:n]
	if lines := bytes.Count(ready, []byte("\n")); n < lines*shortLineBytes && !log.shortLines.AllowN(time.Now(), lines) {
		s.frame(&text, ready)
		ready = nil
	}
	for data := range bytes.Lines(ready) {
		at, plain := position{stream: s.name, offset: s.offset}, data
		if at.unfinished = data[len(data)-1] != '\n'; at.unfinished {
			plain = append(slices.Clip(data), '\n')
		}
		if !survives(plain) {
			s.frame(&text, data)
			continue
		}
		if at != log.at || s.offset/headingInterval != log.headed/headingInterval {
			text.WriteString(at.heading())
			log.at, log.headed = at, s.offset
		}
		text.Write(plain)
		s.offset = log.at.take(plain).End()
	}
	s.held = slices.Delete(s.held, 0, n)
	return log.write(&text)
}

func (s *stream) frame(text *bytes.Buffer, data []byte) {
	for _, chunk := range chunks(data) {
		excerpt := &tes.Excerpt{Offset: s.offset, Data: chunk}
		if s.name == Stdout {
			line{Stdout: excerpt}.appendTo(text)
		} else {
			line{Stderr: excerpt}.appendTo(text)
		}
		s.offset = excerpt.End()
	}
}
