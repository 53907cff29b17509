// Package process keeps a program running, with its output in a log file.
package process

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"time"
)

const (
	restartDelay  = 500 * time.Millisecond
	probeInterval = 100 * time.Millisecond
)

// Spec says how to run a program, and how to tell that it is ready.
type Spec struct {
	Name string
	Argv []string
	// Env is added to the supervisor's own environment.
	Env   []string
	Ready Probe
}

// Process is a program that is restarted whenever it exits, until Kill.
type Process struct {
	spec    Spec
	logPath string
	kill    context.CancelFunc
	// crashed ends, with the reason as its cause, when the program first exits.
	crashed context.Context
	done    chan struct{}
}

// Start runs spec in the background, and appends its output to logPath.
func Start(spec Spec, logPath string) (*Process, error) {
	log, err := os.OpenFile(logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	alive, kill := context.WithCancel(context.Background())
	crashed, crash := context.WithCancelCause(context.Background())
	p := &Process{spec: spec, logPath: logPath, kill: kill, crashed: crashed, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		defer log.Close()
		for alive.Err() == nil {
			reason := p.runOnce(alive, log)
			fmt.Fprintf(log, "lab: %s %v\n", spec.Name, reason)
			crash(reason)
			select {
			case <-alive.Done():
			case <-time.After(restartDelay):
			}
		}
	}()
	return p, nil
}

// runOnce returns why the program ended. For a daemon, success is a fault too.
func (p *Process) runOnce(ctx context.Context, log *os.File) error {
	cmd := exec.CommandContext(ctx, p.spec.Argv[0], p.spec.Argv[1:]...)
	cmd.Env = append(os.Environ(), p.spec.Env...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("could not start: %w", err)
	}
	if err := cmd.Wait(); err != nil {
		return fmt.Errorf("ended: %w", err)
	}
	return fmt.Errorf("ended: %s", cmd.ProcessState)
}

// WaitReady waits for the program's probe to pass. It gives up as soon as the
// program exits, and its error shows the end of the log.
func (p *Process) WaitReady(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.crashed, cancel)()

	err := p.spec.Ready.Wait(ctx)
	if err == nil {
		return nil
	}
	if reason := context.Cause(p.crashed); reason != nil {
		return fmt.Errorf("%s %w\n%s", p.spec.Name, reason, Tail(p.logPath))
	}
	return fmt.Errorf("%s is not ready: %w\n%s", p.spec.Name, err, Tail(p.logPath))
}

// Kill ends the program with SIGKILL, and returns once it has gone.
func (p *Process) Kill() {
	p.kill()
	<-p.done
}
