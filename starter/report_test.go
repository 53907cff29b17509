package starter

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
)

const gib = 1 << 30

var runStart = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// ran returns a task that was created so many seconds into the run, waited for one, and then ran.
func ran(name string, created, seconds int, state tes.State) Record {
	at := func(seconds int) time.Time { return runStart.Add(time.Duration(created+seconds) * time.Second) }
	return Record{ID: api.TaskID(name), Created: at(0), Task: tes.Task{Name: name, Tags: tags{"run": "r"}}, Status: api.Status{
		State: state, StartTime: at(0), EndTime: at(1 + seconds), Phases: []api.Phase{{Kind: api.PhaseRunning, Start: at(1), End: at(1 + seconds)}},
	}}
}

func TestAReportAddsUpEachStepInTheOrderInWhichTheyBegan(t *testing.T) {
	records := []Record{ran("merge", 50, 5, tes.Canceled), ran("split-1", 0, 10, tes.Complete), ran("split-2", 1, 40, tes.ExecutorError), ran("split-3", 2, 20, tes.Complete)}
	records[1].Status.Usage = api.Usage{PeakMemoryBytes: gib, CPU: 15 * time.Second, InputBytes: 3, OutputBytes: 1}
	records[2].Status.Usage = api.Usage{PeakMemoryBytes: 2 * gib, PeakDiskBytes: gib / 2, CPU: 20 * time.Second, InputBytes: 4}
	records[2].Status.CachedBytes, records[2].Owner, records[3].Task.Resources.RAMGb = new(int64(4)), "ada", 3

	report := NewRunReport(records)

	assert.Equal(t, "r", report.Run)
	assert.Equal(t, []string{api.NoOwner, "ada"}, report.Owners)
	assert.Equal(t, 56*time.Second, report.End.Sub(report.Start))
	require.Len(t, report.Steps, 2)
	split := report.Steps[0]
	assert.Equal(t, "split", split.Name)
	assert.Equal(t, Totals{Tasks: 3, Complete: 2, Failed: 1, QueuedSeconds: 3, RunningSeconds: 70, CPUSeconds: 35, InputBytes: 7, CachedBytes: 4, OutputBytes: 1}, split.Totals)
	assert.Equal(t, []float64{20, 40}, []float64{split.MedianSeconds, split.LongestSeconds})
	assert.Equal(t, []Size{{RAMGb: 3}, {CPUCores: 1.5, RAMGb: 2, DiskGb: 0.5}, {CPUCores: 2, RAMGb: 2.5, DiskGb: 1}}, []Size{split.Requested, split.Peak, split.Suggested})

	assert.Zero(t, NewRunReport(append(records, Record{Status: api.Status{State: tes.Queued}})).End)
}

func TestALostAttemptDoesNotLowerATasksCores(t *testing.T) {
	task := ran("a", 300, 100, tes.Complete)
	task.Status.Usage.CPU = 400 * time.Second
	task.Status.Phases = append([]api.Phase{{Kind: api.PhaseRunning, Start: runStart, End: task.Created, Interrupted: true}}, task.Status.Phases...)

	assert.InDelta(t, 4, NewRunReport([]Record{task}).Steps[0].Peak.CPUCores, 0.001)
}

func TestATaskFromAnEarlierReleaseIsTimedByItsExecutors(t *testing.T) {
	old := ran("a", 0, 10, tes.Complete)
	phase := old.Status.Phases[0]
	old.Status.Phases, old.Status.Executors = nil, []api.ExecutorResult{{StartTime: phase.Start, EndTime: phase.End}}

	step := NewRunReport([]Record{old}).Steps[0]

	assert.Equal(t, Totals{Tasks: 1, Complete: 1, QueuedSeconds: 1, RunningSeconds: 10}, step.Totals)
	assert.Empty(t, step.Advice)
}

