package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"
)

// lockName is an abstract socket. The kernel frees it when its holder dies,
// and unlike a lock file it leaves nothing on the disk.
const lockName = "@stowage-lab"

// exclusively runs change as root, while no other command changes the lab.
func exclusively(ctx context.Context, change func() error) error {
	if os.Geteuid() != 0 {
		return errors.New("the lab needs root, to make namespaces and run containers")
	}
	for {
		lock, err := net.ListenUnix("unix", &net.UnixAddr{Name: lockName})
		if err == nil {
			defer lock.Close()
			return change()
		}
		if !errors.Is(err, syscall.EADDRINUSE) {
			return fmt.Errorf("lock the lab: %w", err)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("wait for another lab command to finish: %w", context.Cause(ctx))
		case <-time.After(100 * time.Millisecond):
		}
	}
}
