package cli

import (
	"crypto/rand"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/tests/standin"
)

func finished(state tes.State, exitCode int32, stdout string) api.Status {
	return api.Status{State: state, Released: true, Executors: []api.ExecutorResult{{ExitCode: exitCode, Stdout: tes.Excerpt{Data: tes.Bytes(stdout)}}}}
}

func startRun(t *testing.T, flags ...string) (*invocation, api.TaskID, *standin.Connection) {
	isolate(t)
	run := start(t, hello, append([]string{"run", "-"}, flags...)...)
	return run, api.TaskID(run.stderr.await(t, `task (\w+)\n`)), standin.Connect(t, standin.Served)
}

func TestRunShowsProgressAndOutputAsTheyComeAndWaitsForTheRelease(t *testing.T) {
	run, id, director := startRun(t, "--set", "temporal.uiURL=http://ui.test/")
	run.stderr.await(t, "http://ui.test/namespaces/default/workflows/"+string(id))

	log := []api.LogEntry{{Sequence: 1, Message: "made the claim"}}
	director.SetStatus(t, id, api.Status{State: tes.Initializing, Log: log, Waiting: "a node with room"})
	run.stderr.await(t, `INITIALIZING\n.* made the claim\n.* waiting: a node with room\n`)

	container := api.Container{Pod: string(id), Name: "executor-0"}
	standin.SetOutput(container, "hel", "")
	director.SetStatus(t, id, api.Status{State: tes.Running, Log: log, Live: &container})
	run.stdout.await(t, "^hel$")

	status := finished(tes.Complete, 0, "hello")
	status.Log, status.Released, status.Executors[0].Container = log, false, container
	director.SetStatus(t, id, status)
	run.stderr.await(t, "COMPLETE")
	status.Released = true
	director.SetStatus(t, id, status)

	assert.Equal(t, exitOK, run.exitCode())
	assert.Regexp(t, `(?s)^hello\nTask: .*State: +COMPLETE.*Storage: +released`, run.stdout.String())
	assert.NotRegexp(t, `(?s)made the claim.*made the claim`, run.stderr.String())
}

func TestRunKeepsItsJSONApartFromTheOutputAndFailsWithTheTask(t *testing.T) {
	run, id, director := startRun(t, "-o", "json")
	status := finished(tes.ExecutorError, 7, "some output")
	status.Reason = "executor 0 exited with 7"
	director.SetStatus(t, id, status)

	assert.Equal(t, exitFailure, run.exitCode())
	var task tes.Task
	require.NoError(t, json.Unmarshal([]byte(run.stdout.String()), &task))
	assert.EqualValues(t, 7, task.Logs[0].Logs[0].ExitCode)
	assert.Contains(t, run.stderr.String(), "some output\n")
	assert.Contains(t, run.stderr.String(), "ended as EXECUTOR_ERROR: executor 0 exited with 7")
}

func TestTheFirstInterruptCancelsTheTaskAndRunStaysForTheCleanup(t *testing.T) {
	run, id, director := startRun(t)
	run.interrupt()
	run.stderr.await(t, "CANCELING")
	director.SetStatus(t, id, api.Status{State: tes.Canceled, Released: true})
	assert.Equal(t, exitFailure, run.exitCode())
	assert.Regexp(t, "State: +CANCELED", run.stdout.String())
}

func TestRunEndsWhenItsWorkflowIsTerminated(t *testing.T) {
	run, id, director := startRun(t)
	require.NoError(t, director.TerminateWorkflow(t.Context(), string(id), "", "by hand"))
	assert.Equal(t, exitFailure, run.exitCode())
	assert.Contains(t, run.stderr.String(), "the next sweep collects")
}

func TestASubmittedTaskCanBeAwaitedReadAndCanceledByItsID(t *testing.T) {
	isolate(t)
	key := "--idempotency-key=" + rand.Text()
	id := submit(t, hello, key)
	assert.Equal(t, id, submit(t, hello, key))
	_, stderr := stowage(t, exitFailure, "", "task", "wait", string(id), "--timeout", "10ms")
	assert.Contains(t, stderr, "gave up")

	standin.Connect(t, standin.Served).SetStatus(t, id, finished(tes.Complete, 0, "raw \xff\n"))
	stowage(t, exitOK, "", "task", "wait", string(id), "--released")
	stdout, _ := stowage(t, exitOK, "", "task", "logs", string(id), "-f")
	assert.Equal(t, "raw \xff\n", stdout)

	_, stderr = stowage(t, exitFailure, "", "task", "cancel", "missing", string(id))
	assert.Contains(t, stderr, "has already ended as COMPLETE")
	assert.Contains(t, stderr, `task "missing": no such task`)
}

func TestATasksTextCannotControlTheTerminalAndSurvivesAsData(t *testing.T) {
	isolate(t)
	const name = "a\x1b[2J\u009b\x7f\tb\nc\u202e é😀"
	batch := rand.Text()
	task, err := json.Marshal(tes.Task{Name: name, Tags: map[string]string{"batch": batch}, Executors: []tes.Executor{{Image: "a", Command: []string{name}}}})
	require.NoError(t, err)
	id := string(submit(t, string(task)))

	const shown = `a\x1b[2J\u009b\x7f\tb\nc\u202e é😀`
	stdout, _ := stowage(t, exitOK, "", "task", "get", id)
	assert.Contains(t, stdout, shown)
	assert.NotContains(t, stdout, "\x1b")
	standin.Eventually(t, func(c *assert.CollectT) {
		list := start(t, "", "task", "list", "--tag", "batch="+batch, "--state", "queued")
		assert.Equal(c, exitOK, list.exitCode())
		assert.Contains(c, list.stdout.String(), shown)
	})

	for _, format := range []string{"json", "yaml"} {
		stdout, _ := stowage(t, exitOK, "", "task", "get", id, "-o", format)
		var got tes.Task
		require.NoError(t, yaml.Unmarshal([]byte(stdout), &got))
		assert.Equal(t, name, got.Name)
	}
}

func TestADryRunOnlyFindsOrphans(t *testing.T) {
	isolate(t)
	stdout, _ := stowage(t, exitOK, "", "sweep", "--dry-run")
	assert.Regexp(t, "orphan +found", stdout)
}
