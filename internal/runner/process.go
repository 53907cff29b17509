package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"
)

// commandGrace is how long a command has to end after SIGTERM. It is short so
// that our report is written before kubelet kills the container.
const commandGrace = 5 * time.Second

// everyone is the pid that means any child to wait, and every other process to kill.
const everyone = -1

// process is a command that leads its own process group. The zero process is
// one that never started.
type process struct{ pid int }

// isInit reports whether we are PID 1, and so have the container to ourselves.
func isInit() bool { return os.Getpid() == 1 }

// wait returns the command's exit code. Cancelling ctx stops the command.
func (p process) wait(ctx context.Context) (int32, error) {
	exited := make(chan struct{})
	defer close(exited)
	defer context.AfterFunc(ctx, func() {
		p.signal(syscall.SIGTERM)
		select {
		case <-exited:
		case <-time.After(commandGrace):
			p.signal(syscall.SIGKILL)
		}
	})()

	children := p.pid
	if isInit() {
		children = everyone // Orphans become our children, and are reaped on the way.
	}
	for {
		var status syscall.WaitStatus
		switch pid, err := syscall.Wait4(children, &status, 0, nil); {
		case err != nil && !errors.Is(err, syscall.EINTR):
			return 0, fmt.Errorf("wait for the command: %w", err)
		case pid != p.pid:
		case status.Signaled():
			return exitSignalBase + int32(status.Signal()), nil
		default:
			return int32(status.ExitStatus()), nil
		}
	}
}

// killRest ends what the command left running, as the end of a container
// would, so that files hold still while they are copied out.
func (p process) killRest() {
	if !isInit() {
		p.signal(syscall.SIGKILL)
		return
	}
	_ = syscall.Kill(everyone, syscall.SIGKILL) // It fails when nothing is left.
}

func (p process) signal(signal syscall.Signal) {
	if p.pid > 0 {
		_ = syscall.Kill(-p.pid, signal) // It fails when the group is gone.
	}
}
