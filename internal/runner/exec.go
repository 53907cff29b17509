package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/runner/tree"
)

// rotationWait outlasts the ten seconds between kubelet's looks at a log's size.
// Only the newest file can be read, so a large log must be rotated before the
// report is written to it, and not after.
const rotationWait = 12 * time.Second

// Exec runs one executor and writes its output to log. If the executor has
// already finished, Exec returns the same report and runs nothing.
func Exec(ctx context.Context, c Container, assignment protocol.Assignment, log *protocol.LogWriter) protocol.Report {
	manifest, err := readManifest(c.Task)
	if err != nil {
		return failed(err)
	}
	if assignment.Executor < 0 || assignment.Executor >= len(manifest.Task.Executors) {
		return failed(fmt.Errorf("the task has no executors[%d]", assignment.Executor))
	}
	finished := resultOf(c.Task, manifest, assignment.Executor)
	if report := finished.read(); report != nil {
		report.Layers = "" // They are an earlier container's.
		return *report
	}
	if assignment.Architecture != "" && assignment.Architecture != runtime.GOARCH {
		return failed(fmt.Errorf("its mounts are for a node of the architecture %s; run the task again", assignment.Architecture))
	}
	e := execution{
		container: c,
		executor:  manifest.Task.Executors[assignment.Executor],
		field:     fmt.Sprintf("executors[%d]", assignment.Executor),
		tailBytes: min(manifest.TailBytes, protocol.MaxTailBytes),
		timeout:   manifest.Timeout,
		log:       log,
		logFiles:  newLogFiles(c, manifest.Logs, assignment.Executor),
	}
	if e.copier, err = newCopier(c, &manifest.Task, assignment, &e.notes); err != nil {
		return failed(err)
	}
	defer e.copier.close()
	own := turn{dir: c.Task, executor: assignment.Executor, attempt: c.Attempt.Number}
	if err := own.take(); err != nil && manifest.Version > 1 {
		if errors.Is(err, fs.ErrNotExist) {
			return protocol.Report{Interrupted: true}
		}
		return failed(fmt.Errorf("%s: note that it starts: %w", e.field, err))
	}
	layers, err := markIfUnconfirmed(c, assignment)
	if err != nil {
		return failed(fmt.Errorf("%s: %w", e.field, err))
	}

	began := fileClock()
	report, err := e.run(ctx)
	if err != nil || report.Interrupted {
		mayRunAgain := report.StartTime.IsZero() || manifest.Task.Resources.Enabled(tes.KeepWorkspaceOnRetry)
		if mayRunAgain && e.save() == nil {
			_ = own.offer() // Without it, a retry starts afresh.
		}
		report.Notes = e.notes.list()
		return conclude(ctx, report, err)
	}
	report.Layers = layers
	// The command has finished, so a signal from here on changes nothing.
	finishing := context.WithoutCancel(ctx)
	if err := errors.Join(e.copier.copyOut(finishing), e.copier.copyLinked(finishing, began)); err != nil {
		report.Uncopied = err.Error()
	}
	report.Notes = e.notes.list()
	report.Usage.PeakDiskBytes = max(report.Usage.PeakDiskBytes, lastDiskUsage(c.Task.files())) + lastDiskUsage(c.Task.logs())
	if err = e.save(); err == nil {
		err = finished.write(report)
	} else if report.ExitCode == 0 {
		report.Error = err.Error()
	}
	if err != nil {
		report.Notes = append(report.Notes, fmt.Sprintf("%s: its result was not recorded: %v", e.field, err))
	}
	if log.MayRotate() {
		select {
		case <-ctx.Done():
		case <-time.After(rotationWait):
		}
	}
	return report
}

type execution struct {
	container Container
	executor  tes.Executor
	field     string
	tailBytes int
	timeout   time.Duration
	log       *protocol.LogWriter
	logFiles  logFiles
	copier    *copier
	notes     messages
}

// save puts on disk what the command wrote, in the workspace and in its clones.
func (e *execution) save() error {
	for _, clone := range e.copier.clones() {
		syncFilesystem(filepath.Join(e.container.Root, clone))
	}
	return e.copier.save()
}

// run returns an error only if the command was never tried.
func (e *execution) run(ctx context.Context) (protocol.Report, error) {
	if err := e.copier.copyIn(ctx); err != nil {
		return protocol.Report{}, err
	}
	workdir, err := e.workdir()
	if err != nil {
		return protocol.Report{}, fmt.Errorf("%s.workdir: %s: %w", e.field, e.executor.Workdir, err)
	}
	streams, err := e.openStreams()
	if err != nil {
		return protocol.Report{}, err
	}
	defer streams.close()
	if err := ctx.Err(); err != nil {
		return protocol.Report{}, err
	}

	e.copier.shareRoot(e.container)
	cmd := command{
		args:  e.executor.Command,
		env:   environment(e.container.Env, e.executor.Env),
		dir:   workdir,
		files: streams.files(),
	}
	group := ownCgroup(e.container.Root)
	killsBefore, _ := group.oomKills()
	report := protocol.Report{StartTime: time.Now().UTC(), Pod: e.container.pod()}
	used := measure(group, e.container.Task.files())
	proc, err := cmd.start()
	if refusal, ok := errors.AsType[*launchError](err); ok {
		e.notes.add("%s: %v", e.field, refusal)
		_, _ = fmt.Fprintf(streams.stderr.file, "%s: %v\n", protocol.Program, refusal) // The note says it too.
		report.ExitCode = refusal.code
	} else if err = e.await(ctx, proc, &report); err != nil {
		return report, fmt.Errorf("%s: %w", e.field, err)
	}
	report.EndTime, report.Interrupted, report.Usage = time.Now().UTC(), ctx.Err() != nil, used()

	streams.linger()
	proc.killRest()
	// A shell may exit with zero though one stage of its pipe was killed.
	kills, known := group.oomKills()
	if report.OutOfMemory, report.OOMUnknown = kills > killsBefore, !known; report.OutOfMemory {
		report.ExitCode = protocol.ExitKilled
	}
	report.Stdout, report.Stderr = streams.stdout.finish(), streams.stderr.finish()
	report.Logged = e.logFiles.finish(&e.notes)
	return report, nil
}

// await notes how a command ends. One that is stopped for its timeout has failed, whatever it exits with.
func (e *execution) await(ctx context.Context, proc process, report *protocol.Report) (err error) {
	if e.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, e.timeout)
		defer cancel()
	}
	report.ExitCode, err = proc.wait(ctx)
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		report.ExitCode, report.TimedOut = protocol.ExitTimedOut, e.timeout
	}
	return err
}

// workdir returns "" for the image's own, which is where we were started.
func (e *execution) workdir() (string, error) {
	if e.executor.Workdir == "" {
		return "", nil
	}
	dir := filepath.Join(e.container.Root, e.executor.Workdir)
	if err := os.MkdirAll(dir, tree.DirMode); err != nil {
		return "", err
	}
	// Checked here, since a failed chdir would look like a failed command.
	return dir, unix.Access(dir, unix.X_OK)
}
