package runner

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/internal/runner/mounts"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// podReports is what each container of one Pod reported.
type podReports struct {
	worker    protocol.Report
	executors []protocol.Report
}

// pod runs a Pod's containers side by side, starting them as kubelet would. A
// stand-in takes the place of an executor's container.
func (f *fixture) pod(ctx context.Context, standIns map[int]func()) podReports {
	f.Helper()
	require.NoError(f, os.RemoveAll(f.dir.shared()))
	require.NoError(f, os.MkdirAll(f.dir.shared(), 0o777))
	program := filepath.Join(f.TempDir(), "program")
	require.NoError(f, os.WriteFile(program, []byte("program"), 0o600))
	if !f.hidesCgroup {
		plant(f.T, f.image, files{"sys/fs/cgroup/memory.events": "oom_kill 0\n"})
		defer os.RemoveAll(f.image + "/sys")
	}
	worker := Conductor{Worker: f.worker(), Shared: f.dir.shared(), Program: program, Manifest: f.manifest, Lineup: f.lineup}

	reports := podReports{executors: make([]protocol.Report, len(f.manifest.Task.Executors))}
	var containers sync.WaitGroup
	containers.Go(func() { reports.worker = worker.Conduct(ctx) })
	require.Zero(f, AwaitReady(ctx, f.dir.shared()))
	for i := range reports.executors {
		run := func() {
			reports.executors[i] = ExecInTurn(ctx, f.container(), protocol.Assignment{Executor: i, Expected: f.expected}, protocol.NewLogWriter(io.Discard))
		}
		if standIns[i] != nil {
			run = standIns[i]
		}
		containers.Go(run)
	}
	containers.Wait()
	return reports
}

func TestOnePodRunsExecutorsInOrderThenUploads(t *testing.T) {
	f := newFixture(t)
	f.inline("/in/a", "a")
	f.script(`mkdir -p $ROOT/out; cat $ROOT/in/a >$ROOT/out/all`)
	f.script(`echo b >>$ROOT/out/all`)
	f.output("/out/all", "all")

	assert.Empty(t, f.pod(t.Context(), nil).worker.Error)

	assert.Equal(t, files{"all": "ab\n"}, survey(t, f.store))
}

func TestAPodThatCannotTellWhetherMemoryRanOutLeavesTheUploadToTheWorkflow(t *testing.T) {
	f := newFixture(t)
	f.hidesCgroup = true
	f.script(`mkdir -p $ROOT/out; echo half >$ROOT/out/r`)
	f.output("/out/r", "r")

	assert.Equal(t, protocol.Report{Deferred: true}, f.pod(t.Context(), nil).worker)
	assert.Empty(t, survey(t, f.store))
}

func TestAFailureSkipsLaterExecutorsStillUploadsAndKeepsTheRecords(t *testing.T) {
	f := newFixture(t)
	f.script(`exit 2`).IgnoreError = true
	f.script(`mkdir -p $ROOT/out; echo ran >>$ROOT/runs; echo why >$ROOT/out/log; exit 3`)
	f.script(`echo later >$ROOT/out/log`)
	f.output("/out/log", "log")

	for range 2 {
		reports := f.pod(t.Context(), nil)
		assert.EqualValues(t, 2, reports.executors[0].ExitCode)
		assert.EqualValues(t, 3, reports.executors[1].ExitCode)
		assert.Equal(t, protocol.Report{Skipped: true}, reports.executors[2])
		assert.False(t, reports.worker.HeldBack, "its own file is no older one")
	}
	assert.Equal(t, files{"log": "why\n"}, survey(t, f.store))
	assert.Equal(t, "ran\n", survey(t, f.image)["runs"], "a second Pod must not run it again")
}

func TestAStagingErrorIsTheWorkersAndRunsNothing(t *testing.T) {
	f := newFixture(t)
	f.input("/in/a", "absent")
	f.script(`touch $ROOT/ran`)

	reports := f.pod(t.Context(), nil)

	assert.Contains(t, reports.worker.Error, "inputs[0]")
	assert.True(t, reports.executors[0].Interrupted)
	assert.NoFileExists(t, filepath.Join(f.image, "ran"))
}

