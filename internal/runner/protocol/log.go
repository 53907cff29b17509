package protocol

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"sync"
	"unicode/utf8"

	"golang.org/x/time/rate"

	"github.com/stowage-dev/stowage/api/tes"
)

// ReportLines is a number of lines from the end of a container's log that
// always covers a whole Report.
const ReportLines = maxParts + 24

const (
	// maxLineBytes is below the length at which container runtimes split a line.
	maxLineBytes = 8 << 10
	// linePrefixBytes is the most that a runtime adds to each line on the node.
	linePrefixBytes = 45
	// chunkBytes still fits a line after tes.Bytes has grown it by half.
	chunkBytes = 5 << 10
	// maxParts allows for chunks that end early, at the start of a character.
	maxParts = maxReportBytes/(chunkBytes-utf8.UTFMax) + 1
)

// line is one of the JSON lines of a step's log. Exactly one field is set.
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

func (l line) appendTo(text *bytes.Buffer) {
	_ = json.NewEncoder(text).Encode(l) // Report has checked the only part that can fail.
}

// LogWriter writes a step's log: the executor's output, and then a Report as JSON lines. It is safe for concurrent use.
type LogWriter struct {
	mu             sync.Mutex
	out            io.Writer
	stdout, stderr stream
	// at is where a reader stands after the last line, and headed the offset in the last heading.
	at         position
	headed     int64
	shortLines *rate.Limiter
	// size is what the log takes on the node.
	size int64
}

// NewLogWriter returns a LogWriter that writes to out.
func NewLogWriter(out io.Writer) *LogWriter {
	w := &LogWriter{out: out, shortLines: rate.NewLimiter(shortLinesPerSecond, shortLinesAtOnce)}
	w.stdout, w.stderr = stream{log: w, name: Stdout}, stream{log: w, name: Stderr}
	return w
}

// Stdout returns the writer for the executor's stdout.
func (w *LogWriter) Stdout() io.Writer { return &w.stdout }

// Stderr returns the writer for the executor's stderr.
func (w *LogWriter) Stderr() io.Writer { return &w.stderr }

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
	err = cmp.Or(w.stdout.release(len(w.stdout.held)), w.stderr.release(len(w.stderr.held)))
	var text bytes.Buffer
	if w.at != (position{}) {
		text.WriteString(endHeading)
		w.at = position{}
	}
	text.WriteString("\n") // An executor may have left an unfinished line in the same log.
	for _, l := range lines {
		l.appendTo(&text)
	}
	return cmp.Or(w.write(&text), err)
}

// Waiting says what the step now waits for; "" is nothing.
func (w *LogWriter) Waiting(message string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var text bytes.Buffer
	line{Waiting: new(clip(message, MaxNoteBytes))}.appendTo(&text)
	_ = w.write(&text) // The step goes on unexplained.
}

// MayRotate reports whether the log is large enough for kubelet to set it aside,
// Report and all, and start another. Its default is 10 MiB.
func (w *LogWriter) MayRotate() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.size >= 8<<20
}

func (w *LogWriter) write(text *bytes.Buffer) error {
	w.size += int64(text.Len() + linePrefixBytes*bytes.Count(text.Bytes(), []byte("\n")))
	if _, err := text.WriteTo(w.out); err != nil {
		return fmt.Errorf("write the log: %w", err)
	}
	return nil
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
