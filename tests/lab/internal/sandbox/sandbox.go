// Package sandbox keeps the lab apart from the machine that it runs on.
//
// The lab has its own PID, mount and network namespaces, and nothing outside
// holds them open. When its init process dies, however it dies, the kernel
// kills every process in the lab and drops its mounts, interfaces and firewall
// rules. Host-wide settings are masked, so there are none to restore. That
// leaves one folder and one tree of cgroups, both at fixed paths, for Remove.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
)

// ErrDown reports that no lab is running.
var ErrDown = errors.New("the lab is not running; start it with `make lab-up`")

// Start runs cmd as the first process of a new sandbox that outlives the
// caller. The command must call Init.
func Start(cmd *exec.Cmd) error {
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Setsid:     true,
		Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWNET,
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("create the lab's namespaces: %w", err)
	}
	// Reaps a sandbox that dies while the caller still runs.
	go cmd.Wait() //nolint:errcheck // Why it died is in its log.
	return nil
}

// PID returns the process ID of the sandbox's init, or ErrDown. It asks the
// kernel who holds init's lock, so unlike a PID file it is never stale.
func PID() (int, error) {
	file, err := os.Open(layout.InitLock)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, ErrDown
	}
	if err != nil {
		return 0, err
	}
	defer file.Close()

	lock := unix.Flock_t{Type: unix.F_WRLCK}
	if err := unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock); err != nil {
		return 0, fmt.Errorf("query %s: %w", layout.InitLock, err)
	}
	if lock.Type == unix.F_UNLCK {
		return 0, ErrDown
	}
	if lock.Pid <= 0 {
		return 0, errors.New("the lab was started in another PID namespace; use it from there")
	}
	return int(lock.Pid), nil
}

// Stop ends every process in the sandbox, if there is one, and removes its
// cgroups. Nothing in the lab is worth a graceful shutdown.
func Stop(ctx context.Context) error {
	return retry(ctx, func() error {
		pid, err := PID()
		if errors.Is(err, ErrDown) {
			return removeCgroups()
		}
		if err != nil {
			return err
		}
		if err := unix.Kill(pid, unix.SIGKILL); err != nil {
			return fmt.Errorf("kill the lab's init: %w", err)
		}
		return fmt.Errorf("process %d has not exited", pid)
	})
}

// Remove stops the sandbox and deletes its state.
func Remove(ctx context.Context) error {
	if err := Stop(ctx); err != nil {
		return err
	}
	return retry(ctx, func() error { return os.RemoveAll(layout.Root) })
}

// retry repeats a step of the teardown until it succeeds: the kernel frees
// init's lock first, and takes a moment more to end the other processes.
func retry(ctx context.Context, step func() error) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		err := step()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(50 * time.Millisecond):
		}
	}
}
