package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/config"
	"github.com/stowage-dev/stowage/internal/devserver"
	"github.com/stowage-dev/stowage/starter/cli"
)

func devCommand() *cobra.Command {
	var options devserver.Options
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run Temporal's dev server and the pools, against the current kubeconfig",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return dev(cmd, options) },
	}
	cmd.Flags().IntVar(&options.Port, "port", 7233, "Temporal's port on loopback")
	cmd.Flags().IntVar(&options.UIPort, "ui-port", 0, "the web UI's port (default: --port plus 1000)")
	cmd.Flags().StringVar(&options.StateDir, "state-dir", "", "where Temporal keeps its state (default: $XDG_STATE_HOME/stowage)")
	return cmd
}

func dev(cmd *cobra.Command, options devserver.Options) error {
	ctx, stop := context.WithCancel(cmd.Context())
	defer stop()
	source := cli.Source(cmd)
	// A fault in the configuration should not wait for Temporal to start.
	live, err := config.Fetch(ctx, source)
	if err != nil {
		return err
	}
	options.Namespace = live.Current().Temporal.Namespace
	temporal, err := devserver.Start(ctx, options, stop)
	if err != nil {
		return err
	}
	services, err := pools(string(api.PoolControl), string(api.PoolCluster))
	if err == nil {
		source.Set = append(source.Set, "temporal.address="+temporal.Address, "temporal.uiURL="+temporal.UI)
		err = serve(ctx, source, func() {
			fmt.Fprintf(cmd.ErrOrStderr(), "Stowage is ready.\n  Web UI: %s\n  State:  %s\n  In another shell: TEMPORAL_ADDRESS=%s stowage run FILE\n",
				temporal.UI, temporal.StateDir, temporal.Address)
			if live.Current().Document.Kubernetes.WorkerImage == "" {
				fmt.Fprintln(cmd.ErrOrStderr(), "Tasks will be refused until Kubernetes.WorkerImage is set; pass a storage document with --config.")
			}
		}, services...)
	}
	return errors.Join(err, temporal.Stop())
}
