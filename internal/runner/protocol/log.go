package protocol

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"sync"
	"unicode/utf8"

	"github.com/stowage-dev/stowage/api/tes"
)

// ReportLines is a number of lines from the end of a container's log that
// always covers a whole Report.
const ReportLines = maxParts + 24

const (
	// maxLineBytes is below the length at which container runtimes split a line.
	maxLineBytes = 8 << 10
	// chunkBytes still fits a line after tes.Bytes has grown it by half.
	chunkBytes = 5 << 10
	// maxParts allows for chunks that end early, at the start of a character.
	maxParts = maxReportBytes/(chunkBytes-utf8.UTFMax) + 1
)

// line is one line of a step's log. Exactly one field is set.
type line struct {
	Stdout  *tes.Excerpt `json:"stdout,omitempty"`
	Stderr  *tes.Excerpt `json:"stderr,omitempty"`
	Report  *Report      `json:"report,omitempty"`
	Part    *part        `json:"reportPart,omitempty"`
	Waiting *string      `json:"waiting,omitempty"`
}

// part is a piece of the JSON form of a Report that is too long for one line.
type part struct {
	Index int       `json:"index"`
	Count int       `json:"count"`
	Data  tes.Bytes `json:"data"`
}

// LogWriter writes a step's log as JSON lines: frames of the executor's
// streams, and then a Report. It is safe for concurrent use.
type LogWriter struct {
	mu             sync.Mutex
	out            io.Writer
	stdout, stderr int64
	// size is all that has been written.
	size int64
}

// NewLogWriter returns a LogWriter that writes to out.
func NewLogWriter(out io.Writer) *LogWriter { return &LogWriter{out: out} }

// Stdout returns a writer that frames the executor's stdout.
func (w *LogWriter) Stdout() io.Writer {
	return stream{log: w, offset: &w.stdout, wrap: func(e *tes.Excerpt) line { return line{Stdout: e} }}
}

// Stderr returns a writer that frames the executor's stderr.
func (w *LogWriter) Stderr() io.Writer {
	return stream{log: w, offset: &w.stderr, wrap: func(e *tes.Excerpt) line { return line{Stderr: e} }}
}

// Report writes a report, cut down to its bounds.
func (w *LogWriter) Report(report Report) error {
	report = report.Bounded(MaxTailBytes)
	encoded, err := json.Marshal(report)
	if err != nil {
		return fmt.Errorf("encode the report: %w", err)
	}
	lines := []line{{Report: &report}}
	if pieces := chunks(encoded); len(pieces) > 1 {
		lines = make([]line, len(pieces))
		for i, piece := range pieces {
			lines[i].Part = &part{Index: i, Count: len(pieces), Data: piece}
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	// An executor may have left an unfinished line in the same log.
	return w.write(bytes.NewBufferString("\n"), lines)
}

// Waiting says what the step now waits for; "" is nothing.
func (w *LogWriter) Waiting(message string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	_ = w.write(new(bytes.Buffer), []line{{Waiting: new(clip(message, MaxNoteBytes))}}) // The step goes on unexplained.
}

// MayRotate reports whether the log is large enough for kubelet to set it aside,
// Report and all, and start another. Its default is 10 MiB, with the runtime's
// prefix on each line.
func (w *LogWriter) MayRotate() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.size >= 5<<20
}

func (w *LogWriter) write(text *bytes.Buffer, lines []line) error {
	encoder := json.NewEncoder(text)
	for _, l := range lines {
		if err := encoder.Encode(l); err != nil {
			return fmt.Errorf("encode a log line: %w", err)
		}
	}
	w.size += int64(text.Len())
	if _, err := text.WriteTo(w.out); err != nil {
		return fmt.Errorf("write the log: %w", err)
	}
	return nil
}

type stream struct {
	log    *LogWriter
	offset *int64
	wrap   func(*tes.Excerpt) line
}

func (s stream) Write(data []byte) (int, error) {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	var lines []line
	for _, chunk := range chunks(data) {
		lines = append(lines, s.wrap(&tes.Excerpt{Offset: *s.offset, Data: chunk}))
		*s.offset += int64(len(chunk))
	}
	if err := s.log.write(new(bytes.Buffer), lines); err != nil {
		return 0, err
	}
	return len(data), nil
}

// chunks cuts data between characters, so that text stays text in the log.
func chunks(data []byte) [][]byte {
	var pieces [][]byte
	for len(data) > 0 {
		end := min(len(data), chunkBytes)
		for end < len(data) && end > chunkBytes-utf8.UTFMax+1 && !utf8.RuneStart(data[end]) {
			end--
		}
		pieces, data = append(pieces, data[:end]), data[end:]
	}
	return pieces
}
