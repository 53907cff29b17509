package results

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

func TestFilesSitAnywhereWithoutHidingTheImagesOwn(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in := install(t, layout, "")
		source, dir := in.Dir(t), in.Dir(t)
		harness.WriteFiles(t, source, map[string]string{"tool": "#!/bin/sh\necho tool\n", "conf/a": "conf\n"})
		require.NoError(t, os.Chmod(source+"/tool", 0o755))
		asUser := in.Shell(`test "$(id -u)" = 1000; test -s /app/shipped.txt
			cat /top /etc/setting /app/given /top.out /etc/report /deep/private/key >/app/seen
			tool >>/app/seen; echo user >>/deep/private/key; echo 1 >/app/a.part; echo 2 >/app/b.part`)
		asUser.Image = in.Lab.UserImage

		in.Run(t, tes.Task{
			Inputs: []tes.Input{
				inline("/top", "top\n"), inline("/etc/setting", "setting\n"), inline("/app/given", "given\n"),
				inline("/etc/report", "report\n"), inline("/top.out", "old\n"),
				{Path: "/bin/tool", URL: source + "/tool"}, {Path: "/etc/conf.d", URL: source + "/conf", Type: tes.Directory},
			},
			Outputs: []tes.Output{
				{Path: "/top.out", URL: dir + "/top.out"}, {Path: "/etc/report", URL: dir + "/report"}, {Path: "/bin/built", URL: dir + "/built"},
				{Path: "/fresh", URL: dir + "/fresh"}, {Path: "/app/seen", URL: dir + "/seen"}, {Path: "/deep/private", URL: dir + "/private"},
				{Path: "/app/*.part", PathPrefix: "/app", URL: dir + "/parts"},
			},
			Executors: []tes.Executor{
				in.Shell(`test -s /etc/passwd; tool >/bin/built; cat /etc/conf.d/a >/top.out; echo more >>/etc/report; echo fresh >/fresh
					umask 077; mkdir /deep/private; echo root >/deep/private/key`),
				asUser,
				in.Shell(`cat /bin/built /app/b.part >>/fresh`),
			},
		}, tes.Complete)

		assert.Equal(t, map[string]string{
			"top.out": "conf\n", "report": "report\nmore\n", "built": "tool\n", "fresh": "fresh\ntool\n2\n", "private/key": "root\nuser\n",
			"seen": "top\nsetting\ngiven\nconf\nreport\nmore\nroot\ntool\n", "parts/a.part": "1\n", "parts/b.part": "2\n",
		}, harness.ReadFiles(t, dir))
	})
}

func TestAnOrdinaryUserWritesItsRedirectsVolumesAndWorkdirAnywhere(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in := install(t, layout, "")
		dir := in.Dir(t)

		record := in.Run(t, tes.Task{
			Volumes: []string{"/scratch"},
			Inputs:  []tes.Input{inline("/question", "why\n"), inline("/tmp/hint", "because\n")},
			Outputs: []tes.Output{
				{Path: "/answer", URL: dir + "/answer"}, {Path: "/etc/errors", URL: dir + "/errors"}, {Path: "/tmp/note", URL: dir + "/note"},
				{Path: "/scratch/kept", URL: dir + "/kept"}, {Path: "/app/shipped.txt", URL: dir + "/shipped"},
			},
			Executors: []tes.Executor{{
				Image: in.Lab.UserImage, Workdir: "/app", Stdin: "/question", Stdout: "/answer", Stderr: "/etc/errors",
				Command: []string{"sh", "-ec", "cat; ls >&2; cp /tmp/hint /tmp/note; ls -A /scratch; echo kept >/scratch/kept; echo changed >shipped.txt"},
			}},
		}, tes.Complete)

		assert.Equal(t, map[string]string{
			"answer": "why\n", "errors": "shipped.txt\n", "note": "because\n", "kept": "kept\n", "shipped": "changed\n",
		}, harness.ReadFiles(t, dir), harness.Log(record.Status))
	})
}

func TestAFileOfTheImageCanBeAnOutputTypedAsADirectory(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in := install(t, layout, "")
		dir := in.Dir(t)
		task := in.Script("echo rewritten >/etc/passwd")
		task.Outputs = []tes.Output{{Path: "/etc/passwd", URL: dir + "/passwd", Type: tes.Directory}}

		in.Run(t, task, tes.Complete)

		assert.Equal(t, map[string]string{"passwd": "rewritten\n"}, harness.ReadFiles(t, dir))
	})
}

func TestRequireOutputsFailsATaskWhoseWildcardHasNoMatch(t *testing.T) {
	t.Parallel()
	in := install(t, storageconfig.LayoutPod, "Worker: {RequireOutputs: true}")
	dir := in.Dir(t)
	task := in.Script("echo here >/out/present")
	task.Outputs = []tes.Output{{Path: "/out/*.absent", PathPrefix: "/out", URL: dir}, {Path: "/out/present", URL: dir + "/present"}}

	record := in.RunKept(t, task, tes.SystemError)

	assert.Contains(t, record.Status.Reason, "/out/*.absent")
	assert.Equal(t, map[string]string{"present": "here\n"}, harness.ReadFiles(t, dir))
}

func TestAHundredThousandOutputFilesAreAllStored(t *testing.T) {
	t.Parallel()
	in := install(t, storageconfig.LayoutPod, "")
	dir := in.Dir(t)
	task := in.Script(`for d in $(seq 100); do mkdir /out/$d; cd /out/$d; for f in $(seq 1000); do : >$f; done; echo $d >1000; done`)
	task.Outputs = []tes.Output{{Path: "/out", URL: dir, Type: tes.Directory}}

	record := in.Run(t, task, tes.Complete)

	for d := 1; d <= 100; d++ {
		entries, err := os.ReadDir(fmt.Sprint(dir, "/", d))
		require.NoError(t, err)
		require.Len(t, entries, 1000)
		last, err := os.ReadFile(fmt.Sprint(dir, "/", d, "/1000"))
		require.NoError(t, err)
		require.Equal(t, fmt.Sprintln(d), string(last))
	}
	assert.Contains(t, harness.Log(record.Status), "uploaded 100000 files")
	assert.NotEmpty(t, record.Status.Outputs)
}
