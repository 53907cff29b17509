package results

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

func TestAnOutputThatCannotBeStoredFailsTheTaskAndTheOthersAreStored(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in := install(t, layout, "")
		run, wait := sideBySide(t)
		defer wait()

		for name, script := range map[string]string{
			"it was never written":          "true",
			"it is a FIFO":                  "mkfifo /out/bad",
			"it links to the image's file":  "ln -s /etc/passwd /out/bad",
			"it links to a process's state": "ln -s /proc/self/environ /out/bad",
		} {
			run(name, func(t *testing.T) {
				dir := in.Dir(t)
				task := in.Script(script + "; echo good >/out/good")
				task.Outputs = []tes.Output{{Path: "/out/bad", URL: dir + "/bad"}, {Path: "/out/good", URL: dir + "/good"}}

				assert.Contains(t, in.RunKept(t, task, tes.SystemError).Status.Reason, "/out/bad")
				assert.Equal(t, map[string]string{"good": "good\n"}, harness.ReadFiles(t, dir))
			})
		}

		run("it is a directory that nothing touched", func(t *testing.T) {
			dir := in.Dir(t)
			task := in.Script("touch /out/meant /etc/meant")
			task.Executors[0].Workdir = "/work"
			for _, path := range []string{"/out/bad", "/out/meant", "/etc/bad", "/etc/meant", "/work"} {
				task.Outputs = append(task.Outputs, tes.Output{Path: path, URL: dir + path, Type: tes.Directory})
			}

			reason := in.RunKept(t, task, tes.SystemError).Status.Reason

			assert.Equal(t, []string{"/out/bad", "/etc/bad"}, regexp.MustCompile(`/[a-z/]+`).FindAllString(reason, -1), reason)
			for _, path := range []string{"/out/meant", "/etc/meant", "/work"} {
				assert.DirExists(t, dir+path)
			}
			assert.NoDirExists(t, dir+"/out/bad")
		})

		run("it is a second file for one URL", func(t *testing.T) {
			dir := in.Dir(t)
			task := in.Script("echo first >/out/a/same; echo second >/out/b/same; echo good >/out/b/good")
			task.Outputs = []tes.Output{{Path: "/out/a", URL: dir, Type: tes.Directory}, {Path: "/out/b", URL: dir, Type: tes.Directory}}

			assert.Contains(t, in.RunKept(t, task, tes.SystemError).Status.Reason, "/out/b/same")
			assert.Equal(t, map[string]string{"same": "first\n", "good": "good\n"}, harness.ReadFiles(t, dir))
		})

		run("it cannot be copied out of a directory of the image", func(t *testing.T) {
			dir := in.Dir(t)
			task := in.Script("echo a >/app/a; echo locked >/app/locked; chmod 000 /app/locked; echo z >/app/z; echo good >/out/good")
			task.Executors[0].Image = in.Lab.UserImage
			task.Outputs = []tes.Output{
				{Path: "/app/a", URL: dir + "/a"}, {Path: "/app/locked", URL: dir + "/locked"}, {Path: "/app/z", URL: dir + "/z"}, {Path: "/out/good", URL: dir + "/good"},
			}
			id := in.Submit(t, task)

			status := in.Await(t, id, harness.Released)

			assert.Equal(t, tes.SystemError, status.State)
			assert.Contains(t, status.Reason, "/app/locked")
			assert.Equal(t, map[string]string{"a": "a\n", "z": "z\n", "good": "good\n"}, harness.ReadFiles(t, dir))
			require.NotZero(t, status.RetainedUntil, "its executors succeeded")
			in.Release(t, id)
		})
	})
}

func TestTwoFilesForOneURLAreRefusedAtSubmission(t *testing.T) {
	t.Parallel()
	s := harness.Shared(t)

	outcome := s.CLI(t, s.Expand(`{"executors": [{"image": "${IMAGE}", "command": ["true"]}],
		"outputs": [{"path": "/out/a", "url": "s3://bucket/same"}, {"path": "/out/b", "url": "s3://bucket/same"}]}`), "task", "submit", "-")

	assert.NotZero(t, outcome.ExitCode)
	assert.Contains(t, outcome.Stderr, "outputs[1].url")
}

func TestOutputsAreFoundWhereverTheirPathsAndPatternsLead(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in := install(t, layout, "")
		dir := in.Dir(t)
		task := in.Script(`cd /out; mkdir -p qc deep/a/b odd
			for name in qc/r.zip qc/r.html qc/r.txt deep/top.vcf deep/a/b/low.vcf deep/a/no.txt 'odd/{a,b}.txt' odd/a.txt 'odd/x[1].csv' odd/x1.csv 'my file'; do
				echo "$name" >"$name"
			done
			echo made >/tmp/made; ln -s /tmp/made link`)
		task.Outputs = []tes.Output{
			{Path: "/out/qc/*.{zip,html}", PathPrefix: "/out/qc", URL: dir + "/qc"},
			{Path: "/out/deep/**/*.vcf", PathPrefix: "/out/deep", URL: dir + "/deep"},
			{Path: "/out/odd/{a,b}.txt", PathPrefix: "/out/odd", URL: dir + "/odd"},
			{Path: "/out/odd/x[1].csv", PathPrefix: "/out/odd", URL: dir + "/odd"},
			{Path: "/out/*.none", PathPrefix: "/out", URL: dir + "/none"},
			{Path: "/out/my file", URL: "file://" + dir + "/my%20file"},
			{Path: "/out/qc/r.txt", URL: "file://" + dir + "/as%20written"},
			{Path: "/out/link", URL: dir + "/link"},
		}

		record := in.Run(t, task, tes.Complete)

		assert.Equal(t, map[string]string{
			"qc/r.zip": "qc/r.zip\n", "qc/r.html": "qc/r.html\n", "deep/top.vcf": "deep/top.vcf\n", "deep/a/b/low.vcf": "deep/a/b/low.vcf\n",
			"odd/{a,b}.txt": "odd/{a,b}.txt\n", "odd/x[1].csv": "odd/x[1].csv\n", "my file": "my file\n", "as%20written": "qc/r.txt\n", "link": "made\n",
		}, harness.ReadFiles(t, dir))
		assert.Contains(t, harness.Log(record.Status), "/out/*.none")
	})
}

