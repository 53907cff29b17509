package sandbox

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// InNetwork calls open in the network namespace of the process pid. A socket
// stays in the namespace where it was made, so the caller can then use it
// anywhere. open must make the socket itself, not on another goroutine.
func InNetwork[T any](pid int, open func() (T, error)) (T, error) {
	var result T
	done := make(chan error)
	go func() {
		done <- onBorrowedThread(fmt.Sprintf("/proc/%d/ns/net", pid), func() (err error) {
			result, err = open()
			return err
		})
	}()
	err := <-done
	return result, err
}

// onBorrowedThread moves the current thread into a network namespace for the
// length of f. If it cannot be moved back it stays locked, and the runtime
// discards it with its goroutine.
func onBorrowedThread(namespace string, f func() error) error {
	runtime.LockOSThread()
	home, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return err
	}
	defer home.Close()
	lab, err := os.Open(namespace)
	if err != nil {
		return fmt.Errorf("enter the lab's network: %w", err)
	}
	defer lab.Close()

	if err := unix.Setns(int(lab.Fd()), unix.CLONE_NEWNET); err != nil {
		return fmt.Errorf("enter the lab's network: %w", err)
	}
	err = f()
	if unix.Setns(int(home.Fd()), unix.CLONE_NEWNET) == nil {
		runtime.UnlockOSThread()
	}
	return err
}

// Command prepares argv to run in the namespaces of the process pid, in the
// root folder. It goes through nsenter because a process with several threads,
// as any Go program is, cannot join a mount namespace.
func Command(ctx context.Context, pid int, argv ...string) *exec.Cmd {
	enter := []string{"--target", strconv.Itoa(pid), "--pid", "--mount", "--net", "--"}
	cmd := exec.CommandContext(ctx, "nsenter", append(enter, argv...)...)
	// nsenter forks and passes no signal on, so the whole group has to be killed.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return unix.Kill(-cmd.Process.Pid, unix.SIGKILL) }
	return cmd
}
