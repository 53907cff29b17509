package cli

import (
	"fmt"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"k8s.io/utils/ptr"

	"github.com/stowage-dev/stowage/starter"
)

// drawTaskUsage shows what a task used beside what it asked for, and where its time went.
func drawTaskUsage(t *Table, record starter.Record) {
	status, asked := record.Status, record.Task.Resources
	if len(status.Phases) == 0 {
		return
	}
	usage, times := status.Usage, status.Times(time.Now())
	size := func(bytes int64) string { return humanize.IBytes(uint64(max(0, bytes))) }
	amount := func(value float64, unit string) string {
		if value == 0 {
			return "the default"
		}
		return strconv.FormatFloat(value, 'f', -1, 64) + unit
	}
	if usage.PeakMemoryBytes > 0 {
		t.Row()
		t.Row("RESOURCE", "ASKED FOR", "USED")
		t.Row("ram_gb", amount(asked.RAMGb, " GiB"), size(usage.PeakMemoryBytes)+" at most")
	}
	if usage.CPU > 0 {
		t.Row("cpu_cores", amount(asked.CPUCores, ""), fmt.Sprintf("%.2f on average, %s in all", usage.CPU.Seconds()/max(times.Running, time.Millisecond).Seconds(), rounded(usage.CPU)))
		t.Row("disk_gb", amount(asked.DiskGb, " GiB"), size(usage.PeakDiskBytes)+" at most")
	}
	t.Row()
	t.Row("PHASE", "TOOK", "MOVED")
	t.Row("queued", rounded(times.Queued), "-")
	t.Row("staging", rounded(times.Staging), fmt.Sprintf("%s, %s of it from the cache", size(usage.InputBytes), size(ptr.Deref(status.CachedBytes, 0))))
	t.Row("running", rounded(times.Running), "-")
	t.Row("upload", rounded(times.Upload), size(usage.OutputBytes))
}

func rounded(length time.Duration) string { return length.Round(10 * time.Millisecond).String() }
