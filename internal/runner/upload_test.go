package runner

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// upload stages the task, and uploads as if executors had left these files.
func (f *fixture) upload(written files) protocol.Report {
	f.Helper()
	f.mustStage()
	plant(f.T, f.dir.files(), written)
	return f.worker().Upload(f.Context(), f.manifest)
}

func TestADirectoryIsUploadedWhateverItsTypeAndListedFileByFile(t *testing.T) {
	f := newFixture(t)
	f.output("/out/d", "d").Type = tes.File
	f.output("/out/named", "into/")

	report := f.upload(files{"out/d/e/f": "xy", "out/d/empty/": "", "out/named": ""})

	assert.Equal(t, protocol.Report{Outputs: []tes.OutputFileLog{
		{URL: f.url("d/e/f"), Path: "/out/d/e/f", SizeBytes: "2"},
		{URL: f.url("into/named"), Path: "/out/named", SizeBytes: "0"},
	}}, unmeasured(report))
	assert.EqualValues(t, 2, report.Usage.OutputBytes)
	assert.Equal(t, files{"d/e/f": "xy", "d/empty/": "", "into/named": ""}, survey(t, f.store))
}

func TestWildcardMatchesLoseTheirPrefix(t *testing.T) {
	f := newFixture(t)
	f.output("/work/*/[!x]*.bam", "bams/").PathPrefix = "/work/"
	f.output("/work/s*", "rest").PathPrefix = "/work/s"

	report := f.upload(files{"work/s1/a.bam": "1", "work/t/x.bam": "2", "work/t/.b.bam": "3", "work/.u/a.bam": "4"})

	assert.Empty(t, report.Error)
	assert.Equal(t, files{"bams/s1/a.bam": "1", "rest/1/a.bam": "1"}, survey(t, f.store))
}

func TestAMatchCannotClimbOutOfItsURL(t *testing.T) {
	f := newFixture(t)
	f.output("/out/a*", "mine").PathPrefix = "/out/a"

	assert.Contains(t, f.upload(files{"out/a../theirs": "x"}).Error, "outputs[0]")
	assert.Empty(t, survey(t, f.store))
}

func TestWhoMayLeaveAnOutputUnwritten(t *testing.T) {
	optional := func(f *fixture) {
		f.manifest.Task.Resources.BackendParameters = map[string]string{"optional_outputs": "true"}
	}
	nextflow := func(f *fixture) { f.inline("/out/.command.run", "") }
	older := func(f *fixture) { plant(f.T, f.store, files{"maybe": "older"}) }
	required := func(f *fixture) { f.manifest.RequireOutputs = true }
	for name, c := range map[string]struct {
		given       []func(*fixture)
		fails, says string
	}{
		"no ordinary task":             {fails: "/out/maybe was never written", says: "nothing matches /out/*.bam"},
		"one that says so":             {given: []func(*fixture){optional}, says: "/out/maybe was never written, which optional_outputs allows"},
		"an engine's":                  {given: []func(*fixture){nextflow}, says: "Nextflow"},
		"none above an older file":     {given: []func(*fixture){optional, older}, fails: "/out/maybe was never written, and an older file"},
		"no engine's that is the same": {given: []func(*fixture){nextflow, older}, fails: "an older file"},
		"no engine's if required":      {given: []func(*fixture){nextflow, required}, fails: "never written; outputs[1]: nothing matches"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.output("/out/maybe", "maybe")
			f.output("/out/*.bam", "bams").PathPrefix = "/out"
			f.output("/out/sure", "sure")
			for _, apply := range c.given {
				apply(f)
			}

			report := f.upload(files{"out/sure": "y"})

			assert.Equal(t, c.fails == "", report.Error == "", report.Error)
			assert.Contains(t, report.Error, c.fails)
			assert.Contains(t, notes(report), c.says)
			assert.Equal(t, "y", survey(t, f.store)["sure"])
		})
	}
}

