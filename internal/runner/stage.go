package runner

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/runner/transfer"
	"github.com/stowage-dev/stowage/internal/runner/tree"
)

// Stage fills the attempt's directory, and puts a copy of program, if one is
// named, in it for the executors to run. Once it has succeeded it changes
// nothing more, because executors may have begun. It does renew links into the cache for
// executors that are still to run: Recover lets no Pod have such files once one has begun.
func (w Worker) Stage(ctx context.Context, program string, manifest protocol.Manifest) (report protocol.Report) {
	defer timed(&report, time.Now())
	staged := stagedRecord(w.dir(), manifest)
	if report := staged.read(); report != nil && (!report.Linked || len(w.recordedEnding(manifest)) > 0) {
		if manifest.Resumed {
			// The directory is an earlier task's, and so are its program and its routes.
			report.Architecture = runtime.GOARCH
			if err := w.loadInputs(ctx, &manifest); err != nil {
				return conclude(ctx, *report, err)
			}
			return conclude(ctx, *report, w.prepare(ctx, program, manifest))
		}
		return *report
	}
	var notes messages
	var linked bool
	var fetched int64
	client := w.client(manifest)
	defer client.Close()
	err := discardEarlier(w.Root, w.Attempt.Files)
	if err == nil {
		err = cmp.Or(staged.remove(), w.loadInputs(ctx, &manifest))
	}
	if err == nil {
		err = w.prepare(ctx, program, manifest)
	}
	if err == nil {
		linked, fetched, err = w.fill(ctx, client, manifest, &notes)
	}
	if err == nil && len(manifest.Task.Outputs) > 0 {
		err = transfer.Reserve(w.journal())
	}
	if err == nil {
		err = cmp.Or(inDir(w.dir().files(), tree.Place.SyncAll), inDir(string(w.dir()), tree.Place.SyncEntry), inDir(string(w.Root), tree.Place.SyncEntry))
	}
	notes.addAll(client.Notes())
	report = protocol.Report{Notes: notes.list(), Cache: client.CacheUsage(), Linked: linked, Usage: protocol.Usage{InputBytes: fetched}}
	if err == nil {
		report.Inputs, report.Architecture = surveyInputs(w.dir(), &manifest.Task), runtime.GOARCH
		err = staged.write(report)
	}
	return conclude(ctx, report, err)
}

func stagedRecord(dir Dir, manifest protocol.Manifest) record {
	return record{dir: dir.control(), name: "staged-" + manifest.Task.ID + ".json"}
}

func makeTaskDirs(dir Dir) error {
	for name, mode := range map[string]fs.FileMode{dir.control(): 0o755, dir.files(): tree.DirMode, dir.results(): tree.DirMode} {
		if err := os.MkdirAll(name, mode); err != nil {
			return fmt.Errorf("the worker cannot write the task's directory: %w", err)
		}
		// A volume with fixed modes refuses this, and may still serve.
		_ = os.Chmod(name, mode)
	}
	return nil
}

func (w Worker) prepare(ctx context.Context, program string, manifest protocol.Manifest) error {
	dir := w.dir()
	if err := makeTaskDirs(dir); err != nil {
		return err
	}
	if manifest.Logs != nil {
		_ = inDir(dir.results(), func(results tree.Place) error { return results.Child(protocol.DirLogs).MakeDir() }) // An executor says so if it cannot write there.
	}
	if program != "" {
		if err := installProgram(ctx, dir.control(), program); err != nil {
			return err
		}
	}
	for i := range manifest.Task.Executors {
		if resultOf(dir, manifest, i).read() == nil {
			if err := (turn{dir: dir, executor: i, attempt: w.Attempt.Number}).offer(); err != nil {
				return err
			}
		}
	}
	return writeManifest(dir, manifest)
}

func (w Worker) client(manifest protocol.Manifest) *transfer.Client {
	return transfer.New(manifest.Transfers, transfer.Options{Task: manifest.Task.ID, Journal: w.journal(), Waits: w.Log.Waiting, Stores: w.Stores})
}

// fill reports whether it left an input in the cache, and the size of the inputs.
func (w Worker) fill(ctx context.Context, client *transfer.Client, manifest protocol.Manifest, notes *messages) (linked bool, bytes int64, _ error) {
	files, err := openFiles(w.dir())
	if err != nil {
		return false, 0, err
	}
	defer files.Close()

	s := stager{files: files, client: client, notes: notes, layout: layOut(manifest.Task.Inputs), mayLink: w.mayLink}
	if cache := manifest.Transfers.Cache; cache != nil {
		s.links = path.Join(cache.Dir, cache.Links)
	}
	if err := s.fetchAll(ctx, manifest.Task.Inputs, max(1, manifest.Transfers.Parallel)); err != nil {
		return false, 0, err
	}
	// Directories come last: only fetching shows whether an input is a file.
	for _, use := range manifest.Task.Paths() {
		if err := makeDirFor(files, use); err != nil {
			return false, 0, fmt.Errorf("%s: %s needs a directory where an input is a file, or none can be made: %w", use.Field, use.Path, err)
		}
	}
	return s.linked.Load(), s.bytes.Load(), markUnwritten(files, &manifest.Task)
}

func makeDirFor(files *tree.Tree, use tes.PathUse) error {
	if use.Role == tes.RoleStdin {
		return nil
	}
	place, err := files.Locate(use.Dir)
	if err != nil {
		return err
	}
	if _, err := place.Lstat(); err == nil && use.Role == tes.RoleOutput && use.Dir == use.Path {
		return nil // An output's type is only a hint.
	}
	return place.MakeDir()
}

// loadInputs gives the manifest of a large task its inputs.
func (w Worker) loadInputs(ctx context.Context, manifest *protocol.Manifest) error {
	archived := manifest.Archived
	if archived == nil {
		return nil
	}
	client := transfer.New(archived.Transfers, transfer.Options{Waits: w.Log.Waiting})
	defer client.Close()
	memory, err := unix.MemfdCreate("inputs", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(memory), "inputs")
	defer file.Close()
	for item, listErr := range client.List(ctx, archived.URL, tes.File) {
		if err = listErr; err == nil && !item.Dir {
			_, err = item.Fetch(ctx, file)
		}
		break
	}
	if err == nil {
		manifest.Task.Inputs, err = protocol.OpenInputs(io.NewSectionReader(file, 0, math.MaxInt64), archived.Key)
	}
	if err != nil {
		return fmt.Errorf("read the task's inputs from the archive: %w", err)
	}
	manifest.Archived = nil // Executors can read the manifest, and its key would show them the inputs' URLs.
	return nil
}
