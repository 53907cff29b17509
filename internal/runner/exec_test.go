package runner

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

func TestArgumentsAndEnvironmentArriveByteForByte(t *testing.T) {
	f := newFixture(t)
	odd := []string{"$$", "$(A)", "it's", "a  b", "", "é\n\\"}
	f.executor(append([]string{"printf", "[%s]"}, odd...)...)
	f.executor("/usr/bin/env").Env = map[string]string{"BOTH": "$(x)\n", "EMPTY": ""}
	assert.Equal(t, "["+strings.Join(odd, "][")+"]", f.run().Stdout.Text())

	container := f.container()
	container.Env = []string{"BOTH=image", "KEPT=1", protocol.EnvAssignment + "_0=ours"}
	report := Exec(t.Context(), container, protocol.Assignment{Executor: 1}, protocol.NewLogWriter(t.Output()))
	assert.Equal(t, "KEPT=1\nBOTH=$(x)\n\nEMPTY=\n", report.Stdout.Text())
}

func TestACommandEndsAsItWouldUnderAShell(t *testing.T) {
	for name, c := range map[string]struct {
		command        []string
		code           int32
		stdout, stderr string
	}{
		"its own exit code":                 {command: []string{"sh", "-c", "exit 3"}, code: 3},
		"death by signal":                   {command: []string{"sh", "-c", "kill -KILL $$"}, code: 137},
		"a single string with whitespace":   {command: []string{"echo one | tr o O"}, stdout: "One\n"},
		"a long single string with a slash": {command: []string{": /" + strings.Repeat("x", 5000) + "; echo ok"}, stdout: "ok\n"},
		"a program with a space":            {command: []string{"my tool"}, stdout: "mine\n"},
		"a path from the workdir":           {command: []string{"./bin/my tool"}, stdout: "mine\n"},
		"a script with no shebang":          {command: []string{"bare", "a b"}, stdout: "a b\n"},
		"a missing command":                 {command: []string{"absent"}, code: 127, stderr: "not found"},
		"a missing command with arguments":  {command: []string{"echo one", "two"}, code: 127, stderr: "not found"},
		"a missing interpreter":             {command: []string{"orphan"}, code: 127, stderr: "interpreter"},
		"a file that is not executable":     {command: []string{"data"}, code: 126, stderr: "not an executable"},
		"a directory":                       {command: []string{"./bin"}, code: 126, stderr: "not an executable"},
		"a program for another machine":     {command: []string{"foreign"}, code: 126, stderr: "format"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			bin := filepath.Join(f.image, "work/bin")
			plant(t, bin, files{"my tool": "#!/bin/sh\necho mine", "orphan": "#!/absent\n", "data": "text"})
			require.NoError(t, os.WriteFile(filepath.Join(bin, "bare"), []byte(`echo "$1"`), 0o755))
			require.NoError(t, os.WriteFile(filepath.Join(bin, "foreign"), []byte("\x7fELF\x00\x00"), 0o755))
			executor := f.executor(c.command...)
			executor.Workdir, executor.Env = "/work", map[string]string{"PATH": "bin:/usr/bin:/bin"}

			report := f.run()

			assert.Empty(t, report.Error)
			assert.Equal(t, c.code, report.ExitCode)
			assert.Equal(t, c.stdout, report.Stdout.Text())
			assert.Contains(t, report.Stderr.Text(), c.stderr)
			assert.Contains(t, notes(report), c.stderr)
		})
	}
}

func TestStreamsStayApartAndReachTheLogWhole(t *testing.T) {
	f := newFixture(t)
	f.script(`cat; head -c 300000 /dev/zero; printf '\377end\n'; echo err >&2`)
	f.mustStage()
	want := strings.Repeat("\x00", 300000) + "\xffend\n"

	report, log := f.execLogged(t.Context(), 0)

	stdout, stderr, _, err := protocol.ReadPage(log, protocol.Offsets{}, 1<<20)
	require.NoError(t, err)
	assert.Equal(t, want, string(stdout.Data))
	assert.Equal(t, "err\n", stderr.Text())
	assert.Equal(t, want[len(want)-f.manifest.TailBytes:], string(report.Stdout.Data))
	assert.EqualValues(t, len(want), report.Stdout.End())
	assert.Equal(t, "err\n", report.Stderr.Text())
}

