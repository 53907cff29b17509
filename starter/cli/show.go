package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go.temporal.io/sdk/client"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/config"
)

const (
	showClusterTimeout = 5 * time.Second
	showWorkerTimeout  = 2 * time.Second
)

func showCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show",
		Short: "Show each setting's value and source, pending restarts and the last error",
		Long: `Show each setting's value and source, with secrets hidden. If a worker answers, the
values are those that it runs on, with the changes that wait for a restart and the
error of a ConfigMap that it refused. -o json and -o yaml add the storage document.`,
		Args: takes(cobra.NoArgs),
	}
	format := BindFormat(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		report, err := gatherReport(cmd)
		if err != nil {
			return err
		}
		return format.Print(cmd.OutOrStdout(), report, func(t *Table) { drawReport(t, report) })
	}
	return cmd
}

// gatherReport prefers a worker's account, since only a process that has been
// running knows what waits for a restart and which content was the last good one.
func gatherReport(cmd *cobra.Command) (config.Report, error) {
	live, clusterErr := fetch(cmd, showClusterTimeout)
	if clusterErr != nil {
		var err error
		if live, err = config.Detached(Source(cmd)); err != nil {
			return config.Report{}, err
		}
	}
	loaded := live.Report()
	running, workerErr := askWorker(cmd.Context(), live.Current())
	// A worker of another namespace says nothing about the ConfigMaps that were read.
	answered := workerErr == nil && (clusterErr != nil || running.Namespace == loaded.Namespace)
	switch {
	case cmd.Context().Err() != nil:
		return config.Report{}, cmd.Context().Err()
	case answered:
		return mergeReports(running, loaded), nil
	case clusterErr == nil:
		say(cmd, "no worker of namespace %s answered, so this is what one would load now", loaded.Namespace)
	case errors.Is(clusterErr, config.ErrNoCluster):
		say(cmd, "there is no cluster and no worker answered, so this leaves out the ConfigMaps")
	default:
		return config.Report{}, fmt.Errorf("no worker answered, and the ConfigMaps cannot be read: %w", clusterErr)
	}
	return loaded, nil
}

func askWorker(ctx context.Context, settings *config.Config) (report config.Report, err error) {
	ctx, cancel := context.WithTimeout(ctx, showWorkerTimeout)
	defer cancel()
	temporal, err := settings.Dial(ctx)
	if err != nil {
		return report, err
	}
	defer temporal.Close()
	execution, err := temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		// No task's ID has a slash.
		ID:                       "config/" + rand.Text(),
		TaskQueue:                api.PoolControl.Queue(),
		WorkflowExecutionTimeout: showWorkerTimeout,
	}, api.WorkflowShowConfig)
	if err != nil {
		return report, err
	}
	err = execution.Get(ctx, &report)
	return report, err
}

// mergeReports lays this command's own --set and --config over a worker's report.
func mergeReports(running, loaded config.Report) config.Report {
	for i, own := range loaded.Entries {
		if own.Source != config.OriginCommandLine {
			continue
		}
		if at := slices.IndexFunc(running.Entries, func(e config.Entry) bool { return e.Key == own.Key }); at >= 0 {
			running.Entries[at] = own
		}
		if i == len(loaded.Entries)-1 {
			running.Document = loaded.Document
		}
	}
	running.LastError = cmp.Or(running.LastError, loaded.LastError)
	return running
}

func drawReport(t *Table, report config.Report) {
	t.Row("KEY", "VALUE", "SOURCE", "RESTART")
	for _, entry := range report.Entries {
		restart := "-"
		if entry.RestartPending {
			restart = "pending: " + cmp.Or(entry.PendingValue, `""`)
		}
		t.Row(entry.Key, cmp.Or(entry.Value, `""`), entry.Source, restart)
	}
	t.Row()
	t.field("Namespace", report.Namespace)
	for _, warning := range report.Warnings {
		t.field("Warning", warning)
	}
	label := "Last error:"
	for line := range strings.SplitSeq(cmp.Or(report.LastError, "none"), "\n") {
		t.Row(label, line)
		label = ""
	}
}
