package harness

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/tes"
)

// CheckUsage runs a task of known needs in a profile, with one output at a URL, and checks what is recorded of them.
func (s *Stowage) CheckUsage(t *testing.T, profile, output string) {
	t.Helper()
	const mebibyte = 1 << 20
	// Only the cgroup sees that two processes hold their memory at once. Files that are written and removed count as disk, and not as memory.
	task := s.Script(`head -c 30000000 /dev/zero >/out/scratch
		hold() { dd if=/dev/zero bs=40M count=1 | { head -c 1 >/out/$1; until [ -e /out/done ]; do sleep 0.2; done; }; }
		hold a & hold b &
		until [ -s /out/a -a -s /out/b ]; do sleep 0.2; done
		sleep 3; touch /out/done; wait; rm /out/scratch; head -c 1000 /dev/zero >/out/r`)
	task.Resources = tes.Resources{RAMGb: 0.25, CPUCores: 0.5}
	task.Inputs = []tes.Input{{Path: "/in/a", Content: new("12345")}}
	task.Outputs = []tes.Output{{Path: "/out/r", URL: output}}

	record := s.Run(t, InProfile(task, profile), tes.Complete)

	metadata := record.TES().Logs[0].Metadata
	number := func(key string) float64 {
		value, err := strconv.ParseFloat(metadata[key], 64)
		require.NoError(t, err, key)
		return value
	}
	assert.InDelta(t, 90*mebibyte, number("peak_memory_bytes"), 12*mebibyte)
	assert.InDelta(t, 30_000_005, number("peak_disk_bytes"), 1000)
	assert.Equal(t, []string{"5", "0", "1000"}, []string{metadata["input_bytes"], metadata["cached_bytes"], metadata["output_bytes"]})
	var sum float64
	for _, key := range []string{"queued_seconds", "staging_seconds", "running_seconds", "upload_seconds"} {
		assert.Positive(t, number(key), key)
		sum += number(key)
	}
	assert.InDelta(t, record.Status.EndTime.Sub(record.Status.StartTime).Seconds(), sum, 0.01, "the phases add up to the task")
	assert.Positive(t, number("cpu_seconds"))
	assert.Regexp(t, `ram_gb +0.25 GiB +\d+ MiB at most`, s.CLI(t, "", "task", "get", string(record.ID)).Stdout)
}