func TestBothStreamsCanGoToOneFileAndStillHaveATail(t *testing.T) {
	f := newFixture(t)
	f.inline("/in/my reads", "b\na\n")
	executor := f.script("sort; echo err >&2; echo last")
	executor.Stdin, executor.Stdout, executor.Stderr = "/in/my reads", "/out/log", "/out//log"
	f.mustStage()

	report, log := f.execLogged(t.Context(), 0)

	assert.Equal(t, "a\nb\nerr\nlast\n", survey(t, f.dir.files())["out/log"])
	assert.Equal(t, "a\nb\nerr\nlast\n", report.Stdout.Text())
	assert.Empty(t, log.String())
}

func TestAMissingStdinIsAnErrorThatNamesTheField(t *testing.T) {
	f := newFixture(t)
	f.executor("cat").Stdin = "/absent"

	assert.Contains(t, f.run().Error, "executors[0].stdin")
}

func TestAFinishedExecutorIsReplayedAndNotRunAgain(t *testing.T) {
	f := newFixture(t)
	f.script("echo ran >>$ROOT/count; echo out; exit 3")

	first := f.run()

	assert.Equal(t, first, f.exec(0))
	assert.Equal(t, files{"count": "ran\n"}, survey(t, f.image))
}

func TestATornRecordIsNoRecord(t *testing.T) {
	f := newFixture(t)
	f.executor("echo", "ran")
	f.mustStage()
	plant(t, f.dir.results(), files{"task-0.json": `{"report":{"exitCo`})

	assert.Equal(t, "ran\n", f.exec(0).Stdout.Text())
}

func TestAnInterruptedCommandIsSignalledAndLeavesNoRecord(t *testing.T) {
	for name, c := range map[string]struct{ trap, stdout string }{
		"that stops":            {trap: "echo stopping; exit 0", stdout: "stopping\n"},
		"that ignores a signal": {trap: ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.script("trap '" + c.trap + "' TERM; sleep 600 & touch $ROOT/ready; wait")
			f.mustStage()
			ctx, stop := context.WithCancel(t.Context())
			go func() {
				defer stop()
				assert.EventuallyWithT(t, func(c *assert.CollectT) { assert.FileExists(c, f.image+"/ready") }, time.Minute, 5*time.Millisecond)
			}()

			report, _ := f.execLogged(ctx, 0)

			assert.True(t, report.Interrupted)
			assert.Equal(t, c.stdout, report.Stdout.Text())
			assert.Empty(t, survey(t, f.dir.results()))
		})
	}
}

func TestABackgroundChildThatHoldsAStreamDoesNotHoldUpTheResult(t *testing.T) {
	f := newFixture(t)
	f.script("sleep 3600 & echo done")

	assert.Equal(t, "done\n", f.run().Stdout.Text())
}

func TestOutOfMemoryIsARiseInTheCgroupsCount(t *testing.T) {
	for file, groups := range map[string]string{
		"memory.events":                   "0::/\n",
		"pod/memory.events":               "0::/pod\n",
		"memory/memory.oom_control":       "4:memory:/not/mounted\n0::/\n",
		"memory/pod/c/memory.oom_control": "5:cpu:/other\n4:memory:/pod/c\n",
	} {
		f := newFixture(t)
		plant(t, f.image, files{"proc/self/cgroup": groups, "sys/fs/cgroup/" + file: "oom_kill_disable 0\noom_kill 1\n"})
		f.script("exit 137")
		f.script("echo oom_kill 2 >$ROOT/sys/fs/cgroup/" + file + "; exit 0")

		assert.False(t, f.run().OutOfMemory, file)
		survivor := f.exec(1)
		assert.True(t, survivor.OutOfMemory, file)
		assert.EqualValues(t, 137, survivor.ExitCode, file)
	}
}
