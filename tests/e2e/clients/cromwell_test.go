// Package clients runs unmodified TES clients against the lab.
package clients

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

func read(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(name)
	require.NoError(t, err)
	return string(content)
}

func TestCromwellRunsAScatteredWorkflow(t *testing.T) {
	t.Parallel()
	s := harness.Shared(t)
	dir := s.Dir(t)
	script, err := filepath.Abs("../../../examples/cromwell/run.sh")
	require.NoError(t, err)

	// Inside the lab's network, Cromwell has no route out.
	cromwell := s.Lab.Command(harness.Context(t), script, dir)
	outcome := harness.Exec(t, cromwell)

	require.Zero(t, outcome.ExitCode, "%s\n%s", outcome.Stdout, outcome.Stderr)
	var metadata struct {
		ID      string
		Status  string
		Calls   map[string][]struct{ JobID api.TaskID }
		Outputs struct {
			Counts     []int    `json:"count_words.counts"`
			Ranking    string   `json:"count_words.ranking"`
			Initials   []string `json:"count_words.initials"`
			Complaints *string  `json:"count_words.complaints"`
		}
	}
	require.NoError(t, json.Unmarshal([]byte(read(t, dir+"/metadata.json")), &metadata))
	assert.Equal(t, "Succeeded", metadata.Status)
	assert.Equal(t, []int{3, 5}, metadata.Outputs.Counts)
	assert.Equal(t, "the 3\ncargo 1\nship 1\nstow 1\ntide 1\nturns 1\n", read(t, metadata.Outputs.Ranking))
	initials := map[string]string{}
	for _, name := range metadata.Outputs.Initials {
		initials[filepath.Base(name)] = read(t, name)
	}
	assert.Equal(t, map[string]string{"c.initial": "cargo\n", "s.initial": "ship\nstow\n", "t.initial": "the\ntide\nturns\n"}, initials)
	assert.Nil(t, metadata.Outputs.Complaints)
	require.Len(t, metadata.Calls["count_words.split"], 2)
	for call, shards := range metadata.Calls {
		for _, shard := range shards {
			task := s.Finish(t, shard.JobID, tes.Complete).Task
			assert.Equal(t, []string{metadata.ID, call}, []string{task.Run(), task.Step()})
		}
	}
}
