package cli

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/starter"
)

func TestAReportShowsEachStepItsFailuresAndItsAdvice(t *testing.T) {
	p := newPipeline(t)
	began := time.Now()
	status := api.Status{
		State: tes.Complete, Released: true, StartTime: began, EndTime: began.Add(100 * time.Second),
		Phases: []api.Phase{{Kind: api.PhaseRunning, Start: began.Add(10 * time.Second), End: began.Add(100 * time.Second)}},
		Usage:  api.Usage{PeakMemoryBytes: 1 << 30, CPU: 135 * time.Second, InputBytes: 1 << 20},
	}
	p.add("ALIGN (liver)", "", status)
	status.State, status.Reason = tes.ExecutorError, "executor 0 exited with code 3"
	failed := p.add("ALIGN (lung)", "", status)

	stdout, _ := stowage(t, exitOK, "", "run-report", p.run)

	for _, row := range []string{
		`Tasks: +2: 1 complete, 1 failed, 0 canceled, 0 unfinished`,
		`ALIGN +2 +1 +20s +- +3m0s +- +1m30s +1m30s`,
		`ALIGN +1.5 / - +1.0 GiB / - +- / - +2.0 MiB +- +-`,
		`ALIGN +1 +EXECUTOR_ERROR +` + string(failed) + ` +executor 0 exited with code 3`,
		`ALIGN +set ram_gb to 1.25: the most used was 1.00`,
	} {
		assert.Regexp(t, "(?m)^"+row+"$", stdout)
	}
	_, stderr := stowage(t, exitFailure, "", "run-report", p.run+"x")
	assert.Contains(t, stderr, "no task is in the run")
}

func TestARunsTextCannotControlTheTerminalAndSurvivesAsData(t *testing.T) {
	const text = "a\x1b[2J\u009b\tb\rc\u202e"
	p := newPipeline(t)
	p.run += text
	p.add(text, text, api.Status{State: tes.SystemError, Reason: text, Usage: api.Usage{OutOfMemory: true}})

	for _, args := range [][]string{{"run-report", p.run}, {"task", "list", "--run", p.run}, {"task", "rerun", "--run", p.run}} {
		i := start(t, "", args...)
		i.exitCode()
		assert.Contains(t, i.stdout.String()+i.stderr.String(), `a\x1b[2J\u009b\tb\rc\u202e`, args)
		assert.NotRegexp(t, "[\x1b\u009b\t\r\u202e]", i.stdout.String()+i.stderr.String(), args)
	}
	for _, format := range []string{"json", "yaml"} {
		stdout, _ := stowage(t, exitOK, "", "run-report", p.run, "-o", format)
		var report starter.RunReport
		require.NoError(t, yaml.Unmarshal([]byte(stdout), &report))
		assert.Equal(t, []string{p.run, text, text}, []string{report.Run, report.Steps[0].Name, report.Failures[0].Cause})
		assert.NotRegexp(t, "[\x1b\u009b\t\r\u202e]", stdout, format)
	}
}
