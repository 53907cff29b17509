package main

import (
	"github.com/spf13/cobra"

	"github.com/stowage-dev/stowage/workers"
)

func webhookCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "webhook",
		Short: "Serve the admission webhook at admissionController.webHook.listen",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return serveWithoutTemporal(cmd, workers.Webhook)
		},
	}
}
