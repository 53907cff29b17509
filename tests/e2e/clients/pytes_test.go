package clients

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// pyTask is the part of a task that the views differ in.
type pyTask struct {
	Name   string
	State  tes.State
	Inputs []tes.Input
	Logs   []struct {
		Logs       []struct{ Stdout string }
		Outputs    []struct{ URL string }
		SystemLogs []string `json:"system_logs"`
	}
}

func TestPyTESSubmitsWaitsGetsListsAndCancels(t *testing.T) {
	t.Parallel()
	s := harness.Install(t, harness.Options{Document: guarded, Settings: map[string]string{"server.listen": "127.0.0.1:0"}})
	url, dir := "http://"+startServer(t, s), s.Dir(t)

	outcome := harness.Exec(t, s.Command(harness.Context(t), "tes-python", "testdata/session.py", url, "ada", "ada-password", s.Lab.Image, dir))

	require.Zero(t, outcome.ExitCode, outcome.Stderr)
	var saw struct {
		Storage              []string
		Shout, Sleeper       api.TaskID
		States               []tes.State
		Minimal, Basic, Full pyTask
	}
	require.NoError(t, json.Unmarshal([]byte(outcome.Stdout), &saw), outcome.Stdout)
	assert.Contains(t, saw.Storage, "file://"+s.Lab.Files)
	require.Equal(t, []tes.State{tes.Complete, tes.Canceled}, saw.States)
	assert.Equal(t, pyTask{State: tes.Complete}, saw.Minimal)

	assert.Equal(t, "shout", saw.Basic.Name)
	assert.Nil(t, saw.Basic.Inputs[0].Content)
	assert.Empty(t, saw.Basic.Logs[0].Logs[0].Stdout)
	assert.Empty(t, saw.Basic.Logs[0].SystemLogs)
	assert.Equal(t, "file://"+dir+"/loud", saw.Basic.Logs[0].Outputs[0].URL)

	assert.Equal(t, new("ahoy\n"), saw.Full.Inputs[0].Content)
	assert.Equal(t, "AHOY\n", saw.Full.Logs[0].Logs[0].Stdout)
	assert.NotEmpty(t, saw.Full.Logs[0].SystemLogs)

	assert.Equal(t, map[string]string{"loud": "AHOY\n"}, harness.ReadFiles(t, dir))
	s.Finish(t, saw.Shout, tes.Complete)
	s.Finish(t, saw.Sleeper, tes.Canceled)
}
