package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/runner/tree"
)

const (
	manifestFile     = "manifest.json"
	useMatchingImage = "set Kubernetes.WorkerImage to the image of the Stowage that is running"
)

func checkVersion(manifest protocol.Manifest) error {
	if manifest.Version < 1 || manifest.Version > protocol.Version {
		return fmt.Errorf("the manifest has version %d, and this %s reads up to version %d", manifest.Version, protocol.Program, protocol.Version)
	}
	return nil
}

// writeManifest leaves out where inputs came from. No later step needs that,
// executors can read the file, and a URL may be signed.
func writeManifest(dir Dir, manifest protocol.Manifest) error {
	manifest.Task.Inputs = slices.Clone(manifest.Task.Inputs)
	for i, in := range manifest.Task.Inputs {
		if in.Snapshot() == "" {
			manifest.Task.Inputs[i].URL, manifest.Task.Inputs[i].Content = "", nil
		}
	}
	return replace(dir.control(), manifestFile, 0o644, func(file *os.File) error {
		return json.NewEncoder(file).Encode(manifest)
	})
}

func readManifest(dir Dir) (protocol.Manifest, error) {
	var manifest protocol.Manifest
	encoded, err := os.ReadFile(filepath.Join(dir.control(), manifestFile))
	if err == nil {
		err = json.Unmarshal(encoded, &manifest)
	}
	if err != nil {
		return manifest, fmt.Errorf("the task's directory was not staged, or is not on the same volume in every Pod: %w", err)
	}
	return manifest, checkVersion(manifest)
}

func installProgram(ctx context.Context, dir, program string) error {
	src, err := os.Open(program)
	if err != nil {
		return err
	}
	defer src.Close()
	return replace(dir, protocol.Program, 0o755, func(dst *os.File) error { return tree.Copy(ctx, dst, src) })
}

// shareProgram is installProgram for a directory that lasts no longer than its Pod, and so needs no sync.
func shareProgram(ctx context.Context, dir, program string) error {
	src, err := os.Open(program)
	if err != nil {
		return err
	}
	defer src.Close()
	return inDir(dir, func(parent tree.Place) error {
		partial := parent.Child(protocol.Program + ".partial")
		if err := partial.Write(0o755, func(dst *os.File) error { return tree.Copy(ctx, dst, src) }); err != nil {
			return err
		}
		return os.Rename(filepath.Join(dir, partial.Path), filepath.Join(dir, protocol.Program))
	})
}

// record is the file that holds the Report of a step that has finished, so
// that a second Pod for the step repeats the report and not the work. It is
// written only once the step's files are on disk.
type record struct{ dir, name string }

func resultOf(dir Dir, manifest protocol.Manifest, executor int) record {
	return record{dir: dir.results(), name: fmt.Sprintf("%s-%d.json", manifest.Task.ID, executor)}
}

func (r record) write(report protocol.Report) error {
	return replace(r.dir, r.name, 0o644, func(file *os.File) error { return protocol.NewLogWriter(file).Report(report) })
}

func (r record) remove() error {
	if err := os.Remove(filepath.Join(r.dir, r.name)); !tree.Absent(err) {
		return err
	}
	return nil
}

// read returns nil unless the file is there and holds a whole Report.
func (r record) read() (report *protocol.Report) {
	_ = inDir(r.dir, func(dir tree.Place) error {
		file, err := dir.Child(r.name).Open()
		if err == nil {
			report = readReport(file)
		}
		return err
	})
	return report
}

// readReport returns the Report in a file that an executor could have written, or nil. It closes the file.
func readReport(file *os.File) *protocol.Report {
	const maxBytes = 2 << 20
	defer file.Close()
	log, _ := protocol.ReadTail(io.LimitReader(file, maxBytes), protocol.MaxTailBytes)
	return log.Report
}

// replace writes a file whole, and returns once it is on disk.
func replace(dir, name string, mode fs.FileMode, fill func(*os.File) error) error {
	if err := inDir(dir, func(parent tree.Place) error {
		place := parent.Child(name)
		return cmp.Or(place.Publish(tree.Publication{Writer: protocol.Program, Mode: mode}, fill), place.SyncEntry(), parent.SyncEntry())
	}); err != nil {
		return fmt.Errorf("write to %s: %w", dir, err)
	}
	return nil
}

func inDir(dir string, do func(tree.Place) error) error {
	root, err := tree.Chroot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	place, err := root.Locate("/")
	if err != nil {
		return err
	}
	return do(place)
}

// syncFilesystem writes out the filesystem that holds dir, however many files that has.
func syncFilesystem(dir string) {
	if file, err := os.Open(dir); err == nil {
		_ = unix.Syncfs(int(file.Fd())) // It also repeats errors that a command has met and survived.
		_ = file.Close()
	}
}

// openFiles returns the task's files as an executor sees them.
func openFiles(dir Dir) (*tree.Tree, error) {
	files, err := tree.Chroot(dir.files())
	if err != nil {
		return nil, err
	}
	files.Alias(Dir(protocol.ExecutorRoot).files(), "/")
	return files, nil
}
