// Package runner is what stowage-step does inside a task's Pods: stage inputs,
// inspect an image, run an executor, upload outputs, recover from a lost Pod and
// wipe the task's directory. Each verb returns a protocol.Report, and can run again after being
// killed at any point. Whatever an executor could have written is untrusted,
// and is reached only through package tree.
package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/runner/transfer"
)

// stopTimeout bounds the wait for a verb that was told to stop. It may be
// stuck in a call that nothing interrupts, such as a read from a dead mount.
const stopTimeout = commandGrace + 3*time.Second

// stepProgram returns the path of what executors run. A worker that is the CloudProgram has it beside itself.
func stepProgram() string {
	if own, err := os.Executable(); err == nil && filepath.Base(own) == protocol.CloudProgram {
		return filepath.Join(filepath.Dir(own), protocol.Program)
	}
	return "/proc/self/exe"
}

// Stores holds the kinds of object store that a program has besides S3.
type Stores = map[tes.Scheme]transfer.Connect

var errUsage = errors.New("usage: " + protocol.Program + " stage DIR | install | inspect | prepare | probe | exec | salvage | upload DIR | recover DIR | tidy DIR | save-logs DIR | wipe DIR | conduct DIR | cache-list DIR | cache-warm DIR | cache-drop DIR | fill DIR | ready | dial [ADDRESS...]")

// Dir is the path of a task's directory, or of an attempt's.
type Dir string

func (d Dir) control() string { return filepath.Join(string(d), protocol.DirControl) }
func (d Dir) files() string   { return filepath.Join(string(d), protocol.DirFiles) }
func (d Dir) results() string { return filepath.Join(string(d), protocol.DirResults) }
func (d Dir) logs() string    { return filepath.Join(d.results(), protocol.DirLogs) }
func (d Dir) shared() string  { return filepath.Join(string(d), protocol.DirShared) }

// Worker is what the verbs of the worker see.
type Worker struct {
	// Root is the task's directory.
	Root    Dir
	Attempt protocol.Attempt
	Log     *protocol.LogWriter
	Stores  Stores
	// mayLink is set while the task has a lease on the cache. It tells which paths can be links.
	mayLink func(name string) bool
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
	Attempt protocol.Attempt
	// Env is the container's environment.
	Env []string
}

func (c Container) pod() string {
	for _, pair := range c.Env {
		if name, found := strings.CutPrefix(pair, protocol.EnvPod+"="); found {
			return name
		}
	}
	return ""
}

// Run is Main for a whole process.
func Run(stores Stores) int {
	// The handler stays until exit, so that a second signal cannot cut the report short.
	ctx, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	return Main(ctx, os.Args[1:], os.Stdout, stores)
}

// Main runs the verb in args, writes its report to stdout, and returns the
// status to exit with. Cancelling ctx interrupts the verb.
func Main(ctx context.Context, args []string, stdout io.Writer, stores Stores) int {
	log := protocol.NewLogWriter(stdout)
	finished := make(chan protocol.Report, 1)
	go func() { finished <- dispatch(ctx, args, log, stores) }()

	var report protocol.Report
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
	case err != nil || report.Error != "" || report.Interrupted || report.Remount || report.Deferred || report.NoCache != "":
		return 1
	}
	return 0
}

func dispatch(ctx context.Context, args []string, log *protocol.LogWriter, stores Stores) protocol.Report {
	var attempt protocol.Attempt
	if err := json.Unmarshal([]byte(cmp.Or(os.Getenv(protocol.EnvAttempt), "{}")), &attempt); err != nil {
		return failed(fmt.Errorf("decode %s: %w", protocol.EnvAttempt, err))
	}
	switch {
	case len(args) > 0 && protocol.Verb(args[0]) == protocol.VerbDial:
		return Dial(ctx, args[1:])
	case len(args) == 1, len(args) > 1 && protocol.Verb(args[0]) == protocol.VerbExec:
		return inExecutor(ctx, protocol.Verb(args[0]), Container{Root: "/", Task: protocol.ExecutorRoot, Attempt: attempt, Env: os.Environ()}, log)
	case len(args) == 2:
		return inWorker(ctx, protocol.Verb(args[0]), Worker{Root: Dir(args[1]), Attempt: attempt, Log: log, Stores: stores})
	}
	return failed(errUsage)
}

