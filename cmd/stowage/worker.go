package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/config"
	"github.com/stowage-dev/stowage/internal/volume/podhost"
	"github.com/stowage-dev/stowage/starter"
	"github.com/stowage-dev/stowage/starter/cli"
	"github.com/stowage-dev/stowage/workers"
)

func workerCommand() *cobra.Command {
	var names []string
	var owner string
	var node workers.Node
	var enterHost bool
	cmd := &cobra.Command{
		Use:   "worker --pool NAME",
		Short: "Run a worker pool",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if enterHost {
				if err := podhost.Enter(); err != nil {
					return err
				}
			}
			if slices.Equal(names, []string{string(api.PoolStorage)}) {
				return serveStorage(cmd, owner)
			}
			if slices.Equal(names, []string{string(api.PoolNode)}) {
				return serveNode(cmd, node)
			}
			services, err := pools(names...)
			if err != nil {
				return err
			}
			return serve(cmd.Context(), cli.Source(cmd), nil, services...)
		},
	}
	cmd.Flags().StringSliceVar(&names, "pool", nil, fmt.Sprintf("the pools to run: any of %v, or else %s or %s", api.Pools(), api.PoolStorage, api.PoolNode))
	cmd.Flags().StringVar(&owner, "owner", "", "the StorageNode that the storage pool serves")
	cmd.Flags().StringVar(&node.Name, "node", "", "the Node that the node pool serves (default: $NODE_NAME)")
	cmd.Flags().StringVar(&node.NetworkDomain, "network-domain", "", "that Node's network domain (default: its label "+api.LabelNetworkDomain+")")
	cmd.Flags().StringVar(&node.KubeletDir, "kubelet-dir", "/var/lib/kubelet", "that Node's kubelet root folder")
	cmd.Flags().BoolVar(&enterHost, "enter-host", false, "use the host's files and programs, from a privileged Pod with hostPID")
	cobra.CheckErr(cmd.MarkFlagRequired("pool"))
	return cmd
}

func serveStorage(cmd *cobra.Command, owner string) error {
	if owner == "" {
		return errors.New("the storage pool needs --owner, the name of its StorageNode")
	}
	return serve(cmd.Context(), cli.Source(cmd), nil, workers.StoragePool(owner))
}

func serveNode(cmd *cobra.Command, node workers.Node) error {
	if node.Name = cmp.Or(node.Name, os.Getenv("NODE_NAME")); node.Name == "" {
		return errors.New("the node pool needs --node or $NODE_NAME")
	}
	return serveWithoutTemporal(cmd, workers.NodePool(node))
}

func serveWithoutTemporal(cmd *cobra.Command, service workers.Service) error {
	process, err := workers.Open(cmd.Context(), cli.Source(cmd))
	if err != nil {
		return err
	}
	return process.Run(cmd.Context(), nil, service)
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
	process.ArchiveRecord = starter.New(process.Temporal, starter.WithArchive(process.Config.Current().Archive.Archive)).ArchiveRecord
	return process.Run(ctx, ready, services...)
}
