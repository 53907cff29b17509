package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/config"
	"github.com/stowage-dev/stowage/starter/cli"
	"github.com/stowage-dev/stowage/workers"
)

func workerCommand() *cobra.Command {
	var names []string
	cmd := &cobra.Command{
		Use:   "worker --pool NAME",
		Short: "Run a worker pool",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			services, err := pools(names...)
			if err != nil {
				return err
			}
			return serve(cmd.Context(), cli.Source(cmd), nil, services...)
		},
	}
	cmd.Flags().StringSliceVar(&names, "pool", nil, fmt.Sprintf("the pools to run, of %v", api.Pools()))
	cobra.CheckErr(cmd.MarkFlagRequired("pool"))
	return cmd
}

func pools(names ...string) ([]workers.Service, error) {
	services := make([]workers.Service, len(names))
	for i, name := range names {
		var err error
		if services[i], err = workers.Pool(api.Pool(name)); err != nil {
			return nil, err
		}
	}
	return services, nil
}

// serve runs services until ctx ends. ready may be nil.
func serve(ctx context.Context, source config.Source, ready func(), services ...workers.Service) error {
	process, err := workers.Connect(ctx, source)
	if err != nil {
		return err
	}
	defer process.Close()
	return process.Run(ctx, ready, services...)
}
