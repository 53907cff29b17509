package clients

import (
	"crypto/rand"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"google.golang.org/protobuf/proto"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

func TestWithPayloadKeysAHistoryHoldsNoSecretAndOutlastsARotation(t *testing.T) {
	t.Parallel()
	const secret = "open-sesame"
	keys := t.TempDir()
	harness.WriteFiles(t, keys, map[string]string{"current": "first\n", "first": rand.Text() + rand.Text()})
	in := harness.Install(t, harness.Options{Document: guarded, Settings: map[string]string{"temporal.payloadKeysDir": keys}})
	// It returns how the task ended. The harness's own client has no keys, and so sees what Temporal's database holds.
	run := func(task tes.Task) (id, ending string) {
		encoded, err := json.Marshal(task)
		require.NoError(t, err)
		submitted := in.CLI(t, string(encoded), "task", "submit", "-")
		require.Zero(t, submitted.ExitCode, submitted.Stderr)
		id = strings.TrimSpace(submitted.Stdout)
		waited := in.CLI(t, "", "task", "wait", "--released", id)
		for events := in.Temporal.GetWorkflowHistory(harness.Context(t), id, "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
			event, err := events.Next()
			require.NoError(t, err)
			stored, err := proto.Marshal(event)
			require.NoError(t, err)
			assert.NotContains(t, string(stored), secret, event.GetEventType())
		}
		return id, waited.Stdout + waited.Stderr
	}

	task := in.Script("cat /in/note; echo $WORD " + secret)
	task.Executors[0].Env, task.Inputs = map[string]string{"WORD": secret}, []tes.Input{{Path: "/in/note", Content: new(secret + " ")}}
	first, ending := run(task)
	require.Contains(t, ending, "COMPLETE")

	harness.WriteFiles(t, keys, map[string]string{"second": rand.Text() + rand.Text(), "next": "second"})
	require.NoError(t, os.Rename(filepath.Join(keys, "next"), filepath.Join(keys, "current")))
	task.Inputs = []tes.Input{{Path: "/in/note", URL: "/" + secret}}
	second, ending := run(task)
	assert.Regexp(t, "SYSTEM_ERROR.*"+secret, ending, "a failure's text is read back")
	assert.Equal(t, "open-sesame open-sesame open-sesame\n", in.CLI(t, "", "task", "logs", first).Stdout)
	harness.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, in.CLI(t, "", "task", "list").Stdout, first) })
	assert.Zero(t, in.CLI(t, "", "sweep").ExitCode)

	require.NoError(t, os.Remove(filepath.Join(keys, "first")))
	assert.Contains(t, in.CLI(t, "", "task", "get", first).Stderr, `read the payload key "first"`)
	assert.Contains(t, in.CLI(t, "", "task", "get", second).Stdout, "SYSTEM_ERROR")
}
