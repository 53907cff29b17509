package ui

import (
	"cmp"
	"fmt"
	"time"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/starter"
)

// minBarPercent keeps the briefest phase visible.
const minBarPercent = 0.5

// timeline is rows of bars on one scale.
type timeline struct {
	Start, End time.Time
	Rows       []timelineRow
}

type timelineRow struct {
	Label, Note string
	// URL is where the label leads, if anywhere.
	URL    string
	Length time.Duration
	Bars   []bar
}

// bar is placed by the attributes of an SVG element, since the content security policy allows no inline style.
type bar struct {
	X, Width string
	Tone     tone
}

// Length is the time from one edge to the other.
func (t timeline) Length() time.Duration { return t.End.Sub(t.Start) }

// Half is the time to the middle.
func (t timeline) Half() time.Duration { return t.Length() / 2 }

// draw adds a bar to a row. The times come from several clocks, so it keeps the bar within the edges.
func (t timeline) draw(row *timelineRow, start, end time.Time, color tone) {
	percent := func(at time.Time) float64 {
		return min(100, max(0, 100*float64(at.Sub(t.Start))/float64(max(1, t.Length()))))
	}
	width := max(minBarPercent, percent(end)-percent(start))
	row.Bars = append(row.Bars, bar{X: fmt.Sprintf("%.2f%%", min(percent(start), 100-width)), Width: fmt.Sprintf("%.2f%%", width), Tone: color})
	row.Length += max(0, end.Sub(start))
}

func taskTimeline(record starter.Record, now time.Time) timeline {
	status := record.Status
	t := timeline{Start: cmp.Or(status.StartTime, record.Created), End: now}
	if len(status.Phases) == 0 && status.State != tes.Queued && status.State != tes.Initializing {
		// Without phases, only the executors' times are known.
		for i, result := range status.Executors {
			if !result.StartTime.IsZero() {
				t.Rows = append(t.Rows, t.phaseRow(status, api.Phase{Kind: api.PhaseRunning, Executor: i, Start: result.StartTime, End: result.EndTime}))
			}
		}
		return t
	}
	queued, idleSince := timelineRow{Label: "Queued"}, t.Start
	wait := func(until time.Time) {
		if until.After(idleSince) {
			t.draw(&queued, idleSince, until, toneQuiet)
		}
	}
	var phases []timelineRow
	for _, phase := range status.Phases {
		wait(phase.Start)
		phases, idleSince = append(phases, t.phaseRow(status, phase)), cmp.Or(phase.End, now)
	}
	wait(now)
	t.Rows = append([]timelineRow{queued}, phases...)
	return t
}

func (t timeline) phaseRow(status api.Status, phase api.Phase) timelineRow {
	row, color, note := timelineRow{Label: sentence(string(phase.Kind))}, toneGood, ""
	if phase.Kind == api.PhaseRunning {
		row.Label = fmt.Sprint("Executor ", phase.Executor)
	}
	if phase.Attempt > 0 {
		row.Label += fmt.Sprint(", attempt ", phase.Attempt+1)
	}
	last := len(status.Phases) > 0 && phase == status.Phases[len(status.Phases)-1]
	switch {
	case phase.Interrupted:
		color, note = toneWaiting, "interrupted"
	case phase.End.IsZero():
		color = toneBusy
	case phase.Kind == api.PhaseRunning && phase.Executor < len(status.Executors) && status.Executors[phase.Executor].ExitCode != 0:
		color, note = toneBad, fmt.Sprint("exit code ", status.Executors[phase.Executor].ExitCode)
	case last && phase.Kind != api.PhaseRunning && status.State == tes.SystemError:
		color = toneBad
	}
	row.Note = note
	t.draw(&row, phase.Start, cmp.Or(phase.End, t.End), color)
	return row
}
