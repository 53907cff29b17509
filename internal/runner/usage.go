package runner

import (
	"context"
	"io/fs"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

const (
	memoryInterval = 100 * time.Millisecond
	// A walk of the task's files is followed by a pause many times as long, so that it takes little from the command.
	diskInterval = time.Second
	diskRest     = 50
	// longestStat caps a walk's length for each file, so that one stall of a small workspace does not stop the sampling.
	longestStat = time.Millisecond
	// lastWalkTime bounds what the walk after a command adds to its task.
	lastWalkTime = 2 * time.Second
)

// measure watches what a command uses until the function that it returns is called.
func measure(group cgroup, files string) (stop func() protocol.Usage) {
	var usage protocol.Usage
	cpuBefore := group.cpu()
	ctx, cancel := context.WithCancel(context.Background())
	var samplers sync.WaitGroup
	sample := func(peak *int64, interval time.Duration, take func() (value int64, rest time.Duration)) {
		for pause := interval; ; {
			select {
			case <-ctx.Done():
				return
			case <-time.After(pause):
			}
			value, rest := take()
			*peak, pause = max(*peak, value), max(interval, rest)
		}
	}
	samplers.Go(func() {
		sample(&usage.PeakMemoryBytes, memoryInterval, func() (int64, time.Duration) { return group.memory(), 0 })
	})
	samplers.Go(func() {
		sample(&usage.PeakDiskBytes, diskInterval, func() (int64, time.Duration) {
			began := time.Now()
			bytes, entries := diskUsage(ctx, files)
			return bytes, diskRest * min(time.Since(began), time.Duration(entries)*longestStat)
		})
	})
	return func() protocol.Usage {
		cancel()
		samplers.Wait()
		// The kernel's account of the processes that have ended misses no short peak, and serves where no cgroup can be read.
		var children syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_CHILDREN, &children) // It fails only for a wrong argument.
		usage.PeakMemoryBytes = max(usage.PeakMemoryBytes, children.Maxrss<<10)
		usage.CPU = max(group.cpu()-cpuBefore, time.Duration(children.Utime.Nano()+children.Stime.Nano()))
		return usage
	}
}

// lastDiskUsage is diskUsage within a time limit.
func lastDiskUsage(dir string) int64 {
	ctx, cancel := context.WithTimeout(context.Background(), lastWalkTime)
	defer cancel()
	bytes, _ := diskUsage(ctx, dir)
	return bytes
}

// diskUsage adds up the files below a directory, as far as it has come when ctx ends. It follows no link, and counts linked files once.
func diskUsage(ctx context.Context, dir string) (bytes int64, entries int) {
	linked := map[uint64]bool{}
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if entries++; err != nil || !entry.Type().IsRegular() {
			return ctx.Err()
		}
		if info, err := entry.Info(); err == nil {
			if stat := info.Sys().(*syscall.Stat_t); !linked[stat.Ino] {
				// Not its blocks: those show late on ZFS, and depend on compression.
				bytes += info.Size()
				if stat.Nlink > 1 {
					linked[stat.Ino] = true
				}
			}
		}
		return ctx.Err()
	})
	return bytes, entries
}
