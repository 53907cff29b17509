package cli

import (
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/stowage-dev/stowage/api"
)

// slowSweep is how long a sweep may be silent before the likely cause is worth a line.
const slowSweep = 10 * time.Second

func sweepCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sweep",
		Short: "Release what ended tasks have left behind",
		Long: `Find the Jobs, claims and PVs of tasks whose workflow no longer runs, and release
those that are provably Stowage's. The same sweep also runs on a schedule.`,
		Args: takes(cobra.NoArgs),
	}
	dryRun := cmd.Flags().Bool("dry-run", false, "list the orphans, and remove nothing")
	return showing(cmd, drawOrphans, func(s session, _ []string) (api.SweepReport, error) {
		hint := time.AfterFunc(slowSweep, func() { say(cmd, `still sweeping; if this lasts, "stowage doctor" shows whether the workers are up`) })
		report, err := s.Sweep(cmd.Context(), *dryRun)
		hint.Stop()
		if err != nil {
			return report, err
		}
		for _, warning := range report.Warnings {
			say(cmd, "warning: %s", warning)
		}
		if len(report.Orphans) == 0 {
			say(cmd, "found no orphans")
			report.Orphans = []api.Orphan{}
		}
		return report, nil
	})
}

func drawOrphans(t *Table, report api.SweepReport) {
	if len(report.Orphans) > 0 {
		t.Row("TASK", "OUTCOME", "OBJECTS", "REASON")
	}
	for _, orphan := range report.Orphans {
		t.Row(string(orphan.TaskID), string(orphan.Outcome), strings.Join(orphan.Objects, ", "), orphan.Reason)
	}
}
