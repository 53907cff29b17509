package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/paths"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/runner/transfer"
	"github.com/stowage-dev/stowage/internal/runner/tree"
)

// Stage fills the attempt's directory, and puts a copy of program, if one is
// named, in it for the executors to run. Once it has succeeded it changes
// nothing more, because executors may have begun.
func (w Worker) Stage(ctx context.Context, program string, manifest protocol.Manifest) protocol.Report {
	staged := stagedRecord(w.dir(), manifest)
	if report := staged.read(); report != nil {
		if manifest.Resumed {
			// The directory is an earlier task's, and so are its program and its routes.
			report.Architecture = runtime.GOARCH
			return conclude(ctx, *report, w.prepare(ctx, program, manifest))
		}
		return *report
	}
	var notes messages
	client := w.client(manifest)
	defer client.Close()
	err := discardEarlier(w.Root, w.Attempt.Files)
	if err == nil {
		err = w.prepare(ctx, program, manifest)
	}
	if err == nil {
		err = w.fill(ctx, client, manifest, &notes)
	}
	if err == nil && len(manifest.Task.Outputs) > 0 {
		err = transfer.Reserve(w.journal())
	}
	if err == nil {
		err = cmp.Or(inDir(w.dir().files(), tree.Place.SyncAll), inDir(string(w.dir()), tree.Place.SyncEntry), inDir(string(w.Root), tree.Place.SyncEntry))
	}
	notes.addAll(client.Notes())
	report := protocol.Report{Notes: notes.list(), Cache: client.CacheUsage()}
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
	return transfer.New(manifest.Transfers, transfer.Options{Task: manifest.Task.ID, Journal: w.journal(), Waits: w.Log.Waiting})
}

func (w Worker) fill(ctx context.Context, client *transfer.Client, manifest protocol.Manifest, notes *messages) error {
	files, err := openFiles(w.dir())
	if err != nil {
		return err
	}
	defer files.Close()

	s := stager{files: files, client: client, notes: notes, layout: layOut(manifest.Task.Inputs)}
	if err := s.fetchAll(ctx, manifest.Task.Inputs, max(1, manifest.Transfers.Parallel)); err != nil {
		return err
	}
	// Directories come last: only fetching shows whether an input is a file.
	for _, use := range manifest.Task.Paths() {
		if err := makeDirFor(files, use); err != nil {
			return fmt.Errorf("%s: %s needs a directory where an input is a file, or none can be made: %w", use.Field, use.Path, err)
		}
	}
	return markUnwritten(files, &manifest.Task)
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

// layout decides which input fills a path, from the task alone, so that the
// order in which transfers finish cannot matter.
type layout struct {
	// owners holds the first input at each path.
	owners map[string]int
	// parents holds each directory that has an input below it, and one such input.
	parents map[string]int
}

func layOut(inputs []tes.Input) layout {
	l := layout{owners: map[string]int{}, parents: map[string]int{}}
	for i, in := range slices.Backward(inputs) {
		l.owners[path.Clean(in.Path)] = i
		for _, dir := range paths.Descent(path.Dir(path.Clean(in.Path))) {
			l.parents[dir] = i
		}
	}
	return l
}

// owner returns the innermost input that holds name, which some input must.
func (l layout) owner(name string) int {
	for ; name != "/"; name = path.Dir(name) {
		if i, found := l.owners[name]; found {
			return i
		}
	}
	return l.owners["/"]
}

type stager struct {
	files  *tree.Tree
	client *transfer.Client
	notes  *messages
	layout layout
}

// fetchAll stops at the first failure. Listing and fetching have a limit each,
// because a listing waits for room among the fetches.
func (s stager) fetchAll(parent context.Context, inputs []tes.Input, parallel int) error {
	ctx, fail := context.WithCancelCause(parent)
	defer fail(nil)
	var listings, fetches errgroup.Group
	listings.SetLimit(parallel)
	fetches.SetLimit(parallel)
	for i, in := range inputs {
		if in.Snapshot() != "" || s.layout.owners[path.Clean(in.Path)] != i {
			continue
		}
		start := func(group *errgroup.Group, work func() error) {
			group.Go(func() error {
				if ctx.Err() == nil {
					if err := work(); err != nil {
						fail(fmt.Errorf("inputs[%d]: fetch %s to %s: %w", i, source(in), in.Path, err))
					}
				}
				return context.Cause(ctx)
			})
		}
		start(&listings, func() error {
			return s.list(ctx, i, in, func(fetch func() error) { start(&fetches, fetch) })
		})
	}
	return cmp.Or(listings.Wait(), fetches.Wait(), context.Cause(ctx))
}

func source(in tes.Input) string {
	if in.Inline() {
		return "its content"
	}
	return transfer.Redact(in.URL)
}

// list hands each file of an input to start.
func (s stager) list(ctx context.Context, i int, in tes.Input, start func(fetch func() error)) error {
	var skipped error
	found := false
	for item, err := range s.items(ctx, in) {
		// A FIFO or a socket holds no data, but a link that leads nowhere stands for some.
		if errors.Is(err, tree.ErrSpecial) {
			skipped = err
			s.notes.add("inputs[%d]: left out: %v", i, err)
			continue
		}
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if !found {
			s.removePlaceholder(in.Path, item.Dir || item.Rel != ".")
		}
		found = true
		name := path.Join(in.Path, item.Rel)
		inner, isParent := s.layout.parents[name]
		switch {
		case s.layout.owner(name) != i:
		case !isParent || item.Dir:
			start(func() error { return s.fetch(ctx, name, item) })
		case item.Rel == ".":
			return fmt.Errorf("it is a file, but inputs[%d] lies inside it", inner)
		}
	}
	if !found {
		return cmp.Or(skipped, errors.New("nothing is there"))
	}
	return nil
}

// removePlaceholder removes the source that was made for an input's mount, if it is of the wrong type.
func (s stager) removePlaceholder(name string, wantDir bool) {
	if place, info, err := s.files.Lstat(name); err == nil && info.IsDir() != wantDir {
		_ = place.Remove() // If it stays, the fetch says what is in its way.
	}
}

func (s stager) items(ctx context.Context, in tes.Input) iter.Seq2[transfer.Item, error] {
	if !in.Inline() {
		return s.client.List(ctx, in.URL, in.Type)
	}
	return func(yield func(transfer.Item, error) bool) {
		yield(transfer.Item{Rel: ".", Fetch: func(_ context.Context, dst *os.File) (transfer.Attributes, error) {
			_, err := dst.WriteString(*in.Content)
			return transfer.Attributes{}, err
		}}, nil)
	}
}

func (s stager) fetch(ctx context.Context, name string, item transfer.Item) error {
	place, err := s.files.LocateLink(name)
	switch {
	case err != nil:
		return err
	case item.Dir:
		return place.MakeDir()
	}
	var source transfer.Attributes
	// A container may have the file mounted already.
	err = place.Rewrite(func(dst *os.File) (err error) {
		source, err = item.Fetch(ctx, dst)
		return err
	})
	if err == nil && source.Executable {
		err = place.Chmod(tree.ModeFor(fs.ModePerm))
	}
	if err == nil {
		err = place.SetModTime(source.ModTime)
	}
	if err != nil && item.Rel != "." {
		return fmt.Errorf("%s: %w", item.Rel, err)
	}
	return err
}