func TestAdviceIsGivenOnlyWhereAChangeIsWorthIt(t *testing.T) {
	for name, c := range map[string]struct {
		state tes.State
		asked tes.Resources
		used  api.Usage
		want  []string
	}{
		"near enough":  {tes.Complete, tes.Resources{CPUCores: 2, RAMGb: 4, DiskGb: 1}, api.Usage{CPU: 200 * time.Second, PeakMemoryBytes: 2 * gib, PeakDiskBytes: 1}, nil},
		"small enough": {tes.Complete, tes.Resources{CPUCores: 0.5, RAMGb: 0.1}, api.Usage{CPU: time.Second, PeakMemoryBytes: gib / 100}, nil},
		"not measured": {tes.Complete, tes.Resources{CPUCores: 8, RAMGb: 64}, api.Usage{}, nil},
		"failed early": {tes.ExecutorError, tes.Resources{RAMGb: 64}, api.Usage{PeakMemoryBytes: gib}, nil},
		"not asked":    {tes.Complete, tes.Resources{}, api.Usage{PeakMemoryBytes: gib}, []string{"set ram_gb to 1.25: the most used was 1.00"}},
		"too little":   {tes.Complete, tes.Resources{DiskGb: 10}, api.Usage{PeakDiskBytes: 9 * gib}, []string{"raise disk_gb from 10 to 12: the most used was 9.00"}},
		"too much": {tes.Complete, tes.Resources{CPUCores: 8, RAMGb: 64}, api.Usage{CPU: 105 * time.Second, PeakMemoryBytes: 2 * gib}, []string{
			"lower ram_gb from 64 to 2.5: the most used was 2.00", "lower cpu_cores from 8 to 1: the most used was 1.05",
		}},
		"out of memory": {tes.ExecutorError, tes.Resources{RAMGb: 2}, api.Usage{PeakMemoryBytes: gib, OutOfMemory: true}, []string{"raise ram_gb to 4: 1 of 1 ran out of memory"}},
	} {
		record := ran("a", 0, 100, c.state)
		record.Task.Resources, record.Status.Usage = c.asked, c.used
		assert.Equal(t, c.want, NewRunReport([]Record{record}).Steps[0].Advice, name)
	}
}

func TestFailuresAreGroupedByStepAndCause(t *testing.T) {
	var records []Record
	for i, reason := range []string{
		"executor 0 exited with code 1",
		`staging failed: inputs[3]: s3://b/liver.bam: "/in/liver.bam" does not fit in 1.5 GiB`,
		"read /in/a: permission denied",
		`staging failed: inputs[0]: s3://b/lung.bam: "/in/lung.bam" does not fit in 20 GiB` + "\nmore",
	} {
		records = append(records, ran(fmt.Sprint("a-", i), i, 1, tes.SystemError))
		records[i].Status.Reason = reason
	}
	hidden := ran("b", 9, 1, tes.Complete)
	hidden.Status.Executors = []api.ExecutorResult{{ExitCode: 3}}

	var found []string
	for _, failure := range NewRunReport(append(records, hidden, ran("c", 9, 1, tes.Canceled))).Failures {
		found = append(found, fmt.Sprintf("%s %v %s", failure.Step, failure.Tasks, failure.Cause))
	}

	assert.Equal(t, []string{
		`a [a-1 a-3] staging failed: inputs…: …: "…" does not fit in …`,
		"a [a-0] executor 0 exited with code 1",
		"a [a-2] read /in/a: permission denied",
		"b [b] executor 0 exited with code 3, which ignore_error allows",
	}, found)
}

func TestAnyReportCountsEachTaskOnceAndItsSuggestionsSettleTheAdvice(t *testing.T) {
	states := []tes.State{tes.Complete, tes.Complete, tes.ExecutorError, tes.SystemError, tes.Canceled}
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		records := make([]Record, random.IntN(40))
		for i := range records {
			records[i] = ran(fmt.Sprintf("%c-%d", 'a'+random.IntN(4), i), random.IntN(9), random.IntN(99), states[random.IntN(len(states))])
			records[i].Task.Resources = tes.Resources{CPUCores: float64(random.IntN(9)), RAMGb: float64(random.IntN(9))}
			records[i].Status.Usage = api.Usage{PeakMemoryBytes: random.Int64N(9 * gib), PeakDiskBytes: random.Int64N(9 * gib), CPU: time.Duration(random.IntN(99)) * time.Second}
		}
		report := NewRunReport(records)
		random.Shuffle(len(records), func(i, j int) { records[i], records[j] = records[j], records[i] })
		require.Equal(t, report, NewRunReport(records), "seed %d", seed)

		var tasks, failed int
		suggested := map[string]Size{}
		for _, step := range report.Steps {
			tasks, suggested[step.Name] = tasks+step.Complete+step.Failed+step.Canceled, step.Suggested
			if step.Complete > 0 {
				require.Greater(t, step.Suggested.RAMGb, step.Peak.RAMGb, "seed %d", seed)
			}
		}
		for _, failure := range report.Failures {
			failed += len(failure.Tasks)
		}
		require.Equal(t, []int{len(records), report.Failed}, []int{tasks, failed}, "seed %d", seed)

		for i, record := range records {
			size := suggested[record.Task.Step()]
			records[i].Task.Resources = tes.Resources{CPUCores: size.CPUCores, RAMGb: size.RAMGb, DiskGb: size.DiskGb}
		}
		for _, step := range NewRunReport(records).Steps {
			require.Empty(t, step.Advice, "seed %d", seed)
		}
	}
}
