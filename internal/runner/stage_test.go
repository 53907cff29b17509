package runner

import (
	"context"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

func TestStagePlacesInputsAndMakesEveryDirectoryButThatOfStdin(t *testing.T) {
	f := newFixture(t)
	plant(t, f.store, files{"one": "1", "dir/a/b": "2", "dir/empty/": ""})
	f.inline("/in/empty file", "")
	f.input("/in/one", "one")
	f.input("/in/dir", "dir")
	f.output("/out/*/x", "x").PathPrefix = "/out"
	f.manifest.Task.Volumes = []string{"/volume"}
	*f.executor("true") = tes.Executor{Workdir: "/work", Stdin: "/etc/passwd", Stdout: "/logs/out"}

	f.mustStage()

	assert.Equal(t, files{
		"in/empty file": "", "in/one": "1", "in/dir/a/b": "2", "in/dir/empty/": "",
		"out/": "", "volume/": "", "work/": "", "logs/": "",
	}, survey(t, f.dir.files()))
}

func TestStageOpensFilesToEveryUserWhateverTheUmask(t *testing.T) {
	f := newFixture(t)
	plant(t, f.store, files{"dir/data": "d", "dir/tool": "#!"})
	f.input("/in/dir", "dir")
	defer syscall.Umask(syscall.Umask(0o077))

	f.mustStage()

	for name, want := range map[string]fs.FileMode{
		"control": 0o755, "control/stowage-step": 0o755, "control/manifest.json": 0o644, "results": 0o777,
		"files": 0o777, "files/in": 0o777, "files/in/dir/data": 0o666, "files/in/dir/tool": 0o777,
	} {
		assert.Equal(t, want, permissions(t, string(f.dir), name), name)
	}
}

func TestANestedInputWinsInEitherOrder(t *testing.T) {
	for _, reversed := range []bool{false, true} {
		f := newFixture(t)
		plant(t, f.store, files{"outer/file": "old", "outer/dir/old": "old", "outer/parent": "old", "outer/kept": "kept", "inner/new": "new"})
		f.input("/in", "outer")
		f.inline("/in/file", "new")
		f.input("/in/dir", "inner")
		f.inline("/in/parent/child", "new")
		if reversed {
			slices.Reverse(f.manifest.Task.Inputs)
		}

		f.mustStage()

		assert.Equal(t, files{"in/file": "new", "in/dir/new": "new", "in/parent/child": "new", "in/kept": "kept"}, survey(t, f.dir.files()))
	}
}

func TestADuplicateInputIsFetchedOnceAndItsURLIsKeptFromExecutors(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer server.Close()
	f := newFixture(t)
	url := server.URL + "/a?signature=hush"
	f.manifest.Task.Inputs = []tes.Input{{Path: "/in/a", URL: url}, {Path: "/in//a", URL: url}}

	f.mustStage()

	assert.EqualValues(t, 1, requests.Load())
	assert.NotContains(t, survey(t, f.dir.control())[manifestFile], "hush")
}

func TestAFailedInputIsNamedWithItsCauseAndWithoutItsSecrets(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	f := newFixture(t)
	outside := t.TempDir()
	plant(t, outside, files{"secret": "s"})
	plant(t, f.store, files{"leaky/link": "-> " + outside + "/secret", "dangling": "-> nowhere"})
	require.NoError(t, syscall.Mkfifo(filepath.Join(f.store, "fifo"), 0o600))
	signed := strings.Replace(server.URL, "//", "//user:hush@", 1) + "/a?token=hush"

	for url, cause := range map[string]string{
		f.url("absent"):     "no such file",
		f.url("dangling"):   "link to nothing",
		f.url("fifo"):       "neither a regular file",
		f.url("leaky"):      "allowed",
		outside + "/secret": "allowed",
		"s3://bucket/key":   "GenericS3",
		signed:              server.URL + "/a to /in/b: the server answered 404",
	} {
		f.manifest.Task.Inputs = []tes.Input{{Path: "/in/a", Content: new("")}, {Path: "/in/b", URL: url}}
		report := f.stage()
		assert.Contains(t, report.Error, "inputs[1]")
		assert.Contains(t, report.Error, cause)
		assert.NotContains(t, report.Error, "hush")
	}
}

func TestADanglingLinkInsideADirectoryInputIsNamed(t *testing.T) {
	f := newFixture(t)
	plant(t, f.store, files{"dir/a": "a", "dir/link": "-> gone"})
	f.input("/in", "dir")

	assert.Contains(t, f.stage().Error, "dir/link is a link to nothing")
}

func TestAnInputKeepsItsTimeInTheWorkspaceAndInTheContainer(t *testing.T) {
	f, written := newFixture(t), time.Unix(1e9, 5)
	plant(t, f.store, files{"a": "a"})
	require.NoError(t, os.Chtimes(f.store+"/a", written, written))
	f.input("/in/a", "a")
	f.executor("true")

	f.run()

	for _, root := range []string{f.dir.files(), f.image} {
		info, err := os.Stat(root + "/in/a")
		require.NoError(t, err)
		assert.Equal(t, written.UTC(), info.ModTime().UTC())
	}
}

func TestAPathInsideAnInputThatTurnsOutToBeAFileIsAnError(t *testing.T) {
	for field, use := range map[string]func(*fixture){
		"inputs[1]":       func(f *fixture) { f.inline("/in/a/b", "") },
		"outputs[0].path": func(f *fixture) { f.output("/in/a/b", "b") },
	} {
		f := newFixture(t)
		plant(t, f.store, files{"a": "a"})
		f.input("/in/a", "a")
		use(f)
		assert.Contains(t, f.stage().Error, field)
	}
}

func TestStageRepairsAnUnfinishedRunAndLeavesAFinishedOneAlone(t *testing.T) {
	f := newFixture(t)
	f.inline("/in/a", "whole")
	plant(t, f.dir.files(), files{"in/a": "a longer torn write"})
	f.mustStage()
	assert.Equal(t, files{"in/a": "whole"}, survey(t, f.dir.files()))

	plant(t, f.dir.files(), files{"in/a": "edited by an executor"})
	f.mustStage()
	assert.Equal(t, files{"in/a": "edited by an executor"}, survey(t, f.dir.files()))
}

func TestStageThatIsStoppedMidDownloadIsInterruptedAndNotFailed(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		stop()
		<-r.Context().Done()
	}))
	defer server.Close()
	f := newFixture(t)
	f.manifest.Task.Inputs = []tes.Input{{Path: "/in/a", URL: server.URL}}

	assert.Equal(t, protocol.Report{Interrupted: true}, unmeasured(f.worker().Stage(ctx, os.DevNull, f.manifest)))
}