func TestAnOlderFileIsNeitherLostNorTakenForTheResult(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in := install(t, layout, "GenericS3: ["+labS3+"]")
		addSecret(t, in, "s3", in.Lab.S3Key, in.Lab.S3Secret)
		older := map[string]string{"old": "yesterday\n", "tree/old": "yesterday\n"}
		// places returns a folder and a bucket that each hold the older files.
		places := func(t *testing.T) (string, bucket) {
			t.Helper()
			dir := in.Dir(t)
			harness.WriteFiles(t, dir, older)
			return dir, newBucket(t, older)
		}
		run, wait := sideBySide(t)
		defer wait()

		run("after a failure an output is stored only where nothing lies", func(t *testing.T) {
			dir, b := places(t)
			task := in.Script("cd /out; mkdir tree; for name in file object new tree/old tree/new; do echo half >$name; done; exit 1")
			task.Outputs = []tes.Output{
				{Path: "/out/file", URL: dir + "/old"}, {Path: "/out/new", URL: dir + "/new"}, {Path: "/out/tree", URL: dir + "/tree"},
				{Path: "/out/object", URL: b.url("old")}, {Path: "/out/new", URL: b.url("new")},
			}

			log := harness.Log(in.RunKept(t, task, tes.ExecutorError).Status)

			assert.Subset(t, harness.ReadFiles(t, dir), map[string]string{"old": "yesterday\n", "tree/old": "yesterday\n", "new": "half\n"})
			assert.Equal(t, map[string]string{"old": "yesterday\n", "tree/old": "yesterday\n", "new": "half\n"}, b.objects(t, ""))
			for _, path := range []string{"/out/file", "/out/object", "/out/tree"} {
				assert.Regexp(t, "held back.*"+path+"|"+path+".*held back", log)
			}
		})

		run("a success replaces files, deletes none, and may leave out what is optional", func(t *testing.T) {
			dir, b := places(t)
			task := in.Script("cd /out; mkdir tree; echo today >file; echo today >tree/new; exit 1")
			task.Executors[0].IgnoreError = true
			task.Outputs = []tes.Output{
				{Path: "/out/file", URL: dir + "/old"}, {Path: "/out/tree", URL: dir + "/tree"}, {Path: "/out/absent", URL: dir + "/absent"},
				{Path: "/out/file", URL: b.url("old")}, {Path: "/out/tree", URL: b.url("tree")}, {Path: "/out/absent", URL: b.url("absent")},
			}

			record := in.Run(t, harness.WithParameter(task, "optional_outputs", "true"), tes.Complete)

			want := map[string]string{"old": "today\n", "tree/old": "yesterday\n", "tree/new": "today\n"}
			assert.Equal(t, want, harness.ReadFiles(t, dir))
			assert.Equal(t, want, b.objects(t, ""))
			assert.Contains(t, harness.Log(record.Status), "older files")
		})

		run("an optional output that was not written fails the task where a file lies", func(t *testing.T) {
			dir, b := places(t)
			task := in.Script("true")
			task.Outputs = []tes.Output{{Path: "/out/file", URL: dir + "/old"}, {Path: "/out/object", URL: b.url("old")}}

			reason := in.RunKept(t, harness.WithParameter(task, "optional_outputs", "true"), tes.SystemError).Status.Reason

			assert.Contains(t, reason, "/out/file")
			assert.Contains(t, reason, "/out/object")
			assert.Equal(t, older, harness.ReadFiles(t, dir))
			assert.Equal(t, older, b.objects(t, ""))
		})
	})
}

func TestAWorkflowEnginesTaskMayLeaveOutputsOut(t *testing.T) {
	t.Parallel()
	s := harness.Shared(t)
	run, wait := sideBySide(t)
	defer wait()

	for engine, sends := range map[string]struct{ input, written, absent string }{
		"Cromwell":  {"/cromwell-executions/call/script", "/cromwell-executions/call/rc", "/cromwell-executions/call/optional"},
		"Nextflow":  {"/work/.command.run", "/work/.exitcode", "/work/optional"},
		"Snakemake": {"/tmp/run_snakemake.sh", "/tmp/result", "/tmp/rule.log"},
	} {
		run(engine, func(t *testing.T) {
			dir := s.Dir(t)
			task := s.Script("echo 0 >" + sends.written)
			task.Inputs = []tes.Input{inline(sends.input, "true\n")}
			task.Outputs = []tes.Output{{Path: sends.written, URL: dir + "/written"}, {Path: sends.absent, URL: dir + "/absent"}}

			assert.Contains(t, harness.Log(s.Run(t, task, tes.Complete).Status), engine)
			assert.Equal(t, map[string]string{"written": "0\n"}, harness.ReadFiles(t, dir))
		})
	}
}
