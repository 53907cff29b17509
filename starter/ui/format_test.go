package ui

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/starter"
)

func TestCharactersThatHideOrReorderTextAreSpelledOut(t *testing.T) {
	assert.Equal(t, "é 語\n\t"+`\x1b\u202e\u2066\u200b\u0085\r`+"\ufffd", string(inert([]byte("é 語\n\t\x1b\u202e\u2066\u200b\u0085\r\xff"))))
}

func TestAFilesURLIsShownWithoutItsSecrets(t *testing.T) {
	for address, want := range map[string]string{
		"s3://bucket/a@b":                  "s3://bucket/a@b",
		"/data/what?":                      "/data/what?",
		"s3://key:sec/ret@bucket/a":        "s3://…@bucket/a",
		"https://token@host/a?Signature=x": "https://…@host/a?…",
	} {
		assert.Equal(t, want, withoutSecrets(address))
	}
}

func TestAFormLeadsOnlyToAPageOfTheDashboard(t *testing.T) {
	for _, address := range []string{"", "//example.invalid/ui/", "https://example.invalid/ui/", `/ui/../\example.invalid`, "/ui/%2e%2e/tasks", "/ui/\n"} {
		assert.Equal(t, Root, ownPage(address), address)
	}
	assert.Equal(t, "/ui/runs/a%2Fb?x=1", ownPage("/ui/runs/a%2Fb?x=1"))
}

func TestATimelineShowsEachAttemptAndTheWaitsBetween(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(1000+second, 0) }
	record := starter.Record{Created: at(0), Status: api.Status{
		State: tes.ExecutorError, Executors: []api.ExecutorResult{{ExitCode: 2}},
		Phases: []api.Phase{
			{Kind: api.PhaseStaging, Start: at(10), End: at(20)},
			{Kind: api.PhaseRunning, Start: at(20), End: at(50), Interrupted: true},
			{Kind: api.PhaseRunning, Attempt: 1, Start: at(60), End: at(100)},
		},
	}}
	assert.Equal(t, []timelineRow{
		{Label: "Queued", Length: 20 * time.Second, Bars: []bar{{"0.00%", "10.00%", toneQuiet}, {"50.00%", "10.00%", toneQuiet}}},
		{Label: "Staging", Length: 10 * time.Second, Bars: []bar{{"10.00%", "10.00%", toneGood}}},
		{Label: "Executor 0", Note: "interrupted", Length: 30 * time.Second, Bars: []bar{{"20.00%", "30.00%", toneWaiting}}},
		{Label: "Executor 0, attempt 2", Note: "exit code 2", Length: 40 * time.Second, Bars: []bar{{"60.00%", "40.00%", toneBad}}},
	}, taskTimeline(record, at(100)).Rows)
}

func TestTheTimelineOfALargeRunKeepsItsFailures(t *testing.T) {
	start := time.Unix(1000, 0)
	records := make([]starter.Record, 2*maxRunRows)
	for i := range records {
		records[i] = starter.Record{Created: start, Status: api.Status{State: tes.Complete, EndTime: start.Add(time.Hour)}}
	}
	records = append(records, starter.Record{ID: "failed", Created: start.Add(time.Second), Status: api.Status{State: tes.SystemError}})
	rows := summarize(records).Timeline.Rows
	assert.Len(t, rows, maxRunRows)
	assert.Equal(t, "failed", rows[maxRunRows-1].Label)
}
