package starter

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
)

// RunReport sums up the tasks of a run. Its text is the users' own, so escape it for where it is shown.
type RunReport struct {
	Run string `json:"run"`
	// Owners lists who submitted the tasks through the TES server. Beside those, api.NoOwner stands for any other tasks.
	Owners []string  `json:"owners,omitempty"`
	Start  time.Time `json:"start,omitzero"`
	// End is zero while any task is unfinished.
	End time.Time `json:"end,omitzero"`
	Totals
	// Steps are in the order of their first tasks.
	Steps []StepReport `json:"steps"`
	// Failures has the most frequent first.
	Failures []Failure `json:"failures"`
	// Warning is set if tasks may be missing.
	Warning string `json:"warning,omitempty"`
}

// Totals adds up some tasks.
type Totals struct {
	Tasks      int `json:"tasks"`
	Complete   int `json:"complete"`
	Failed     int `json:"failed"`
	Canceled   int `json:"canceled"`
	Unfinished int `json:"unfinished"`

	QueuedSeconds  float64 `json:"queuedSeconds"`
	StagingSeconds float64 `json:"stagingSeconds"`
	RunningSeconds float64 `json:"runningSeconds"`
	UploadSeconds  float64 `json:"uploadSeconds"`
	CPUSeconds     float64 `json:"cpuSeconds"`

	InputBytes  int64 `json:"inputBytes"`
	CachedBytes int64 `json:"cachedBytes"`
	OutputBytes int64 `json:"outputBytes"`
}

// StepReport sums up the tasks that have one [tes.Task.Step].
type StepReport struct {
	Name string `json:"name"`
	Totals
	// MedianSeconds and LongestSeconds are for how long the executors of a finished task ran.
	MedianSeconds  float64 `json:"medianSeconds"`
	LongestSeconds float64 `json:"longestSeconds"`
	// Requested and Peak are the most that any one task asked for and used. A task's cores are its average.
	Requested Size `json:"requested"`
	Peak      Size `json:"peak"`
	// Suggested is what to ask for next time, and Advice says so in words where that differs much from Requested.
	Suggested Size     `json:"suggested"`
	Advice    []string `json:"advice,omitempty"`
}

// Size is in the units of [tes.Resources]. A zero stands for what is not known.
type Size struct {
	CPUCores float64 `json:"cpuCores,omitempty"`
	RAMGb    float64 `json:"ramGb,omitempty"`
	DiskGb   float64 `json:"diskGb,omitempty"`
}

// Failure is the tasks of one step that failed for one cause.
type Failure struct {
	Step string `json:"step"`
	// State is COMPLETE if ignore_error hid the failure of the last executor, as it does for all of Sprocket's tasks.
	State tes.State `json:"state"`
	// Cause is the tasks' reason, without its particulars if those differ, and Example is the whole reason of the first.
	Cause   string       `json:"cause"`
	Example string       `json:"example"`
	Tasks   []api.TaskID `json:"tasks"`
}

// NewRunReport sums up the records of one run. What has not ended counts until now.
func NewRunReport(records []Record) RunReport {
	records = slices.SortedFunc(slices.Values(records), oldestFirst)
	report, now := RunReport{Steps: []StepReport{}, Failures: groupFailures(records)}, time.Now()
	var order []string
	steps, owners := map[string][]Record{}, map[string]bool{}
	for i, record := range records {
		if i == 0 {
			report.Run, report.Start = record.Task.Run(), record.Created
		}
		if record.Status.EndTime.After(report.End) {
			report.End = record.Status.EndTime
		}
		report.add(record, now)
		owners[cmp.Or(record.Owner, api.NoOwner)] = true
		step := record.Task.Step()
		if steps[step] == nil {
			order = append(order, step)
		}
		steps[step] = append(steps[step], record)
	}
	if report.Unfinished > 0 {
		report.End = time.Time{}
	}
	if len(owners) == 1 {
		delete(owners, api.NoOwner)
	}
	report.Owners = slices.Sorted(maps.Keys(owners))
	for _, step := range order {
		report.Steps = append(report.Steps, newStepReport(step, steps[step], now))
	}
	return report
}

func oldestFirst(a, b Record) int {
	return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID))
}

func (t *Totals) add(record Record, now time.Time) {
	status := record.Status
	t.Tasks++
	switch {
	case status.State == tes.Complete:
		t.Complete++
	case status.State == tes.Canceled:
		t.Canceled++
	case status.State.Final():
		t.Failed++
	default:
		t.Unfinished++
	}
	times := timesOf(record, now)
	t.QueuedSeconds += times.Queued.Seconds()
	t.StagingSeconds += times.Staging.Seconds()
	t.RunningSeconds += times.Running.Seconds()
	t.UploadSeconds += times.Upload.Seconds()
	t.CPUSeconds += status.Usage.CPU.Seconds()
	t.InputBytes += status.Usage.InputBytes
	t.OutputBytes += status.Usage.OutputBytes
	if status.CachedBytes != nil {
		t.CachedBytes += *status.CachedBytes
	}
}

func newStepReport(name string, records []Record, now time.Time) StepReport {
	step := StepReport{Name: name}
	var lengths []float64
	for _, record := range records {
		step.add(record, now)
		step.Requested, step.Peak = step.Requested.max(requested(record)), step.Peak.max(used(record, now))
		if running := timesOf(record, now).Running; running > 0 && record.Status.State.Final() {
			lengths = append(lengths, running.Seconds())
		}
	}
	if slices.Sort(lengths); len(lengths) > 0 {
		step.MedianSeconds, step.LongestSeconds = (lengths[(len(lengths)-1)/2]+lengths[len(lengths)/2])/2, lengths[len(lengths)-1]
	}
	step.Suggested, step.Advice = advise(step, records)
	return step
}

func (s Size) max(other Size) Size {
	return Size{CPUCores: max(s.CPUCores, other.CPUCores), RAMGb: max(s.RAMGb, other.RAMGb), DiskGb: max(s.DiskGb, other.DiskGb)}
}

func requested(record Record) Size {
	resources := record.Task.Resources
	return Size{CPUCores: resources.CPUCores, RAMGb: resources.RAMGb, DiskGb: resources.DiskGb}
}

func used(record Record, now time.Time) Size {
	usage := record.Status.Usage
	size := Size{RAMGb: float64(usage.PeakMemoryBytes) / (1 << 30), DiskGb: float64(usage.PeakDiskBytes) / (1 << 30)}
	// No processor time is recorded for a phase that was interrupted.
	record.Status.Phases = slices.DeleteFunc(slices.Clone(record.Status.Phases), func(phase api.Phase) bool { return phase.Interrupted })
	if running := timesOf(record, now).Running; running > 0 {
		// The length of a very short run is too coarse to divide by.
		size.CPUCores = usage.CPU.Seconds() / max(running.Seconds(), 1)
	}
	return size
}

// timesOf goes by the executors if a task has no phases, which earlier releases did not record.
func timesOf(record Record, now time.Time) api.Times {
	status := record.Status
	if len(status.Phases) > 0 {
		return status.Times(now)
	}
	for _, executor := range status.Executors {
		if !executor.StartTime.IsZero() {
			status.Phases = append(status.Phases, api.Phase{Kind: api.PhaseRunning, Start: executor.StartTime, End: executor.EndTime})
		}
	}
	return status.Times(now)
}