func TestAfterAFailureNothingIsReplaced(t *testing.T) {
	f := newFixture(t)
	f.attempt.Failed = true
	plant(t, f.store, files{"out/old": "good", "out/same": "same"})
	f.output("/out", "out")
	f.output("/absent", "absent")

	report := f.upload(files{"out/old": "half", "out/same": "same", "out/new": "new"})

	assert.Equal(t, files{"out/old": "good", "out/same": "same", "out/new": "new"}, survey(t, f.store))
	assert.Empty(t, report.Error)
	assert.True(t, report.HeldBack)
	assert.Regexp(t, "^outputs.0.: /out/old is held back", notes(report))
	assert.Len(t, report.Outputs, 2)
}

func TestADirectoryAmongOlderFilesSaysSoAndDeletesNone(t *testing.T) {
	f := newFixture(t)
	plant(t, f.store, files{"mixed/old": "old", "replaced/a": "old"})
	f.output("/out", "mixed")
	f.output("/out", "replaced")

	report := f.upload(files{"out/a": "a"})

	assert.Equal(t, files{"mixed/old": "old", "mixed/a": "a", "replaced/a": "a"}, survey(t, f.store))
	assert.Equal(t, []string{"outputs[0]: the directory /out landed among older files, such as " + f.url("mixed/old") + "; none was deleted"}, report.Notes)
}

func TestADirectoryThatOnlyStagingMadeWasNeverWritten(t *testing.T) {
	optional := map[string]string{"optional_outputs": "true"}
	for name, c := range map[string]struct {
		script, workdir string
		parameters      map[string]string
		older           files
		inside          string
		fails           string
	}{
		"nothing touches it":                    {script: "true", fails: "the directory /out was never written"},
		"staging made a directory in it":        {script: "true", inside: "/out/a/b/*.log", fails: "the directory /out was never written"},
		"it is optional, above a dangling link": {script: "true", parameters: optional, older: files{"out/link": "-> nowhere"}, fails: "is unknown"},
		"the command touches it":                {script: "touch $ROOT/out"},
		"the command makes it again":            {script: "rmdir $ROOT/out; mkdir $ROOT/out"},
		"it is the working directory":           {script: "true", workdir: "/out"},
		"it is optional":                        {script: "true", parameters: optional},
		"it is optional, above old files":       {script: "true", parameters: optional, older: files{"out/old": "old"}, fails: "older files such as"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			plant(t, f.store, c.older)
			f.output("/out", "out").Type = tes.Directory
			if c.inside != "" {
				f.output(c.inside, "logs").PathPrefix = "/out"
			}
			f.script(c.script).Workdir, f.manifest.Task.Resources.BackendParameters = c.workdir, c.parameters
			require.Empty(t, f.run().Error)

			report := f.worker().Upload(t.Context(), f.manifest)

			if c.fails == "" {
				assert.Empty(t, report.Error)
				assert.Equal(t, files{"out/": ""}, survey(t, f.store))
				return
			}
			assert.Contains(t, report.Error, c.fails)
			assert.Len(t, survey(t, f.store), len(c.older))
		})
	}
}

func TestAnOutputsURLIsDecodedOnlyIfItsPathShowsTheEncoding(t *testing.T) {
	f := newFixture(t)
	f.output("/out/a b", "x%231/a%20b")
	f.output("/out/c%20d", "c%20d")

	report := f.upload(files{"out/a b/50%": "1", "out/c%20d": "2"})

	assert.Equal(t, files{"x#1/a b/50%": "1", "c%20d": "2"}, survey(t, f.store))
	assert.Equal(t, f.url("x%231/a%20b/50%25"), report.Outputs[0].URL)
}

func TestLinksAreFollowedOnlyToTheTasksOwnFiles(t *testing.T) {
	f := newFixture(t)
	workers := t.TempDir()
	plant(t, workers, files{"token": "secret"})
	f.inline("/in/a", "own")
	f.output("/out", "out")
	f.output("/direct", "direct")
	f.mustStage()
	plant(t, f.dir.files(), files{"out/": ""})
	require.NoError(t, syscall.Mkfifo(filepath.Join(f.dir.files(), "out/fifo"), 0o600))

	report := f.upload(files{
		"out/absolute": "-> /in/a", "out/relative": "-> ../in/a", "out/dir": "-> /in", "out/long": "-> /.stowage/files/in/a",
		"out/worker": "-> " + workers + "/token", "out/control": "-> ../../control/manifest.json",
		"out/self": "-> self", "out/parent": "-> ..", "direct": "-> " + workers,
	})

	assert.Regexp(t, `^outputs\[1\]: not stored: /direct [^;]*; only the task's own files can be outputs$`, report.Error)
	assert.Equal(t, files{"out/absolute": "own", "out/relative": "own", "out/dir/a": "own", "out/long": "own"}, survey(t, f.store))
	for _, name := range []string{"/out/worker", "/out/control", "/out/self", "/out/parent", "/out/fifo"} {
		assert.Contains(t, notes(report), name)
	}
}

