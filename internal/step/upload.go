package step

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/transfer"
	"github.com/stowage-dev/stowage/internal/tree"
	"github.com/stowage-dev/stowage/internal/wire"
)

// maxFailuresInARow ends the upload of one output whose destination is plainly
// down, which would otherwise take hours of retries for a large directory.
const maxFailuresInARow = 50

// Upload stores a task's outputs at their URLs. It tries every output, whatever
// becomes of the others.
func Upload(ctx context.Context, dir Dir) wire.Report {
	manifest, err := readManifest(dir)
	if err != nil {
		return failed(err)
	}
	files, err := openFiles(dir)
	if err != nil {
		return failed(err)
	}
	defer files.Close()
	client := transfer.New(manifest.Task.ID, manifest.Transfers)
	defer client.Close()

	u := uploader{files: files, client: client, sources: map[fingerprint]fingerprint{}}
	u.missing = &u.notes
	if manifest.RequireOutputs {
		u.missing = &u.failures
	}
	u.running.SetLimit(client.Window())
	for i, out := range manifest.Task.Outputs {
		u.output(ctx, &output{Output: out, index: i})
	}
	err = cmp.Or(u.running.Wait(), u.failures.err(), ctx.Err(), client.Flush())
	return conclude(ctx, u.stored.report(u.notes.list()), err)
}

type uploader struct {
	files   *tree.Tree
	client  *transfer.Client
	running errgroup.Group
	// sources holds the file behind each URL so far, as outputs may overlap.
	sources map[fingerprint]fingerprint
	stored  inventory

	notes, failures messages
	// missing is whichever of the two hears of an output that is not there.
	missing *messages
}

// fingerprint stands for a path or a URL, in a size that does not depend on it.
type fingerprint [16]byte

func fingerprintOf(text string) fingerprint {
	sum := sha256.Sum256([]byte(text))
	return fingerprint(sum[:16])
}

type output struct {
	tes.Output
	index          int
	failuresInARow atomic.Int32
}

func (u *uploader) output(ctx context.Context, out *output) {
	if !out.Wildcard() {
		u.walk(ctx, out, path.Clean(out.Path), out.URL)
		return
	}
	matched := false
	for name, err := range u.files.Glob(out.Path) {
		matched = true
		rest := strings.TrimPrefix(strings.TrimPrefix(name, path.Clean(out.PathPrefix)), "/")
		// A prefix that ends inside a name can leave "..".
		if first, _, _ := strings.Cut(rest, "/"); first == "." || first == ".." {
			err = fmt.Errorf("%s without its path_prefix is %q, which is no name", name, rest)
		}
		if err != nil {
			u.failures.add("outputs[%d]: %v", out.index, err)
		} else if !u.walk(ctx, out, name, below(out.URL, rest)) {
			return
		}
	}
	if !matched {
		u.missing.add("outputs[%d]: nothing matches %s", out.index, out.Path)
	}
}

// walk starts the upload of all that is at name, and reports whether to go on
// with the output.
func (u *uploader) walk(ctx context.Context, out *output, name, url string) bool {
	for leaf, err := range u.files.Leaves(name) {
		switch {
		case ctx.Err() != nil:
			return false
		case out.failuresInARow.Load() >= maxFailuresInARow:
			u.notes.add("outputs[%d]: gave up after %d failures in a row", out.index, maxFailuresInARow)
			return false
		case tree.Absent(err):
			u.missing.add("outputs[%d]: %s was never written", out.index, name)
		case tree.Unreadable(err):
			u.missing.add("outputs[%d]: not uploaded: %v; only the task's own files can be outputs", out.index, err)
		case err != nil:
			u.failures.add("outputs[%d]: %v", out.index, err)
		case leaf.Rel == "." && !leaf.Info.IsDir() && strings.HasSuffix(url, "/"):
			u.start(ctx, out, leaf, tes.OutputFileLog{Path: name, URL: url + path.Base(name)})
		default:
			u.start(ctx, out, leaf, tes.OutputFileLog{Path: path.Join(name, leaf.Rel), URL: below(url, leaf.Rel)})
		}
	}
	return true
}

// below joins by hand, because cleaning a URL would merge its two slashes.
func below(url, rel string) string {
	if rel == "" || rel == "." {
		return url
	}
	return strings.TrimSuffix(url, "/") + "/" + rel
}

func (u *uploader) start(ctx context.Context, out *output, leaf tree.Leaf, file tes.OutputFileLog) {
	if leaf.Info.IsDir() && leaf.Rel == "." && !out.Wildcard() {
		u.notes.add("outputs[%d]: the directory %s is empty", out.index, file.Path)
	}
	if !leaf.Info.IsDir() && !u.claim(out, leaf, file) {
		return
	}
	u.running.Go(func() error {
		if err := u.put(ctx, leaf, file); err != nil {
			out.failuresInARow.Add(1)
			u.failures.add("outputs[%d]: upload %s to %s: %v", out.index, file.Path, transfer.Redact(file.URL), err)
		} else {
			out.failuresInARow.Store(0)
		}
		return nil
	})
}

// claim reports whether a file is the first to ask for its URL.
func (u *uploader) claim(out *output, leaf tree.Leaf, file tes.OutputFileLog) bool {
	location, _ := tes.ParseLocation(file.URL) // Put reports a bad URL.
	url, source := fingerprintOf(location.Host+":"+cmp.Or(location.Path, file.URL)), fingerprintOf(leaf.Place.Path)
	earlier, taken := u.sources[url]
	switch {
	case !taken:
		u.sources[url] = source
	case earlier != source:
		u.missing.add("outputs[%d]: not uploaded: %s would replace another output at %s", out.index, file.Path, transfer.Redact(file.URL))
	}
	return !taken
}

func (u *uploader) put(ctx context.Context, leaf tree.Leaf, file tes.OutputFileLog) error {
	if leaf.Info.IsDir() {
		return u.client.PutDir(ctx, file.URL)
	}
	src, err := leaf.Place.Open()
	if err != nil {
		return err
	}
	defer src.Close()
	if err := u.client.Put(ctx, file.URL, src); err != nil {
		return err
	}
	u.stored.add(file, leaf.Info.Size())
	return nil
}

// inventory lists as many stored files as a Report holds, and counts them all.
// It is safe for concurrent use.
type inventory struct {
	mu           sync.Mutex
	listed       []tes.OutputFileLog
	listedBytes  int
	files, bytes int64
}

func (v *inventory) add(file tes.OutputFileLog, size int64) {
	file.SizeBytes = strconv.FormatInt(size, 10)
	cost := wire.ListedBytes(file)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.files++
	v.bytes += size
	if v.listedBytes+cost <= wire.MaxOutputListBytes {
		v.listed = append(v.listed, file)
		v.listedBytes += cost
	}
}

func (v *inventory) report(notes []string) wire.Report {
	slices.SortFunc(v.listed, func(a, b tes.OutputFileLog) int {
		return cmp.Or(strings.Compare(a.Path, b.Path), strings.Compare(a.URL, b.URL))
	})
	if int64(len(v.listed)) < v.files {
		notes = append(notes, fmt.Sprintf("uploaded %d files of %d bytes in all; %d of them are listed", v.files, v.bytes, len(v.listed)))
	}
	return wire.Report{Outputs: v.listed, Notes: notes}
}
