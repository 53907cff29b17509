package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"

	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
)

// Init prepares the sandbox, runs child in it, and returns when child exits.
//
// It has a process to itself because it must reap orphans, such as containerd's
// shims. Waiting for any child in the supervisor would take exit statuses away
// from os/exec.
func Init(ctx context.Context, child *exec.Cmd) error {
	if os.Getpid() != 1 {
		return errors.New("refusing to change mounts and routes outside a new sandbox; use `lab up`")
	}
	if err := lockForLife(); err != nil {
		return err
	}
	if err := isolateMounts(); err != nil {
		return err
	}
	if err := createNetwork(ctx); err != nil {
		return err
	}
	if err := createCgroups(); err != nil {
		return err
	}
	if err := child.Start(); err != nil {
		return err
	}
	// With these copies closed, a client sees the child's death as a refusal.
	for _, file := range child.ExtraFiles {
		file.Close()
	}
	return reapUntil(child.Process.Pid)
}

// lockForLife takes the lock that PID looks for. The descriptor is a raw one
// because collecting an os.File would close it, and so release the lock.
func lockForLife() error {
	fd, err := unix.Open(layout.InitLock, unix.O_CREAT|unix.O_WRONLY|unix.O_CLOEXEC, 0o644)
	if err == nil {
		err = unix.FcntlFlock(uintptr(fd), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
	}
	if err != nil {
		return fmt.Errorf("lock %s: %w", layout.InitLock, err)
	}
	return nil
}

func reapUntil(child int) error {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return fmt.Errorf("reap: %w", err)
		case pid == child && status.Signaled():
			return fmt.Errorf("the supervisor ended with a signal: %s", status.Signal())
		case pid == child:
			return fmt.Errorf("the supervisor exited with status %d", status.ExitStatus())
		}
	}
}
