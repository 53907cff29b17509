package protocol

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/stowage-dev/stowage/api/tes"
)

const otherBytes = 2 << 10

// Log is what the end of a container's log says.
type Log struct {
	// Report is the last complete one, or nil.
	Report *Report
	// Staged is the one that is marked so, which does not count as a Report.
	Staged *Report
	// Stdout and Stderr are the ends of the streams. They stand in for
	// the Report's when the step was killed.
	Stdout, Stderr tes.Excerpt
	// Waiting is what the step last said that it waits for.
	Waiting string
	// Other is the end of the lines that are not JSON. Among them would be a panic.
	Other string
}

// ReadTail reads a log in bounded memory. It trusts no size in it, because an
// executor can write to the log of its own container.
func ReadTail(r io.Reader, tailBytes int) (Log, error) {
	var log Log
	tailBytes = min(tailBytes, MaxTailBytes)
	stdout, stderr, other := Tail{Limit: tailBytes}, Tail{Limit: tailBytes}, Tail{Limit: otherBytes}
	for e, err := range entries(r) {
		if err != nil {
			return Log{}, err
		}
		if e.report != nil && e.report.Staged {
			log.Staged = new(e.report.Bounded(0))
		} else if e.report != nil {
			log.Report = new(e.report.Bounded(tailBytes))
		}
		if e.waiting != nil {
			log.Waiting = *e.waiting
		}
		stdout.add(e.stdout)
		stderr.add(e.stderr)
		_, _ = other.Write(e.other)
	}
	log.Stdout, log.Stderr, log.Other = stdout.Excerpt(), stderr.Excerpt(), other.Excerpt().Text()
	return log, nil
}

// AwaitReport reads a log as it grows, and reports whether it came to a Report of any kind.
func AwaitReport(r io.Reader) bool {
	for e := range entries(r) {
		if e.report != nil {
			return true
		}
	}
	return false
}

// ReadPage returns at most limit contiguous bytes of each stream from the given
// offsets, or from later ones where the log has a gap. The tails in a Report
// count too: they are all that the log holds of a redirected stream.
// done says that a Report was reached and nothing was left out.
func ReadPage(r io.Reader, from Offsets, limit int) (stdout, stderr tes.Excerpt, done bool, err error) {
	out := page{Excerpt: tes.Excerpt{Offset: from.Stdout}, limit: limit}
	errs := page{Excerpt: tes.Excerpt{Offset: from.Stderr}, limit: limit}
	for e, err := range entries(r) {
		if err != nil {
			return tes.Excerpt{}, tes.Excerpt{}, false, err
		}
		if e.report != nil {
			report := e.report.Bounded(MaxTailBytes)
			e.stdout, e.stderr, done = &report.Stdout, &report.Stderr, true
		}
		out.add(e.stdout)
		errs.add(e.stderr)
		if out.more && errs.more {
			break
		}
	}
	return out.Excerpt, errs.Excerpt, done && !out.more && !errs.more, nil
}

type page struct {
	tes.Excerpt
	limit int
	// more is set once the log has shown bytes that the page cannot take.
	more bool
}

func (p *page) add(frame *tes.Excerpt) {
	if frame == nil || p.more || len(frame.Data) == 0 || frame.End() <= p.End() {
		return
	}
	if frame.Offset > p.End() {
		if len(p.Data) > 0 {
			p.more = true
			return
		}
		p.Offset = frame.Offset
	}
	fresh := frame.Data[p.End()-frame.Offset:]
	room := max(0, p.limit-len(p.Data))
	p.more = len(fresh) > room
	p.Data = append(p.Data, fresh[:min(room, len(fresh))]...)
}

// entry is what one line adds to a log. It is valid only until the next entry.
type entry struct {
	stdout, stderr *tes.Excerpt
	report         *Report
	waiting        *string
	other          []byte
}

func entries(r io.Reader) iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) {
		var parts assembly
		var at position
		// A longer line arrives in pieces, which do not parse.
		lines := bufio.NewReaderSize(r, maxLineBytes)
		for {
			text, err := lines.ReadSlice('\n')
			var e entry
			switch next, isHeading := parseHeading(text); {
			case isHeading:
				at = next
			case isJSONLine(text):
				e = parts.parse(text)
			case err == nil && at.stream == Stdout:
				e = entry{stdout: at.take(text), other: text}
			case err == nil && at.stream == Stderr:
				e = entry{stderr: at.take(text), other: text}
			case len(bytes.TrimSpace(text)) > 0:
				e.other = text
			}
			if !yield(e, nil) {
				return
			}
			switch {
			case errors.Is(err, io.EOF):
				return
			case err != nil && !errors.Is(err, bufio.ErrBufferFull):
				yield(entry{}, fmt.Errorf("read the log: %w", err))
				return
			}
		}
	}
}

// assembly holds the parts of a Report that have arrived so far.
type assembly struct {
	next, count int
	encoded     []byte
}

func (a *assembly) parse(text []byte) entry {
	var l line
	switch err := json.Unmarshal(text, &l); {
	case err != nil:
	case plausible(l.Stdout):
		return entry{stdout: l.Stdout}
	case plausible(l.Stderr):
		return entry{stderr: l.Stderr}
	case l.Report != nil:
		return entry{report: l.Report}
	case l.Waiting != nil:
		return entry{waiting: l.Waiting}
	case l.Part != nil:
		return entry{report: a.add(*l.Part)}
	}
	return entry{other: text}
}

// add returns the Report that p completes, if any.
func (a *assembly) add(p part) *Report {
	if p.Index == 0 {
		*a = assembly{count: p.Count}
	}
	if p.Index != a.next || p.Count != a.count || len(a.encoded)+len(p.Data) > maxReportBytes {
		*a = assembly{}
		return nil
	}
	a.next++
	a.encoded = append(a.encoded, p.Data...)
	var report Report
	if a.next != a.count || json.Unmarshal(a.encoded, &report) != nil {
		return nil
	}
	return &report
}
