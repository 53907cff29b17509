package results

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

func TestARetryStartsFromFreshInputsOutOfReachOfTheEarlierAttempt(t *testing.T) {
	inEachLayout(t, func(t *testing.T, layout storageconfig.Layout) {
		in, volume := installShared(t, layout)
		dir, first, second := in.Dir(t), newGate(t), newGate(t)
		first.open()
		task := in.Script(first.pass+"; echo one | tee -a /out/r", "echo two | tee -a /out/r; mktemp /out/half.XXXXXX >/dev/null; "+second.pass+"; rm $(ls /out/half.* | head -1)")
		task.Inputs = []tes.Input{inline("/out/r", "staged\n")}
		task.Outputs = []tes.Output{{Path: "/out", URL: dir, Type: tes.Directory}}
		id := in.Submit(t, task)
		second.await(t, in, id, 1)
		// A command on a node that has lost touch still has its files open, and their directory mounted.
		mounted, err := os.OpenRoot(filepath.Join(volume, string(id), "files", "out"))
		require.NoError(t, err)
		defer mounted.Close()
		opened, err := mounted.OpenFile("r", os.O_WRONLY|os.O_APPEND, 0)
		require.NoError(t, err)
		defer opened.Close()
		lost := livePod(t, in, id).Name
		in.Await(t, id, harness.Running)

		evict(t, in, id)
		in.Await(t, id, func(status api.Status) bool {
			assert.Equal(t, tes.Running, status.State)
			return harness.Says("retrying")(status) && status.Live != nil && status.Live.Pod != lost
		})
		second.await(t, in, id, 2)
		// Each fails if the earlier attempt's files have been removed, which is as good.
		_, _ = opened.WriteString("late\n")
		_ = mounted.WriteFile("late", nil, 0o644)
		assert.FileExists(t, filepath.Join(volume, string(id), "attempt-1", "files", "out", "r"))
		second.open()

		status := in.Finish(t, id, tes.Complete).Status
		assert.Equal(t, map[string]string{"r": "staged\none\ntwo\n"}, harness.ReadFiles(t, dir))
		assert.Equal(t, []harness.Outcome{{Stdout: "one\n"}, {Stdout: "two\n"}}, harness.Streams(status))
		assert.Equal(t, 2, first.count())
		assert.Equal(t, neighbour, harness.ReadFiles(t, volume))
	})
}