func inWorker(ctx context.Context, verb protocol.Verb, w Worker) protocol.Report {
	manifest, err := protocol.Decode[protocol.Manifest](protocol.EnvManifest, os.Getenv)
	lineup, lineupErr := protocol.Decode[protocol.Lineup](protocol.EnvLineup, os.Getenv)
	if err = cmp.Or(err, checkVersion(manifest)); verb == protocol.VerbConduct {
		err = cmp.Or(err, lineupErr)
	}
	switch {
	case verb == protocol.VerbWipe:
		return Wipe(w.Root)
	case verb == protocol.VerbRecover:
		return w.Recover(ctx)
	case verb == protocol.VerbUpload && errors.Is(err, protocol.ErrNoOrder):
		if manifest, err = readManifest(w.dir()); err != nil {
			return failed(err)
		}
		return w.Upload(ctx, manifest)
	}
	do, known := map[protocol.Verb]func(context.Context, protocol.Manifest) protocol.Report{
		protocol.VerbStage: func(ctx context.Context, m protocol.Manifest) protocol.Report { return w.Stage(ctx, stepProgram(), m) },
		protocol.VerbConduct: func(ctx context.Context, m protocol.Manifest) protocol.Report {
			return Conductor{Worker: w, Shared: Dir(protocol.ExecutorRoot).shared(), Program: stepProgram(), Manifest: m, Lineup: lineup}.Conduct(ctx)
		},
		protocol.VerbUpload: w.Upload, protocol.VerbTidy: w.Tidy, protocol.VerbSaveLogs: w.SaveLogs,
		protocol.VerbListCache: w.ListCache, protocol.VerbWarmCache: w.WarmCache, protocol.VerbDropCache: w.DropCache, protocol.VerbFill: w.Fill,
	}[verb]
	switch {
	case !known:
		return failed(errUsage)
	case err != nil:
		return failed(fmt.Errorf("%w; %s", err, useMatchingImage))
	}
	return do(ctx, manifest)
}

func inExecutor(ctx context.Context, verb protocol.Verb, container Container, log *protocol.LogWriter) protocol.Report {
	switch assignment, err := protocol.Decode[protocol.Assignment](protocol.EnvAssignment, os.Getenv); {
	case verb == protocol.VerbReady:
		return AwaitReady(ctx, container.Task.shared())
	case verb == protocol.VerbInstall:
		return conclude(ctx, protocol.Report{}, shareProgram(ctx, container.Task.shared(), stepProgram()))
	case verb == protocol.VerbInspect:
		return protocol.Report{Image: new(Inspect(container.Root))}
	case !slices.Contains([]protocol.Verb{protocol.VerbPrepare, protocol.VerbProbe, protocol.VerbExec, protocol.VerbSalvage}, verb):
		return failed(errUsage)
	case err != nil:
		return failed(err)
	case verb == protocol.VerbPrepare:
		return Prepare(container.Task, assignment)
	case verb == protocol.VerbSalvage:
		return Salvage(ctx, container.Task, assignment.Executor)
	case verb == protocol.VerbProbe && assignment.InTurn:
		return ProbeInTurn(ctx, container, assignment)
	case verb == protocol.VerbProbe:
		return Probe(container, assignment)
	case assignment.InTurn:
		return ExecInTurn(ctx, container, assignment, log)
	case assignment.Salvaged:
		return ExecBesideSalvager(ctx, container, assignment, log)
	default:
		return Exec(ctx, container, assignment, log)
	}
}

func failed(err error) protocol.Report { return protocol.Report{Error: err.Error()} }

// timed adds to a step's report that the step began at start, and has ended now. A defer statement calls it.
func timed(report *protocol.Report, start time.Time) {
	report.StartTime, report.EndTime = start.UTC(), time.Now().UTC()
}

// conclude adds a verb's error to its report. An error that follows a signal
// is most likely caused by it, and says nothing about the task.
func conclude(ctx context.Context, report protocol.Report, err error) protocol.Report {
	switch {
	case err == nil:
	case ctx.Err() != nil:
		report.Interrupted = true
	default:
		report.Error = err.Error()
	}
	return report
}
