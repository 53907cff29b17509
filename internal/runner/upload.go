package runner

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/runner/transfer"
	"github.com/stowage-dev/stowage/internal/runner/tree"
)

// maxFailuresInARow ends the upload of one output whose destination plainly
// refuses it, which would otherwise take hours for a large directory.
const maxFailuresInARow = 50

// Upload stores a task's outputs at their URLs. It tries every output, whatever
// becomes of the others. Its report has no error only if all of them are stored,
// held back after a failure, or allowed to be absent.
func (w Worker) Upload(ctx context.Context, manifest protocol.Manifest) (report protocol.Report) {
	defer timed(&report, time.Now())
	staged, err := readManifest(w.dir())
	if err != nil {
		return failed(err)
	}
	manifest.Task.Inputs = staged.Task.Inputs // A large task's own manifest has none.
	files, err := openFiles(w.dir())
	if err != nil {
		return failed(err)
	}
	defer files.Close()
	client := w.client(manifest)
	defer client.Close()

	u := uploader{files: files, client: client, manifest: manifest, afterFailure: w.Attempt.Failed, sources: map[fingerprint]fingerprint{}}
	u.excuse, u.mayStayEmpty = excuse(manifest), otherwiseNeeded(&manifest.Task)
	if err := client.Tidy(ctx, destinations(manifest)); err != nil {
		u.notes.add("what an earlier upload left could not be removed: %v", err)
	}
	for i, executor := range manifest.Task.Executors {
		switch result := resultOf(w.dir(), manifest, i).read(); {
		// Under ignore_error, only the record tells a command's own exit code from that of one which was cut off.
		case result == nil && executor.IgnoreError && manifest.UploadOnly:
			return failed(fmt.Errorf("executors[%d] was cut off, so its files may be half written; run the task again", i))
		case result != nil && result.Uncopied != "":
			u.failures.add("%s", result.Uncopied)
		}
	}
	u.running.SetLimit(client.Window())
	for i, out := range manifest.Task.Outputs {
		u.output(ctx, &output{Output: out, index: i, destination: manifest.Transfers.Destination(out)})
	}
	err = cmp.Or(u.running.Wait(), client.Flush())
	for _, a := range u.absences {
		u.checkAbsence(ctx, a)
	}
	if cmp.Or(u.failures.err(), ctx.Err(), err) == nil {
		u.findOlderFiles(ctx)
	}
	err = cmp.Or(u.failures.err(), ctx.Err(), err)
	if _, gone := readManifest(w.dir()); gone != nil {
		err = errors.New("the task's directory was removed during the upload")
	}
	u.notes.addAll(client.Notes())
	report = u.stored.report(append(u.heldBack.list(), u.notes.list()...))
	report.HeldBack, report.Untidy = len(u.heldBack.list()) > 0, client.Untidy()
	return conclude(ctx, report, err)
}

// Tidy removes the unfinished files that a killed upload left at the outputs' URLs.
func (w Worker) Tidy(ctx context.Context, manifest protocol.Manifest) protocol.Report {
	client := w.client(manifest)
	defer client.Close()
	err := client.Tidy(ctx, destinations(manifest))
	return conclude(ctx, protocol.Report{Untidy: transfer.MayPass(err)}, err)
}

func destinations(manifest protocol.Manifest) (urls []string) {
	for _, out := range manifest.Task.Outputs {
		urls = append(urls, out.Destination())
	}
	return urls
}

type uploader struct {
	files    *tree.Tree
	client   *transfer.Client
	manifest protocol.Manifest
	// afterFailure is set when the files may be half written, and must replace nothing.
	afterFailure bool
	excuse       string
	mayStayEmpty map[string]bool

	running errgroup.Group
	// sources holds the file behind each URL so far, as outputs may overlap.
	sources map[fingerprint]fingerprint
	// directories holds the outputs that turned out to be one.
	directories []*output
	absences    []absence
	stored      inventory

	notes, heldBack, failures messages
}

// fingerprint stands for a path or a URL, in a size that does not depend on it.
type fingerprint [16]byte

func fingerprintOf(text string) fingerprint {
	sum := sha256.Sum256([]byte(text))
	return fingerprint(sum[:16])
}

// fingerprintOfURL is the same for every spelling of a location.
func fingerprintOfURL(raw string) fingerprint {
	location, _ := tes.ParseLocation(raw) // Put reports a bad URL.
	return fingerprintOf(string(location.Scheme) + location.Account + "/" + location.Host + ":" + cmp.Or(location.Path, raw))
}

type output struct {
	tes.Output
	index int
	// destination is the URL, to be taken as written.
	destination    string
	failuresInARow atomic.Int32
	// unwritten is set for a directory that is as staging made it.
	unwritten bool
}

// at returns the URL of a path below the output's own, to be taken as written.
func (out *output) at(rel string) string { return below(out.destination, rel) }

// listed is at, in the form in which the task gave the URL.
func (out *output) listed(rel string) string {
	if out.destination != out.URL {
		rel = (&url.URL{Path: rel}).EscapedPath()
	}
	return below(out.URL, rel)
}

// below joins by hand, because cleaning a URL would merge its two slashes.
func below(url, rel string) string {
	if rel == "" || rel == "." {
		return url
	}
	return strings.TrimSuffix(url, "/") + "/" + rel
}

