package workflows

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/payload"
)

// printed is the result of an executor that wrote some bytes before its tail.
func printed(before int64) payload.StepResult {
	return payload.StepResult{ExecutorResult: api.ExecutorResult{Stdout: tes.Excerpt{Offset: before, Data: []byte("end")}, Logged: &api.Offsets{Stdout: before + 3}}}
}

func TestAReleaseSavesLogsOnlyIfTheRecordAndTheArchiveMayLackSome(t *testing.T) {
	broken := printed(0)
	broken.Error = "the workspace is full"
	for name, c := range map[string]struct {
		results []payload.StepResult
		saves   bool
	}{
		"the tails are whole":       {results: []payload.StepResult{{}, printed(0), {}}},
		"the worker has saved them": {results: []payload.StepResult{{}, printed(9), {LogsSaved: true}}},
		"staging failed":            {results: []payload.StepResult{{Error: "no such input"}}},
		"the worker could not":      {results: []payload.StepResult{{}, printed(9), {}}, saves: true},
		"the executor was killed":   {results: []payload.StepResult{{}, {}, {}}, saves: true},
		"the executor's step broke": {results: []payload.StepResult{{}, broken}, saves: true},
	} {
		s := newScripted(t, 0, func(payload.StepKind) payload.Observation { return payload.Observation{Results: c.results} })

		_ = s.run()

		assert.Equal(t, c.saves, s.logsJobs > 0, name)
		assert.True(t, s.released.Outcome.LogsSaved, name)
	}
}

func TestAReleaseWaitsThreeDaysToSaveLogsUnlessTheyAreRefusedOrOnADeadNode(t *testing.T) {
	long := payload.Observation{Results: []payload.StepResult{{}, printed(9), {}}}
	for name, c := range map[string]struct {
		task, logsJob payload.Observation
		waits         time.Duration
	}{
		"the archive is down": {long, payload.Observation{Results: []payload.StepResult{{Error: "503", Untidy: true}}}, 72 * time.Hour},
		"the cluster is full": {long, noNodeFits, 72 * time.Hour},
		"the archive refuses": {long, payload.Observation{Results: []payload.StepResult{{Error: "403"}}}, 0},
		"the node is dead":    {payload.Observation{Lost: "the node failed", NodeFailed: true}, noNodeFits, 10 * time.Minute},
	} {
		s := newScripted(t, 0, func(payload.StepKind) payload.Observation { return c.task })
		s.logsJob = c.logsJob
		began := s.Now()

		_ = s.run()

		assert.InDelta(t, c.waits, s.Now().Sub(began), float64(c.waits/50+time.Minute), name)
	}
}
