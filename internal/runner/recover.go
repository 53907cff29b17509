package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/runner/tree"
)

// This file decides what becomes of a task's files when its Pod is lost.
//
// Staging leaves a turn for each executor: an empty file that names the attempt.
// An executor removes its turn before it writes anything, and leaves its record
// once all that it wrote is on disk. So an executor with neither was cut off, and
// the files cannot be trusted. Recovery renames the remaining turns for the next
// attempt. A removal and a rename cannot both succeed, so an earlier attempt
// that is still alive starts nothing more.

// turn is one attempt's right to run one executor.
type turn struct {
	dir               Dir
	executor, attempt int
}

func (t turn) name() string { return fmt.Sprintf("turn-%d-%d", t.executor, t.attempt) }
func (t turn) path() string { return filepath.Join(t.dir.results(), t.name()) }

func (t turn) offer() error {
	return replace(t.dir.results(), t.name(), 0o644, func(*os.File) error { return nil })
}

// take fails with fs.ErrNotExist if the turn is another attempt's.
func (t turn) take() error {
	if err := os.Remove(t.path()); err != nil {
		return err
	}
	return inDir(t.dir.results(), tree.Place.SyncEntry)
}

// takeOver reports whether the turn was still to be had, from this attempt or an earlier one.
func (t turn) takeOver() (bool, error) {
	for earlier := t; earlier.attempt >= 0; earlier.attempt-- {
		if _, err := os.Lstat(earlier.path()); err != nil {
			continue
		}
		if err := os.Rename(earlier.path(), t.path()); !errors.Is(err, fs.ErrNotExist) {
			return err == nil, err
		}
	}
	return false, nil
}

// Recover reports whether the task can go on with the files of the attempt
// before. It changes none of them.
func (w Worker) Recover(ctx context.Context) protocol.Report {
	dir := w.dir()
	manifest, err := readManifest(dir)
	if _, torn := errors.AsType[*json.SyntaxError](err); err != nil && !torn && !errors.Is(err, fs.ErrNotExist) {
		return failed(err)
	}
	staged := stagedRecord(dir, manifest).read()
	if err != nil || staged == nil {
		return protocol.Report{}
	}
	// A command that is still stopping will put its turn back.
	deadline := time.Now()
	if manifest.Task.Resources.Enabled(tes.KeepWorkspaceOnRetry) {
		deadline = deadline.Add(stopTimeout)
	}
	for {
		resumable, err := w.takeOverTurns(manifest)
		if resumable || err != nil || time.Now().After(deadline) {
			// Links into the cache went with their Pod, and no executor may run without them.
			ended := w.recordedEnding(manifest)
			resumable = resumable && (!staged.Linked || len(ended) > 0)
			return conclude(ctx, protocol.Report{Resumable: resumable, Executors: ended, Unconfirmed: w.unconfirmed(manifest)}, err)
		}
		select {
		case <-ctx.Done():
			return protocol.Report{Interrupted: true}
		case <-time.After(stopTimeout / 40):
		}
	}
}

// recordedEnding returns the executors' records, unless one is still to run.
func (w Worker) recordedEnding(manifest protocol.Manifest) (reports []protocol.Report) {
	for i := range manifest.Task.Executors {
		report := resultOf(w.dir(), manifest, i).read()
		if report == nil {
			break
		}
		reports = append(reports, protocol.Report{
			ExitCode: report.ExitCode, StartTime: report.StartTime, EndTime: report.EndTime,
			OutOfMemory: report.OutOfMemory, TimedOut: report.TimedOut, Uncopied: report.Uncopied, Usage: report.Usage, Pod: report.Pod,
		})
	}
	if ending(&manifest.Task, reports) == "" {
		return nil
	}
	return reports
}

// takeOverTurns reports whether every executor has either finished or not begun.
// It goes from the last, so that no executor can start behind its back.
func (w Worker) takeOverTurns(manifest protocol.Manifest) (bool, error) {
	resumable := true
	for i := range slices.Backward(manifest.Task.Executors) {
		waiting, err := turn{dir: w.dir(), executor: i, attempt: w.Attempt.Number}.takeOver()
		if err != nil {
			return false, err
		}
		resumable = resumable && (waiting || resultOf(w.dir(), manifest, i).read() != nil)
	}
	return resumable, inDir(w.dir().results(), tree.Place.SyncEntry)
}