// relOfFile returns where a single file goes: under its own name, if it was given a folder's URL.
func (out *output) relOfFile(name, rel string) string {
	if rel == "" && strings.HasSuffix(out.URL, "/") {
		return path.Base(name)
	}
	return rel
}

// relOfMatch returns where a wildcard's match goes, below the output's URL.
func (out *output) relOfMatch(name string) string {
	return strings.TrimPrefix(strings.TrimPrefix(name, path.Clean(out.PathPrefix)), "/")
}

func (u *uploader) output(ctx context.Context, out *output) {
	if !out.Wildcard() {
		u.walk(ctx, out, path.Clean(out.Path), "")
		return
	}
	matched := false
	for name, err := range u.files.Glob(out.Path) {
		matched = true
		rest := out.relOfMatch(name)
		// A prefix that ends inside a name can leave "..".
		if first, _, _ := strings.Cut(rest, "/"); first == "." || first == ".." {
			err = fmt.Errorf("%s without its path_prefix is %q, which is no name", name, rest)
		}
		if err != nil {
			u.failures.add("outputs[%d]: %v", out.index, err)
		} else if !u.walk(ctx, out, name, rest) {
			return
		}
	}
	if !matched {
		u.remarks().add("outputs[%d]: nothing matches %s", out.index, out.Path)
	}
}

// walk starts the upload of all that is at name, to rel below the output's URL.
// It reports whether to go on with the output.
func (u *uploader) walk(ctx context.Context, out *output, name, rel string) bool {
	_, info, err := u.files.Stat(name)
	isDir, found := err == nil && info.IsDir(), false
	if out.unwritten = isDir && !out.Wildcard() && asStaged(info) && holdsOnly(u.files, name, asStaged); out.unwritten && u.excuse == "" && !u.mayStayEmpty[name] {
		u.faults().add("outputs[%d]: the directory %s was never written; if it is meant to be empty, touch it", out.index, name)
		return true
	}
	for leaf, err := range u.files.Leaves(name) {
		switch {
		case ctx.Err() != nil:
			return false
		case out.failuresInARow.Load() >= maxFailuresInARow:
			u.notes.add("outputs[%d]: gave up after %d failures in a row", out.index, maxFailuresInARow)
			return false
		case tree.Absent(err) && !isDir:
			u.missing(out, name)
		case tree.Unreadable(err) && !isDir:
			u.faults().add("outputs[%d]: not stored: %v; only the task's own files can be outputs", out.index, err)
		case tree.Unreadable(err):
			u.remarks().add("outputs[%d]: left out: %v; only the task's own files can be outputs", out.index, err)
		case err != nil:
			u.failures.add("outputs[%d]: %v", out.index, err)
		case !isDir:
			u.start(ctx, out, leaf, name, out.relOfFile(name, rel))
		default:
			found = true
			u.start(ctx, out, leaf, path.Join(name, leaf.Rel), path.Join(rel, leaf.Rel))
		}
	}
	switch {
	case isDir && !found:
		u.faults().add("outputs[%d]: not stored: %s leads to a directory that holds it", out.index, name)
	case isDir && !out.Wildcard():
		u.directories = append(u.directories, out)
	}
	return true
}

func (u *uploader) start(ctx context.Context, out *output, leaf tree.Leaf, name, rel string) {
	if leaf.Info.IsDir() && leaf.Rel == "." && !out.Wildcard() {
		u.notes.add("outputs[%d]: the directory %s is empty", out.index, name)
	}
	target := out.at(rel)
	if !leaf.Info.IsDir() && !u.claim(out, leaf, name, target) {
		return
	}
	u.running.Go(func() error {
		switch err := u.put(ctx, leaf, target); {
		case errors.Is(err, transfer.ErrOccupied):
			u.heldBack.add("outputs[%d]: %s is held back from %s, since an executor failed: %v", out.index, name, transfer.Redact(target), err)
		case err != nil:
			out.failuresInARow.Add(1)
			u.failures.add("outputs[%d]: upload %s to %s: %v", out.index, name, transfer.Redact(target), err)
		case !leaf.Info.IsDir():
			out.failuresInARow.Store(0)
			u.stored.add(tes.OutputFileLog{Path: name, URL: out.listed(rel)}, leaf.Info.Size())
		}
		return nil
	})
}

// claim reports whether a file is the first to ask for its URL.
func (u *uploader) claim(out *output, leaf tree.Leaf, name, target string) bool {
	url, source := fingerprintOfURL(target), fingerprintOf(leaf.Place.Path)
	earlier, taken := u.sources[url]
	switch {
	case !taken:
		u.sources[url] = source
	case earlier != source:
		u.failures.add("outputs[%d]: not stored: %s would replace another output at %s", out.index, name, transfer.Redact(target))
	}
	return !taken
}

func (u *uploader) put(ctx context.Context, leaf tree.Leaf, target string) error {
	if leaf.Info.IsDir() {
		return u.client.PutDir(ctx, target)
	}
	src, err := leaf.Place.Open()
	if err != nil {
		return err
	}
	defer src.Close()
	if u.afterFailure {
		return u.client.Create(ctx, target, src)
	}
	return u.client.Put(ctx, target, src)
}
