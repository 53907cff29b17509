package results

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

func TestArgumentsAndEnvironmentArriveByteForByte(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in := install(t, layout, "")
		awkward := []string{"", " ", "$(HOME)", "$$(HOME)", "${HOME}", "`id`", `\n"'`, "{{.TaskId}}", "two\nlines\r\n", "\x01\x7f\u2028é🚢", "*", "--"}
		large := strings.Repeat(`$(x)$$"é`, 13_000)
		script := tes.Executor{Image: in.Lab.Image, Workdir: "/new/work dir", Command: []string{"pwd && echo $0 >&2"}}

		record := in.Run(t, tes.Task{Executors: []tes.Executor{
			{Image: in.Lab.Image, Command: append([]string{"printf", "[%s]"}, awkward...)},
			{Image: in.Lab.UserImage, Command: []string{"env"}, Env: map[string]string{"ODD": strings.Join(awkward, "|"), "EMPTY": "", "a.b-c": "$(ODD)"}},
			{Image: in.Lab.Image, Command: []string{"sh", "-c", `printf %s "$1$2$LARGE" | sha256sum`, "sh", large, large}, Env: map[string]string{"LARGE": large}},
			script,
		}}, tes.Complete)

		got := harness.Streams(record.Status)
		assert.Equal(t, "["+strings.Join(awkward, "][")+"]", got[0].Stdout)
		for _, variable := range []string{"ODD=" + strings.Join(awkward, "|"), "EMPTY=", "a.b-c=$(ODD)"} {
			assert.Contains(t, "\n"+got[1].Stdout, "\n"+variable+"\n")
		}
		assert.NotContains(t, got[1].Stdout, "STOWAGE_")
		assert.Equal(t, fmt.Sprintf("%x  -\n", sha256.Sum256([]byte(large+large+large))), got[2].Stdout)
		assert.Equal(t, harness.Outcome{Stdout: "/new/work dir\n", Stderr: "/bin/sh\n"}, got[3])
	})
}

func TestAnImageNeedsNoShell(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in := install(t, layout, "")

		record := in.Run(t, tes.Task{Executors: []tes.Executor{{Image: in.Lab.StowageImage, Command: []string{"stowage", "--help"}}}}, tes.Complete)

		assert.Contains(t, harness.Streams(record.Status)[0].Stdout, "Usage:")
	})
}

func TestEachWayToFailHasItsExitCodeAndOutputsAreStillUploaded(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in := install(t, layout, "")
		dir, last, skipped := in.Dir(t), newGate(t), newGate(t)
		last.open()
		skipped.open()

		record := in.Run(t, tes.Task{
			Resources: tes.Resources{RAMGb: 0.0625},
			Outputs:   []tes.Output{{Path: "/out/partial", URL: dir + "/partial"}, {Path: "/out/final", URL: dir + "/final"}},
			Executors: []tes.Executor{
				{Image: in.Lab.Image, Command: []string{"no-such-aligner", "--fast"}, IgnoreError: true},
				{Image: in.Lab.Image, Command: []string{"sh", "-c", "kill -TERM $$"}, IgnoreError: true},
				in.Shell(last.pass + "; echo half >/out/partial; echo growing; exec tail /dev/zero"),
				in.Shell(skipped.pass + "; echo all >/out/final"),
			},
		}, tes.ExecutorError)

		got := harness.Streams(record.Status)
		require.Len(t, got, 3)
		assert.Equal(t, 127, got[0].ExitCode)
		assert.Contains(t, got[0].Stderr, "no-such-aligner")
		assert.Equal(t, 143, got[1].ExitCode)
		assert.Equal(t, harness.Outcome{Stdout: "growing\n", ExitCode: 137}, got[2])
		assert.Contains(t, record.Status.Reason, "out of memory")
		assert.Equal(t, 1, strings.Count(harness.Log(record.Status), "out of memory"))
		assert.Contains(t, harness.Log(record.Status), "/out/final was never written")
		assert.Equal(t, map[string]string{"partial": "half\n"}, harness.ReadFiles(t, dir))
		assert.Equal(t, []int{1, 0}, []int{last.count(), skipped.count()})
	})
}

func TestStreamsStayApartWithBoundedTailsWhateverTheyHold(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in := install(t, layout, "Worker: {LogTailSize: 4096}")
		dir := in.Dir(t)
		task := in.Script(
			`head -c 60000000 /dev/zero; printf '\377\376end'; printf '\200\r\n\033[0m' >&2`,
			`head -c 3000000 /dev/urandom | tee /out/copy; sleep 3600 &`,
		)
		task.Executors[1].Stdout = "/out/stream"
		task.Outputs = []tes.Output{{Path: "/out", URL: dir}}

		record := in.Run(t, task, tes.Complete)

		got, files := record.Status.Executors, harness.ReadFiles(t, dir)
		assert.Equal(t, tes.Excerpt{Offset: 60_000_005 - 4096, Data: append(make([]byte, 4091), "\xff\xfeend"...)}, got[0].Stdout)
		assert.Equal(t, "\x80\r\n\x1b[0m", string(got[0].Stderr.Data))
		require.Equal(t, sha256.Sum256([]byte(files["copy"])), sha256.Sum256([]byte(files["stream"])))
		assert.Equal(t, files["copy"][3_000_000-4096:], string(got[1].Stdout.Data))
		assert.Empty(t, got[1].Stderr.Data)
	})
}

func TestLogsFollowShowsOutputWhileTheExecutorStillRuns(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in := install(t, layout, "")
		dir, held := t.TempDir(), newGate(t)
		id := in.Submit(t, in.Script("echo first", "printf 'no newline yet'; echo careful >&2; "+held.pass+"; echo ', done'"))
		follow := in.Command(harness.Context(t), "stowage", "task", "logs", "-f", string(id))
		create := func(name string) *os.File {
			file, err := os.Create(dir + "/" + name)
			require.NoError(t, err)
			t.Cleanup(func() { assert.NoError(t, file.Close()) })
			return file
		}
		follow.Stdout, follow.Stderr = create("stdout"), create("stderr")
		require.NoError(t, follow.Start())

		// On a slow cluster the command has warnings of its own for stderr.
		shows := func(c assert.TestingT, stdout string) {
			streams := harness.ReadFiles(t, dir)
			assert.Equal(c, stdout, streams["stdout"])
			assert.Equal(c, 1, strings.Count(streams["stderr"], "careful\n"), streams["stderr"])
		}

		held.await(t, in, id, 1)
		harness.Eventually(t, func(c *assert.CollectT) { shows(c, "first\nno newline yet") })
		held.open()

		require.NoError(t, follow.Wait())
		shows(t, "first\nno newline yet, done\n")
		in.Finish(t, id, tes.Complete)
	})
}
