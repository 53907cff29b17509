package main

import (
	"github.com/spf13/cobra"

	"github.com/stowage-dev/stowage/starter/cli"
	"github.com/stowage-dev/stowage/workers"
)

func webhookCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "webhook",
		Short: "Serve the admission webhook at admissionController.webHook.listen",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			process, err := workers.Open(cmd.Context(), cli.Source(cmd))
			if err != nil {
				return err
			}
			return process.Run(cmd.Context(), nil, workers.Webhook)
		},
	}
}
