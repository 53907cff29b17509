package cli

import (
	"bytes"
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

// screen lets progress and an executor's output share a terminal. Progress waits for the end of a line of output.
type screen struct {
	writing        sync.Mutex
	stdout, stderr *stream
	held           []string
}

// stream passes bytes through unchanged, and knows whether they ended a line.
type stream struct {
	screen  *screen
	to      io.Writer
	midLine bool
}

func newScreen(stdout, stderr io.Writer) *screen {
	s := &screen{}
	s.stdout, s.stderr = &stream{screen: s, to: stdout}, &stream{screen: s, to: stderr}
	return s
}

func (s *stream) Write(data []byte) (int, error) {
	s.screen.writing.Lock()
	defer s.screen.writing.Unlock()
	end := bytes.LastIndexByte(data, '\n') + 1
	n, err := s.write(data[:end])
	if err != nil {
		return n, err
	}
	s.screen.release()
	rest, err := s.write(data[end:])
	return n + rest, err
}

func (s *stream) write(data []byte) (int, error) {
	if len(data) == 0 {
		return 0, nil
	}
	s.midLine = data[len(data)-1] != '\n'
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
	s.held = append(s.held, time.Now().Format(time.TimeOnly)+" "+printable(fmt.Sprintf(format, args...)))
	s.release()
}

// answer is say for a reply to the user, which cannot wait.
func (s *screen) answer(format string, args ...any) {
	s.say(format, args...)
	s.writing.Lock()
	defer s.writing.Unlock()
	s.stderr.endLine()
	s.flush()
}

func (s *screen) release() {
	if !s.stdout.midLine && !s.stderr.midLine {
		s.flush()
	}
}

func (s *screen) flush() {
	for _, line := range s.held {
		fmt.Fprintln(s.stderr.to, line)
	}
	s.held = nil
}

// endLines lets whatever comes next start on a line of its own.
func (s *screen) endLines() {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.stdout.endLine()
	s.stderr.endLine()
	s.flush()
}
