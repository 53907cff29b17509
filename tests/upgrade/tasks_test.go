package upgrade

import (
	"context"
	"encoding/json"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// gatedTask has two executors. Each passes the gate, and adds a line to the one output.
type gatedTask struct {
	site
	id            api.TaskID
	gate          *gate
	dir           string
	first, second string
}

// submit starts a task with the CLI, and cancels it after the test if it still runs.
func (s site) submit(t *testing.T, task tes.Task) api.TaskID {
	t.Helper()
	document, err := json.Marshal(task)
	require.NoError(t, err)
	id := api.TaskID(s.run(t, string(document), "stowage", "task", "submit", "-"))
	t.Cleanup(func() { _ = s.Client.Cancel(context.WithoutCancel(t.Context()), id) })
	return id
}

// submitGated starts a gatedTask in a storage profile, or in none if that is empty.
func (s site) submitGated(t *testing.T, g *gate, name, profile string) gatedTask {
	t.Helper()
	k := gatedTask{site: s, gate: g, dir: s.Dir(t), first: name + "-first", second: name + "-second"}
	task := s.Script(g.pass(k.first)+" >>/v/result", g.pass(k.second)+" >>/v/result")
	task.Name, task.Volumes = name, []string{"/v"}
	task.Outputs = []tes.Output{{Path: "/v/result", URL: "file://" + filepath.Join(k.dir, "result")}}
	if profile != "" {
		task = harness.InProfile(task, profile)
	}
	k.id = s.submit(t, task)
	return k
}

func (k gatedTask) awaitRunning(t *testing.T) {
	t.Helper()
	k.awaitOutput(t, string(tes.Running), "stowage", "task", "get", string(k.id))
	eventually(t, func(c *assert.CollectT) {
		assert.Positive(c, k.gate.runs(k.first), "the executor %s of task %s has not reached the gate", k.first, k.id)
	})
}

func (k gatedTask) completesOnce(t *testing.T) {
	record := k.Finish(t, k.id, tes.Complete)
	assert.Equal(t, map[string]string{"result": k.first + "\n" + k.second + "\n"}, harness.ReadFiles(t, k.dir))
	for _, executor := range []string{k.first, k.second} {
		assert.Equal(t, 1, k.gate.runs(executor), "the runs of %s:\n%s", executor, harness.Log(record.Status))
	}
}

// retainedTask has ended, and kept its workspace.
type retainedTask struct {
	site
	id api.TaskID
}

func (s site) submitRetained(t *testing.T) retainedTask {
	t.Helper()
	task := harness.InProfile(s.Script("echo kept | tee /v/note"), keepProfile)
	task.Volumes = []string{"/v"}
	return retainedTask{site: s, id: s.submit(t, task)}
}

func (k retainedTask) awaitRetained(t *testing.T) {
	t.Helper()
	require.Contains(t, k.stowage(t, "task", "wait", "--released", string(k.id)), "retained until")
}

func (k retainedTask) showsAndIsReleased(t *testing.T) {
	record := k.Kept(t, k.id, tes.Complete)
	assert.Equal(t, []harness.Outcome{{Stdout: "kept\n"}}, harness.Streams(record.Status))
	k.awaitOutput(t, string(k.id), "stowage", "task", "list", "--kept")
	workspace := filepath.Join(k.Lab.Volumes, string(k.id), string(k.id))
	assert.Equal(t, map[string]string{"v/note": "kept\n"}, harness.ReadFiles(t, filepath.Join(workspace, "files")))

	k.stowage(t, "task", "release", string(k.id))
	assert.Empty(t, k.Objects(t, k.id))
	assert.NoDirExists(t, workspace)
}