func TestAnExecutorKilledWithItsStepIsRecordedAndNeverRunAgain(t *testing.T) {
	f := newFixture(t)
	f.script(`touch $ROOT/ran`)
	f.script(`touch $ROOT/later`)
	killed := func() {
		g := gates(f.dir.shared())
		done, err := g.hold(gateDone(0))
		if assert.NoError(t, err) {
			g.await(t.Context(), gateTurn(0))
			assert.NoError(t, done.file.Close())
		}
	}

	assert.True(t, f.pod(t.Context(), map[int]func(){0: killed}).executors[1].Skipped)
	assert.EqualValues(t, protocol.ExitKilled, f.pod(t.Context(), nil).executors[0].ExitCode)
	assert.Empty(t, survey(t, f.image))
}

func TestNoCommandRunsUntilEveryExecutorsContainerHasStarted(t *testing.T) {
	f := newFixture(t)
	f.script(`touch $ROOT/ran`)
	f.script(`true`)
	ctx, evict := context.WithCancel(t.Context())
	neverStarts := func() {
		gates(f.dir.shared()).await(ctx, gateStaged)
		evict()
	}

	reports := f.pod(ctx, map[int]func(){1: neverStarts})

	assert.True(t, reports.worker.Interrupted)
	assert.True(t, reports.executors[0].Interrupted)
	assert.Empty(t, survey(t, f.image))
}

func TestAFileThatIsMountedBeforeStagingIsFilledInPlace(t *testing.T) {
	f := newFixture(t)
	f.inline("/etc/a", "staged")
	f.script(`true`)
	f.lineup.Files = []string{"/etc/a"}
	require.NoError(t, makeSources(f.dir, f.lineup))
	mounted, err := os.Open(f.dir.files() + "/etc/a")
	require.NoError(t, err)
	defer mounted.Close()

	assert.Empty(t, f.pod(t.Context(), nil).worker.Error)

	content, err := io.ReadAll(mounted)
	require.NoError(t, err)
	assert.Equal(t, "staged", string(content))
}

func TestAnInputOfAnotherTypeThanItsMountOrCopyAssumedRunsNothing(t *testing.T) {
	for _, lineup := range []protocol.Lineup{{Files: []string{"/a"}}, {Copied: mounts.SetOf(0)}} {
		f := newFixture(t)
		plant(t, f.store, files{"dir/b": "b"})
		f.input("/a", "dir")
		f.script(`touch $ROOT/ran`)
		f.lineup = lineup

		assert.Equal(t, protocol.Report{Staged: true, Remount: true, Architecture: runtime.GOARCH, Inputs: mounts.Inputs{Mistyped: mounts.SetOf(0)}}, unmeasured(f.pod(t.Context(), nil).worker))
		assert.Empty(t, survey(t, f.image))

		f.lineup = protocol.Lineup{Dirs: []string{"/a"}}
		assert.False(t, f.pod(t.Context(), nil).worker.Remount)
		assert.FileExists(t, filepath.Join(f.image, "ran"))
	}
}

func TestAPodWhoseImageWasInspectedForAnotherArchitectureRunsNothing(t *testing.T) {
	f := newFixture(t)
	f.script(`touch $ROOT/ran`)
	f.lineup.Architectures = []string{runtime.GOARCH, "another"}

	assert.Equal(t, protocol.Report{Staged: true, Remount: true, Architecture: runtime.GOARCH}, unmeasured(f.pod(t.Context(), nil).worker))
	assert.Empty(t, survey(t, f.image))
}

func TestAPodThatMayRunAnotherImageThanWasInspectedStoresNothingAndLeavesAMark(t *testing.T) {
	mountTable := func(layers string) files {
		return files{"proc/sys/kernel/random/boot_id": "boot", "proc/self/mountinfo": "9 8 0:7 / / rw - overlay overlay rw,lowerdir=" + layers + ",upperdir=/u\n"}
	}
	inspected := t.TempDir()
	plant(t, inspected, mountTable("/2:/1"))
	for layers, known := range map[string]bool{"/2:/1": true, "/3:/1": false, "": false} {
		f := newFixture(t)
		f.expected = protocol.Expected{Digest: "sha256:a", Layers: []string{"", Inspect(inspected).Layers}}
		plant(t, f.image, mountTable(layers))
		f.script(`mkdir -p $ROOT/out; echo new >$ROOT/out/r`)
		f.output("/out/r", "r")

		assert.Equal(t, !known, f.pod(t.Context(), nil).worker.Deferred, layers)
		assert.Equal(t, known, len(survey(t, f.store)) > 0, layers)
		assert.Equal(t, !known, len(f.worker().Recover(t.Context()).Unconfirmed) > 0, layers)
	}
}
