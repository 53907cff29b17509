package runner

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// fixture is a task with a directory, a store that its file URLs may name, and
// an image. The image is a plain directory that commands know as $ROOT.
type fixture struct {
	*testing.T
	dir          Dir
	store, image string
	manifest     protocol.Manifest
	attempt      protocol.Attempt
	expected     protocol.Expected
	lineup       protocol.Lineup
	// hidesCgroup leaves the executors of a Pod with no count of kills for want of memory.
	hidesCgroup bool
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	// A socket's path is short, and t.TempDir's holds the test's name.
	volume, err := os.MkdirTemp("", "step") //nolint:usetesting // As above.
	require.NoError(t, errors.Join(err, os.Chmod(volume, 0o755)))
	t.Cleanup(func() { _ = os.RemoveAll(volume) })
	f := &fixture{T: t, dir: Dir(filepath.Join(volume, "task")), store: t.TempDir(), image: t.TempDir()}
	f.manifest = protocol.Manifest{
		Version:   protocol.Version,
		Task:      tes.Task{ID: "task"},
		TailBytes: 1 << 10,
		Transfers: protocol.Transfers{Parallel: 4, AllowedDirs: []string{f.store}},
	}
	return f
}

func (f *fixture) url(name string) string { return "file://" + f.store + "/" + name }

func (f *fixture) input(path, name string) {
	f.manifest.Task.Inputs = append(f.manifest.Task.Inputs, tes.Input{Path: path, URL: f.url(name)})
}

func (f *fixture) inline(path, content string) {
	f.manifest.Task.Inputs = append(f.manifest.Task.Inputs, tes.Input{Path: path, Content: &content})
}

func (f *fixture) output(path, name string) *tes.Output {
	f.manifest.Task.Outputs = append(f.manifest.Task.Outputs, tes.Output{Path: path, URL: f.url(name)})
	return &f.manifest.Task.Outputs[len(f.manifest.Task.Outputs)-1]
}

func (f *fixture) executor(command ...string) *tes.Executor {
	f.manifest.Task.Executors = append(f.manifest.Task.Executors, tes.Executor{Image: "image", Command: command})
	return &f.manifest.Task.Executors[len(f.manifest.Task.Executors)-1]
}

func (f *fixture) script(text string) *tes.Executor { return f.executor("sh", "-c", text) }

func (f *fixture) worker() Worker {
	return Worker{Root: f.dir, Attempt: f.attempt, Log: protocol.NewLogWriter(io.Discard)}
}

func (f *fixture) stage() protocol.Report {
	program := filepath.Join(f.TempDir(), "program")
	require.NoError(f, os.WriteFile(program, []byte("program"), 0o600))
	return f.worker().Stage(f.Context(), program, f.manifest)
}

func (f *fixture) mustStage() {
	f.Helper()
	require.Empty(f, f.stage().Error)
}

func (f *fixture) container() Container {
	return Container{Root: f.image, Task: f.worker().dir(), Attempt: f.attempt, Env: []string{"PATH=" + os.Getenv("PATH"), "ROOT=" + f.image}}
}

// exec runs an executor with no mounts, so that every path is carried.
func (f *fixture) exec(index int) protocol.Report {
	report, _ := f.execLogged(f.Context(), index)
	return report
}

func (f *fixture) execLogged(ctx context.Context, index int) (protocol.Report, *bytes.Buffer) {
	var log bytes.Buffer
	return Exec(ctx, f.container(), protocol.Assignment{Executor: index}, protocol.NewLogWriter(&log)), &log
}

// run stages the task and runs its first executor.
func (f *fixture) run() protocol.Report {
	f.Helper()
	f.mustStage()
	return f.exec(0)
}

// files describes a tree. A name that ends in "/" is a directory, content that
// starts with "-> " is a link, and content that starts with "#!" is executable.
type files map[string]string

func plant(t *testing.T, root string, tree files) {
	t.Helper()
	for name, content := range tree {
		at := filepath.Join(root, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(at), 0o755))
		switch target, link := strings.CutPrefix(content, "-> "); {
		case strings.HasSuffix(name, "/"):
			require.NoError(t, os.MkdirAll(at, 0o755))
		case link:
			require.NoError(t, os.Symlink(target, at))
		case strings.HasPrefix(content, "#!"):
			require.NoError(t, os.WriteFile(at, []byte(content), 0o755))
		default:
			require.NoError(t, os.WriteFile(at, []byte(content), 0o644))
		}
	}
}

// survey reverses plant, listing only those directories that are empty.
func survey(t *testing.T, root string) files {
	t.Helper()
	found := files{}
	require.NoError(t, filepath.WalkDir(root, func(at string, entry fs.DirEntry, err error) error {
		if err != nil || at == root {
			return err
		}
		name := strings.TrimPrefix(at, root+"/")
		delete(found, filepath.Dir(name)+"/")
		switch {
		case entry.IsDir():
			found[name+"/"] = ""
		case entry.Type() == fs.ModeSymlink:
			target, err := os.Readlink(at)
			found[name] = "-> " + target
			return err
		default:
			content, err := os.ReadFile(at)
			found[name] = string(content)
			return err
		}
		return nil
	}))
	return found
}

func permissions(t *testing.T, parts ...string) fs.FileMode {
	t.Helper()
	info, err := os.Stat(filepath.Join(parts...))
	require.NoError(t, err)
	return info.Mode().Perm()
}

func notes(report protocol.Report) string { return strings.Join(report.Notes, "\n") }

func unmeasured(report protocol.Report) protocol.Report {
	report.StartTime, report.EndTime, report.Usage = time.Time{}, time.Time{}, protocol.Usage{}
	return report
}
