package guest

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
)

// podLogs is emptied by a reboot, so nothing in it is copied twice.
const podLogs = "/run/pod-logs"

// copyPodLogs gives each of Stowage's parts one log among the lab's, which
// outlasts the part's Pods.
func copyPodLogs(ctx context.Context, machine layout.Machine) {
	copied := map[string]int64{}
	for {
		for _, part := range machine.Pods() {
			// Only a malformed pattern fails.
			sources, _ := filepath.Glob(podLogs + "/" + layout.Namespace + "_" + part + "-*/stowage/*.log")
			for _, source := range sources {
				copied[source] += appendFrom(source, copied[source], machine.PodLog(part))
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(2 * time.Second):
		}
	}
}

// appendFrom returns how much it copied. The next round makes up for a failure.
func appendFrom(source string, offset int64, target string) int64 {
	from, err := os.Open(source)
	if err != nil {
		return 0
	}
	defer from.Close()
	info, err := from.Stat()
	if err != nil || info.Size() <= offset {
		return 0
	}
	to, err := os.OpenFile(target, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return 0
	}
	defer to.Close()
	written, _ := io.Copy(to, io.NewSectionReader(from, offset, info.Size()-offset))
	return written
}
