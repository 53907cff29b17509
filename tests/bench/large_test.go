package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/starter"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// BenchmarkLargeTask sends gather steps through the TES server. Each input is a small file of the node.
func BenchmarkLargeTask(b *testing.B) {
	s := harness.Shared(b)
	dir, remote := s.Dir(b), starter.NewRemote(s.Lab.StowageURL, "")
	harness.WriteFiles(b, dir, map[string]string{"shard": "calls"})
	b.ReportMetric(0, "ns/op")
	for _, inputs := range []int{5000, 50_000} {
		task := s.Gather(inputs, func(int) string { return dir + "/shard" })
		peak := watchPeak(b, "conduct")
		start := time.Now()
		id, err := remote.Submit(b.Context(), task)
		require.NoError(b, err)
		submitted := time.Since(start)
		s.Await(b, id, func(status api.Status) bool { return status.State.Final() })
		took, workerKiB := time.Since(start), peak()
		require.Equal(b, fmt.Sprintln(inputs), harness.Streams(s.Finish(b, id, tes.Complete).Status)[0].Stdout)
		b.Logf("%d inputs: submitted in %.2f s, complete in %.1f s; the worker's peak is %d MiB, and the history has %d KiB",
			inputs, submitted.Seconds(), took.Seconds(), workerKiB>>10, s.HistoryBytes(b, id)>>10)
	}
}

// watchPeak follows the memory of the step programs that run a verb. stop returns the most that one has had, in KiB.
func watchPeak(b *testing.B, verb string) (stop func() int) {
	b.Helper()
	stopped, peak := make(chan struct{}), make(chan int)
	go func() {
		most := 0
		for {
			all, _ := procfs.AllProcs() // With none, the figure is zero.
			for _, process := range all {
				if args, _ := process.CmdLine(); len(args) > 1 && args[1] == verb {
					most = max(most, highWaterKiB(process.PID))
				}
			}
			select {
			case <-stopped:
				peak <- most
				return
			case <-time.After(200 * time.Millisecond):
			}
		}
	}()
	return func() int {
		close(stopped)
		return <-peak
	}
}
