package ui

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/starter"
)

const (
	maxRunRows     = 200
	maxFailures    = 50
	maxFailedTasks = 8
	// liveAfterEnd covers the pauses in which an engine has no task under way.
	liveAfterEnd = 10 * time.Minute
)

// barTones differ from those of the states, since a gray bar stands for time in the queue.
var barTones = map[tes.State]tone{tes.Queued: toneQuiet, tes.Canceled: toneWaiting}

// runSummary is all that the page of a run shows. Requests share it, so it must not change.
type runSummary struct {
	starter.RunReport
	Timeline timeline
	Steps    excerpt[starter.StepReport]
	Failures excerpt[failureGroup]
}

type failureGroup struct {
	starter.Failure
	Tasks excerpt[api.TaskID]
}

type runPage struct {
	Name, Owner string
	// Summary is nil while the run is first being read.
	Summary *runSummary
	Read    time.Time
}

func (d *dashboard) run(ctx context.Context, v visit) error {
	name := cmp.Or(v.PathValue("name"), v.URL.Query().Get("name"))
	if name == "" {
		return v.redirect(Root)
	}
	if d.skipRefresh(v) {
		return nil
	}
	owner := v.URL.Query().Get("owner")
	last := d.runs.get(ctx, v.viewer, name, owner)
	switch {
	case last.err != nil:
		return last.err
	case last.summary == nil, last.summary.Tasks > 0:
	case last.summary.Warning != "":
		return problemf(http.StatusServiceUnavailable, "the run %.200q has no tasks in Temporal, and the archive cannot be read", name)
	default:
		return problemf(http.StatusNotFound, "the run %.200q has no tasks; a task joins a run by the tag run, or by the tag that its engine sends", name)
	}
	live := last.summary == nil || last.summary.Unfinished > 0 || time.Since(last.summary.End) < liveAfterEnd || time.Since(last.at) > runWait
	return v.render(http.StatusOK, "run", page{Title: "Run " + name, Section: "tasks", Live: live, Content: runPage{name, owner, last.summary, last.at}})
}

func summarize(records []starter.Record) *runSummary {
	report := starter.NewRunReport(records)
	groups := make([]failureGroup, len(report.Failures))
	for i, failure := range report.Failures {
		groups[i] = failureGroup{failure, firstOf(failure.Tasks, maxFailedTasks)}
	}
	return &runSummary{
		RunReport: report, Timeline: runTimeline(records, report.Start, cmp.Or(report.End, time.Now())),
		Steps: firstOf(report.Steps, maxRunRows), Failures: firstOf(groups, maxFailures),
	}
}

// runTimeline has a row for each task, or for a large run those that failed, those under way and then the longest.
func runTimeline(records []starter.Record, start, end time.Time) timeline {
	endOf := func(r starter.Record) time.Time {
		if r.Status.State.Final() {
			return cmp.Or(r.Status.EndTime, r.Created)
		}
		return end
	}
	rank := func(r starter.Record) int { return slices.Index([]tone{toneBusy, toneBad}, stateTone(r.Status.State)) }
	slices.SortFunc(records, func(a, b starter.Record) int {
		return cmp.Or(rank(b)-rank(a), cmp.Compare(endOf(b).Sub(b.Created), endOf(a).Sub(a.Created)))
	})
	records = records[:min(len(records), maxRunRows)]
	slices.SortFunc(records, func(a, b starter.Record) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) })

	t := timeline{Start: start, End: end}
	for _, record := range records {
		status := record.Status
		row := timelineRow{Label: cmp.Or(record.Task.Name, string(record.ID)), URL: taskURL(record.ID)}
		if status.State != tes.Complete {
			row.Note = stateLabel(status.State)
		}
		began := record.Created
		if len(status.Phases) > 0 {
			began = status.Phases[0].Start
			t.draw(&row, record.Created, began, toneQuiet)
		}
		t.draw(&row, began, endOf(record), cmp.Or(barTones[status.State], stateTone(status.State)))
		t.Rows = append(t.Rows, row)
	}
	return t
}
