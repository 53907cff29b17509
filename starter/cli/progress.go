package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
)

// progress tells each thing that happens to a task once.
type progress struct {
	say     func(format string, args ...any)
	told    map[api.LogEntry]bool
	state   tes.State
	waiting string
}

func (p *progress) show(status api.Status) {
	// A state opens the lines that belong to it, but a final one comes after its reasons.
	if !status.State.Final() {
		p.showState(status.State)
	}
	var fresh []string
	for _, entry := range status.Log {
		// Equal times need not compare as equal.
		entry.Time = time.Time{}
		if !p.told[entry] {
			p.told[entry] = true
			fresh = append(fresh, entry.Message)
			p.say("  %s", entry.Message)
		}
	}
	p.showState(status.State)
	logged := slices.ContainsFunc(fresh, func(line string) bool { return strings.Contains(line, status.Waiting) })
	if status.Waiting != "" && status.Waiting != p.waiting && !logged {
		p.say("  waiting: %s", status.Waiting)
	}
	p.waiting = status.Waiting
}

func (p *progress) showState(state tes.State) {
	if state != p.state {
		p.state = state
		p.say("%s", state)
	}
}

// screen lets progress and an executor's output share a terminal.
type screen struct {
	writing        sync.Mutex
	stdout, stderr *stream
}

// stream passes bytes through unchanged, and knows whether they ended a line.
type stream struct {
	writing *sync.Mutex
	to      io.Writer
	midLine bool
}

func newScreen(stdout, stderr io.Writer) *screen {
	s := &screen{}
	s.stdout, s.stderr = &stream{writing: &s.writing, to: stdout}, &stream{writing: &s.writing, to: stderr}
	return s
}

func (s *stream) Write(data []byte) (int, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if len(data) > 0 {
		s.midLine = data[len(data)-1] != '\n'
	}
	return s.to.Write(data)
}

func (s *stream) endLine() {
	if s.midLine {
		fmt.Fprintln(s.to)
		s.midLine = false
	}
}

// say writes one line of progress, with the time of day.
func (s *screen) say(format string, args ...any) {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.stderr.endLine()
	fmt.Fprintln(s.stderr.to, time.Now().Format(time.TimeOnly), printable(fmt.Sprintf(format, args...)))
}

// endLines lets whatever comes next start on a line of its own.
func (s *screen) endLines() {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.stdout.endLine()
	s.stderr.endLine()
}
