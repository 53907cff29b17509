package ui

import (
	"time"

	"github.com/stowage-dev/stowage/starter"
)

const (
	gibibyte = 1 << 30
	// tightPercent is how much of its memory or disk a task can use before it is close to failing.
	tightPercent = 90
)

// meter sets what a task used against what it asked for. Either may be unknown, and is then empty.
type meter struct {
	Label, Used, Requested string
	// Percent is at most 100.
	Percent float64
	Tone    tone
}

func meters(record starter.Record, now time.Time) []meter {
	usage, asked := record.Status.Usage, record.Task.Resources
	var cores float64
	if running := record.Status.Times(now).Running; running > 0 {
		cores = usage.CPU.Seconds() / max(running.Seconds(), 1) // A shorter time is too coarse to divide by.
	}
	memory := newMeter("Peak memory", float64(usage.PeakMemoryBytes), asked.RAMGb*gibibyte, floatBytes)
	if usage.OutOfMemory {
		memory.Label, memory.Tone = "Peak memory, ran out", toneBad
	}
	cpu := newMeter("Average CPU cores", cores, asked.CPUCores, decimal)
	cpu.Tone = toneBusy // To use all of it is no danger.
	return []meter{memory, cpu, newMeter("Peak disk", float64(usage.PeakDiskBytes), asked.DiskGb*gibibyte, floatBytes)}
}

func floatBytes(n float64) string { return byteSize(int64(n)) }

func newMeter(label string, used, requested float64, format func(float64) string) meter {
	m := meter{Label: label, Tone: toneBusy}
	if used > 0 {
		m.Used = format(used)
	}
	if requested > 0 {
		m.Requested, m.Percent = format(requested), min(100, 100*used/requested)
	}
	if m.Percent >= tightPercent {
		m.Tone = toneWaiting
	}
	return m
}
