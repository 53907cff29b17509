package tasks

import (
	"context"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/starter"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

func TestARunIsCanceledResumedAndReportedAsAWhole(t *testing.T) {
	t.Parallel()
	s := harness.Shared(t)
	for name, via := range map[string][]string{"directly": nil, "through the server": {"--server", s.Lab.StowageURL}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run, dir := harness.Name("run"), s.Dir(t)
			stowage := func(exitCode int, args ...string) harness.Outcome {
				outcome := s.CLI(t, "", append(args, via...)...)
				require.Equal(t, exitCode, outcome.ExitCode, "%v: %+v", args, outcome)
				return outcome
			}
			submit := func(name, script string, outputs ...tes.Output) api.TaskID {
				task := s.Script(script)
				task.Name, task.Outputs, task.Resources.RAMGb = name, outputs, 0.125
				id, err := starter.NewRemote(s.Lab.StowageURL+"/runs/"+run, "").Submit(harness.Context(t), task)
				require.NoError(t, err)
				return id
			}
			harness.WriteFiles(t, dir, map[string]string{"results": "in the way"})
			unsaved := submit("SAVE (liver)", "echo result >/out/a", tes.Output{Path: "/out/a", URL: dir + "/results/a"})
			failed, sleeping := submit("GROW (liver)", "tail /dev/zero"), submit("SLEEP (liver)", "sleep 3600")
			t.Cleanup(func() { _ = s.Client.Cancel(context.WithoutCancel(t.Context()), sleeping) })
			s.Kept(t, unsaved, tes.SystemError)
			s.Finish(t, failed, tes.ExecutorError)
			harness.Eventually(t, func(c *assert.CollectT) {
				assert.Regexp(c, `(?s)RUNNING.*(_ERROR.*){2}`, stowage(0, "task", "list", "--run", run).Stdout)
			})

			assert.Contains(t, stowage(0, "task", "cancel", "--run", run, "--yes").Stderr, "canceling 1 task\n")
			s.Finish(t, sleeping, tes.Canceled)

			require.NoError(t, os.Remove(dir+"/results"))
			resumed := stowage(1, "task", "rerun", "--run", run, "--yes")
			assert.Contains(t, resumed.Stderr, "task "+failed+" cannot be rerun")
			s.FinishUpload(t, api.TaskID(strings.TrimSpace(resumed.Stdout)), unsaved)
			assert.Equal(t, map[string]string{"results/a": "result\n"}, harness.ReadFiles(t, dir))

			harness.Eventually(t, func(c *assert.CollectT) {
				var report starter.RunReport
				require.NoError(c, json.Unmarshal([]byte(stowage(0, "run-report", run, "-o", "json").Stdout), &report))
				require.Len(c, report.Steps, 3)
				assert.Equal(c, []int{1, 2, 1}, []int{report.Complete, report.Failed, report.Canceled})
				assert.Len(c, report.Failures, 2)
				assert.Equal(c, []any{"SAVE", 2}, []any{report.Steps[0].Name, report.Steps[0].Tasks})
				assert.EqualValues(c, len("result\n"), report.OutputBytes)
				assert.Positive(c, report.Steps[0].Peak.RAMGb)
				assert.Regexp(c, "raise ram_gb to .*: 1 of 1 ran out of memory", report.Steps[1].Advice)
			})
			t.Log("\n" + stowage(0, "run-report", run).Stdout)
		})
	}
}
