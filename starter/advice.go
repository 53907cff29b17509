package starter

import (
	"fmt"
	"math"
	"slices"

	"github.com/stowage-dev/stowage/api/tes"
)

const (
	// headroom allows for a next input that is larger than any of this run's.
	headroom = 1.25
	// Sizes are suggested in multiples of these.
	ramStepGb, diskStepGb = 0.25, 1
	// coreSlack keeps a program with one busy thread and a few idle ones at one core.
	coreSlack = 0.1
)

// advise returns what a step should ask for, and the changes that are worth making.
func advise(step StepReport, records []Record) (suggested Size, advice []string) {
	// A task that stopped early may not have reached its peak.
	if slices.ContainsFunc(records, succeeded) {
		suggested = Size{RAMGb: roundUp(step.Peak.RAMGb*headroom, ramStepGb), DiskGb: roundUp(step.Peak.DiskGb*headroom, diskStepGb)}
		if step.Peak.CPUCores > 0 {
			suggested.CPUCores = max(1, math.Ceil(step.Peak.CPUCores-coreSlack))
		}
	}
	var killed int
	for _, record := range records {
		if record.Status.Usage.OutOfMemory {
			killed++
			// What it needed is not known, only that it is more than it had.
			had := max(record.Task.Resources.RAMGb, record.Task.Resources.MaxRAMGb(), float64(record.Status.Usage.PeakMemoryBytes)/(1<<30))
			suggested.RAMGb = max(suggested.RAMGb, roundUp(2*had, ramStepGb))
		}
	}
	switch {
	case killed > 0 && suggested.RAMGb > 0:
		advice = append(advice, fmt.Sprintf("raise ram_gb to %g: %d of %d ran out of memory", suggested.RAMGb, killed, step.Tasks))
	case killed > 0:
		advice = append(advice, fmt.Sprintf("set ram_gb: %d of %d ran out of memory", killed, step.Tasks))
	default:
		advice = change("ram_gb", step.Requested.RAMGb, step.Peak.RAMGb, suggested.RAMGb)
	}
	return suggested, slices.Concat(advice,
		change("cpu_cores", step.Requested.CPUCores, step.Peak.CPUCores, suggested.CPUCores),
		change("disk_gb", step.Requested.DiskGb, step.Peak.DiskGb, suggested.DiskGb))
}

// change returns one line of advice, or none if the request is near enough.
func change(field string, requested, peak, suggested float64) []string {
	var action string
	switch {
	case suggested == 0:
		return nil
	case requested == 0:
		action = "set " + field
	case suggested > requested && peak*headroom > requested:
		action = fmt.Sprintf("raise %s from %.4g", field, requested)
	case suggested <= requested/2:
		action = fmt.Sprintf("lower %s from %.4g", field, requested)
	default:
		return nil
	}
	return []string{fmt.Sprintf("%s to %g: the most used was %.2f", action, suggested, roundUp(peak, 0.01))}
}

func succeeded(record Record) bool {
	return record.Status.State == tes.Complete && failureReason(record) == ""
}

func roundUp(amount, step float64) float64 { return math.Ceil(amount/step) * step }
