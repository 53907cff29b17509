// Package step is what stowage-step does inside a task's Pods: stage inputs,
// probe an image, run an executor, upload outputs, recover from a lost Pod and
// wipe the task's directory. Each verb returns a wire.Report, and can run again after being
// killed at any point. Whatever an executor could have written is untrusted,
// and is reached only through package tree.
package step

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/stowage-dev/stowage/internal/wire"
)

// stopTimeout bounds the wait for a verb that was told to stop. It may be
// stuck in a call that nothing interrupts, such as a read from a dead mount.
const stopTimeout = commandGrace + 3*time.Second

const self = "/proc/self/exe"

var errUsage = errors.New("usage: " + wire.Program + " stage DIR | probe | exec | salvage | upload DIR | recover DIR | tidy DIR | wipe DIR | conduct DIR | ready")

// Dir is the path of a task's directory, or of an attempt's.
type Dir string

func (d Dir) control() string { return filepath.Join(string(d), wire.DirControl) }
func (d Dir) files() string   { return filepath.Join(string(d), wire.DirFiles) }
func (d Dir) results() string { return filepath.Join(string(d), wire.DirResults) }
func (d Dir) shared() string  { return filepath.Join(string(d), wire.DirShared) }

// Worker is what the verbs of the worker see.
type Worker struct {
	// Root is the task's directory.
	Root    Dir
	Attempt wire.Attempt
	Log     *wire.LogWriter
}

func (w Worker) dir() Dir { return Dir(filepath.Join(string(w.Root), w.Attempt.Dir())) }

// journal outlasts the attempt's directory, as what an upload leaves at a URL does.
func (w Worker) journal() string { return filepath.Join(string(w.Root), "uploads") }

// Container is what the verbs of an executor see.
type Container struct {
	// Root is the root of the image's filesystem.
	Root string
	// Task is where the attempt's directory is mounted.
	Task    Dir
	Attempt wire.Attempt
	// Env is the container's environment.
	Env []string
}

// Main runs the verb in args, writes its report to stdout, and returns the
// status to exit with. Cancelling ctx interrupts the verb.
func Main(ctx context.Context, args []string, stdout io.Writer) int {
	log := wire.NewLogWriter(stdout)
	finished := make(chan wire.Report, 1)
	go func() { finished <- dispatch(ctx, args, log) }()

	var report wire.Report
	select {
	case report = <-finished:
	case <-ctx.Done():
		select {
		case report = <-finished:
		case <-time.After(stopTimeout):
			report.Interrupted = true
		}
	}
	err := log.Report(report)
	switch {
	case report.ExitCode != 0:
		return int(report.ExitCode)
	case err != nil || report.Error != "" || report.Interrupted || report.Remount || report.Deferred:
		return 1
	}
	return 0
}

func dispatch(ctx context.Context, args []string, log *wire.LogWriter) wire.Report {
	var attempt wire.Attempt
	if err := json.Unmarshal([]byte(cmp.Or(os.Getenv(wire.EnvAttempt), "{}")), &attempt); err != nil {
		return failed(fmt.Errorf("decode %s: %w", wire.EnvAttempt, err))
	}
	switch len(args) {
	case 1:
		return inExecutor(ctx, wire.Verb(args[0]), Container{Root: "/", Task: wire.ExecutorRoot, Attempt: attempt, Env: os.Environ()}, log)
	case 2:
		return inWorker(ctx, wire.Verb(args[0]), Worker{Root: Dir(args[1]), Attempt: attempt, Log: log})
	}
	return failed(errUsage)
}

func inWorker(ctx context.Context, verb wire.Verb, w Worker) wire.Report {
	manifest, err := wire.Decode[wire.Manifest](wire.EnvManifest, os.Getenv)
	lineup, lineupErr := wire.Decode[wire.Lineup](wire.EnvLineup, os.Getenv)
	if err = cmp.Or(err, checkVersion(manifest)); verb == wire.VerbConduct {
		err = cmp.Or(err, lineupErr)
	}
	switch {
	case verb == wire.VerbWipe:
		return Wipe(w.Root)
	case verb == wire.VerbRecover:
		return w.Recover(ctx)
	case verb == wire.VerbUpload && errors.Is(err, wire.ErrNoOrder):
		if manifest, err = readManifest(w.dir()); err != nil {
			return failed(err)
		}
		return w.Upload(ctx, manifest)
	case !slices.Contains([]wire.Verb{wire.VerbStage, wire.VerbConduct, wire.VerbUpload, wire.VerbTidy}, verb):
		return failed(errUsage)
	case err != nil:
		return failed(fmt.Errorf("%w; %s", err, useMatchingImage))
	case verb == wire.VerbStage:
		return w.Stage(ctx, self, manifest)
	case verb == wire.VerbConduct:
		return Conductor{Worker: w, Shared: Dir(wire.ExecutorRoot).shared(), Program: self, Manifest: manifest, Lineup: lineup}.Conduct(ctx)
	case verb == wire.VerbTidy:
		return w.Tidy(ctx, manifest)
	default:
		return w.Upload(ctx, manifest)
	}
}

func inExecutor(ctx context.Context, verb wire.Verb, container Container, log *wire.LogWriter) wire.Report {
	switch assignment, err := wire.Decode[wire.Assignment](wire.EnvAssignment, os.Getenv); {
	case verb == wire.VerbReady:
		return AwaitReady(ctx, container.Task.shared())
	case verb != wire.VerbProbe && verb != wire.VerbExec && verb != wire.VerbSalvage:
		return failed(errUsage)
	case err != nil:
		return failed(err)
	case verb == wire.VerbSalvage:
		return Salvage(ctx, container.Task, assignment.Executor)
	case verb == wire.VerbProbe && assignment.InTurn:
		return ProbeInTurn(ctx, container, assignment)
	case verb == wire.VerbProbe:
		return Probe(container, assignment)
	case assignment.InTurn:
		return ExecInTurn(ctx, container, assignment, log)
	case assignment.Salvaged:
		return ExecBesideSalvager(ctx, container, assignment, log)
	default:
		return Exec(ctx, container, assignment, log)
	}
}

func failed(err error) wire.Report { return wire.Report{Error: err.Error()} }

// conclude adds a verb's error to its report. An error that follows a signal
// is most likely caused by it, and says nothing about the task.
func conclude(ctx context.Context, report wire.Report, err error) wire.Report {
	switch {
	case err == nil:
	case ctx.Err() != nil:
		report.Interrupted = true
	default:
		report.Error = err.Error()
	}
	return report
}
