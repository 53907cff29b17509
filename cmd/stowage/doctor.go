package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stowage-dev/stowage/internal/doctor"
	"github.com/stowage-dev/stowage/starter/cli"
)

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the installation, and say how to mend what is wrong",
		Long: `Check the ConfigMaps, Temporal, the pools, the cluster pool's permissions, the
storage that tasks would use, the archive, and the worker image and its network,
which a short Job tries. It exits non-zero if a check fails.`,
		Args: cobra.NoArgs,
	}
	format := cli.BindFormat(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		report, err := doctor.Run(cmd.Context(), cli.Source(cmd))
		if err == nil {
			err = format.Print(cmd.OutOrStdout(), report, func(t *cli.Table) { drawFindings(t, report) })
		}
		if err == nil && !report.Healthy {
			return errors.New("a check failed")
		}
		return err
	}
	return cmd
}

func drawFindings(t *cli.Table, report doctor.Report) {
	t.Row("CHECK", "RESULT", "DETAIL")
	for _, finding := range report.Findings {
		check, verdict := finding.Check, string(finding.Verdict)
		for line := range strings.SplitSeq(finding.Detail, "\n") {
			t.Row(check, verdict, line)
			check, verdict = "", ""
		}
		if finding.Remedy != "" {
			t.Row("", "", "to mend: "+finding.Remedy)
		}
	}
}