func TestOneFailedOutputDoesNotStopTheOthers(t *testing.T) {
	f := newFixture(t)
	f.output("/out/a", "").URL = filepath.Join(t.TempDir(), "a")
	f.output("/out/b", "b")

	report := f.upload(files{"out/a": "a", "out/b": "b"})

	assert.Regexp(t, `^outputs\[0\]: upload /out/a to .*allowed`, report.Error)
	assert.Equal(t, files{"b": "b"}, survey(t, f.store))
	assert.Len(t, report.Outputs, 1)
}

func TestAnOutputWhoseDestinationKeepsFailingIsGivenUp(t *testing.T) {
	f := newFixture(t)
	f.output("/many", "").URL = t.TempDir()
	f.output("/one", "one")
	written := files{"one": "1"}
	for i := range 2 * maxFailuresInARow {
		written[fmt.Sprint("many/", i)] = ""
	}

	report := f.upload(written)

	assert.Contains(t, notes(report), "outputs[0]: gave up")
	assert.Regexp(t, `and \d+ more$`, report.Error)
	assert.Equal(t, files{"one": "1"}, survey(t, f.store))
}

func TestOverlappingOutputsAndAnInputAsOutputAreEachStoredOnce(t *testing.T) {
	f := newFixture(t)
	plant(t, f.store, files{"run/script": "script"})
	f.input("/run/script", "run/script")
	f.output("/run/script", "").URL = f.store + "/run/script"
	f.output("/run", "run")
	f.output("/run/rc", "copy")
	f.output("/other", "copy")

	report := f.upload(files{"run/rc": "0", "other": "rival"})

	assert.Equal(t, files{"run/script": "script", "run/rc": "0", "copy": "0"}, survey(t, f.store))
	assert.Len(t, report.Outputs, 3)
	assert.Contains(t, report.Error, "outputs[3]: not stored: /other would replace another output")
}

func TestMoreFilesThanAReportHoldsAreAllStoredAndCounted(t *testing.T) {
	const count = 600
	f := newFixture(t)
	f.output("/out", "out")
	written := files{}
	for i := range count {
		written[fmt.Sprint("out/", strings.Repeat("n", 240), i)] = "xy"
	}

	report := f.upload(written)

	assert.Len(t, survey(t, f.store), count)
	assert.Less(t, len(report.Outputs), count)
	assert.Equal(t, report, report.Bounded(0))
	assert.Contains(t, notes(report), "uploaded 600 files of 1200 bytes")
}

func TestAStoppedUploadIsInterrupted(t *testing.T) {
	f := newFixture(t)
	f.inline("/a", "a")
	f.output("/a", "a")
	f.mustStage()
	ctx, stop := context.WithCancel(t.Context())
	stop()

	assert.Equal(t, protocol.Report{Interrupted: true}, unmeasured(f.worker().Upload(ctx, f.manifest)))
}

func TestWipeRemovesTheDirectoryFollowsNoLinkAndAcceptsAbsence(t *testing.T) {
	volume := t.TempDir()
	plant(t, volume, files{"other/kept": "k", "task/files/locked/a": "a", "task/files/link": "-> ../../other", "alias": "-> other"})
	require.NoError(t, os.Chmod(volume+"/task/files/locked", 0o500))

	for _, name := range []string{"/task", "/task", "/alias", "/absent/task"} {
		assert.Zero(t, Wipe(Dir(volume+name)))
	}
	assert.NotEmpty(t, Wipe(Dir(volume+"/")).Error)

	assert.Equal(t, files{"other/kept": "k"}, survey(t, volume))
}
