package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/stowage-dev/stowage/starter"
)

func reportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run-report RUN",
		Short: "Show each step of a run: its tasks, failures, time and usage, and what to ask for next time",
		Long: `Show each step of a run: its tasks, failures, time and usage, and what to ask for next time.
RUN is the tasks' tag "run", or what their engine calls the run. "stowage task list" shows it.`,
		Args:              takes(cobra.ExactArgs(1)),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	format := BindFormat(cmd)
	owner := cmd.Flags().String("owner", "", "only the run of this `OWNER`, such as basic:ada")
	return withTasks(cmd, func(s taskSession, args []string) error {
		run, began := args[0], time.Now()
		stop := showProgress(cmd, func() string { return "reading the run's tasks: " + time.Since(began).Round(time.Second).String() })
		var report starter.RunReport
		// A server that ran out of time has cached what it read, and gets further the next time.
		err := whileUnavailable(cmd.Context(), func() (err error) {
			report, err = s.RunReport(cmd.Context(), run, *owner)
			return err
		})
		stop()
		if err := cmp.Or(err, checkOneOwner(run, report.Owners)); err != nil {
			return err
		}
		if report.Warning != "" {
			say(cmd, "warning: %s", report.Warning)
		}
		if report.Tasks == 0 {
			return fmt.Errorf(`no task is in the run %q; "stowage task list" shows each task's run`, run)
		}
		return format.Print(cmd.OutOrStdout(), report, func(t *Table) {
			drawRun(t, report)
			drawSteps(t, report.Steps)
			drawUsage(t, report.Steps)
			drawFailures(t, report.Failures)
			drawAdvice(t, report.Steps)
		})
	})
}

func drawRun(t *Table, report starter.RunReport) {
	t.field("Run", report.Run)
	t.field("Owner", strings.Join(report.Owners, ", "))
	t.field("Tasks", fmt.Sprintf("%d: %d complete, %d failed, %d canceled, %d unfinished", report.Tasks, report.Complete, report.Failed, report.Canceled, report.Unfinished))
	t.field("Started", report.Start.Local().Format(time.DateTime))
	if !report.End.IsZero() {
		t.field("Took", secondsCell(report.End.Sub(report.Start).Seconds()))
	}
	if report.CPUSeconds > 0 {
		t.field("CPU time", secondsCell(report.CPUSeconds))
	}
}

func drawSteps(t *Table, steps []starter.StepReport) {
	t.Row()
	t.Row("STEP", "TASKS", "FAILED", "QUEUED", "STAGING", "RUNNING", "UPLOAD", "MEDIAN RUN", "LONGEST RUN")
	for _, step := range steps {
		t.Row(stepCell(step.Name), strconv.Itoa(step.Tasks), strconv.Itoa(step.Failed),
			secondsCell(step.QueuedSeconds), secondsCell(step.StagingSeconds), secondsCell(step.RunningSeconds), secondsCell(step.UploadSeconds),
			secondsCell(step.MedianSeconds), secondsCell(step.LongestSeconds))
	}
}

func drawUsage(t *Table, steps []starter.StepReport) {
	t.Row()
	t.Row("STEP", "CORES USED/ASKED", "MEMORY USED/ASKED", "DISK USED/ASKED", "INPUT", "CACHED", "OUTPUT")
	for _, step := range steps {
		t.Row(stepCell(step.Name),
			coresCell(step.Peak.CPUCores)+" / "+coresCell(step.Requested.CPUCores),
			gbCell(step.Peak.RAMGb)+" / "+gbCell(step.Requested.RAMGb),
			gbCell(step.Peak.DiskGb)+" / "+gbCell(step.Requested.DiskGb),
			bytesCell(step.InputBytes), bytesCell(step.CachedBytes), bytesCell(step.OutputBytes))
	}
}

func drawFailures(t *Table, failures []starter.Failure) {
	if len(failures) == 0 {
		return
	}
	t.Row()
	t.Row("STEP", "TASKS", "STATE", "FIRST", "CAUSE")
	for _, failure := range failures {
		t.Row(stepCell(failure.Step), strconv.Itoa(len(failure.Tasks)), string(failure.State), string(failure.Tasks[0]), failure.Cause)
	}
}

func drawAdvice(t *Table, steps []starter.StepReport) {
	heading := sync.OnceFunc(func() {
		t.Row()
		t.Row("STEP", "NEXT TIME")
	})
	for _, step := range steps {
		for _, advice := range step.Advice {
			heading()
			t.Row(stepCell(step.Name), advice)
		}
	}
}

func stepCell(name string) string { return cmp.Or(shorten(name), "(no name)") }

func secondsCell(seconds float64) string {
	length, precision := time.Duration(seconds*float64(time.Second)), time.Second
	switch {
	case length <= 0:
		return "-"
	case length < time.Minute:
		precision = 10 * time.Millisecond
	}
	return length.Round(precision).String()
}

func coresCell(cores float64) string {
	if cores == 0 {
		return "-"
	}
	return humanize.FtoaWithDigits(max(cores, 0.01), 2)
}

func gbCell(gb float64) string { return bytesCell(int64(gb * humanize.GiByte)) }

func bytesCell(bytes int64) string {
	if bytes <= 0 {
		return "-"
	}
	return humanize.IBytes(uint64(bytes))
}
