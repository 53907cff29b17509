package main

import (
	"context"
	"net"
	"path"

	"github.com/spf13/cobra"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/internal/task/plan"
	"github.com/stowage-dev/stowage/starter"
	"github.com/stowage-dev/stowage/starter/cli"
	"github.com/stowage-dev/stowage/starter/server"
	"github.com/stowage-dev/stowage/workers"
)

func serverCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "server",
		Short: "Serve the GA4GH TES API at server.listen",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return serve(cmd.Context(), cli.Source(cmd), nil, tesServer)
		},
	}
}

func tesServer(ctx context.Context, p *workers.Process, ready func()) error {
	settings := p.Config.Current().Server
	return server.Serve(ctx, starter.New(p.Temporal, starter.WithArchive(p.Config.Current().Archive.Archive)), server.Options{
		Access:               func() storageconfig.Server { return p.Config.Current().Document.Server },
		Admit:                func(task tes.Task) error { return admit(p, task) },
		Storage:              func(profile string) []string { return locations(p.Config.Current().Document, profile) },
		TemporalUI:           func() (string, string) { t := p.Config.Current().Temporal; return t.UIURL, t.Namespace },
		AllowUnauthenticated: settings.AllowUnauthenticated,
		RequestsPerSecond:    settings.RequestsPerSecond,
		MaxBodyBytes:         settings.MaxBodyBytes,
		RequestTimeout:       settings.RequestTimeout,
		Logger:               p.Logger,
		Listen:               settings.Listen,
		TLSCertFile:          settings.TLSCertFile,
		TLSKeyFile:           settings.TLSKeyFile,
		Ready:                func(net.Addr) { ready() },
	})
}

// admit refuses at once a task that its workflow could not plan.
func admit(p *workers.Process, task tes.Task) error {
	request := p.Config.Current().PlanRequest("task-to-be-submitted", task)
	request.Installation, request.WorkerImage = p.Installation, "discovered"
	_, err := plan.Build(request)
	return err
}

func locations(document storageconfig.Document, profile string) []string {
	p, _ := document.Select(profile) // One that has just been removed has none.
	var urls []string
	if !p.LocalStorage.Disabled {
		for _, dir := range p.LocalStorage.AllowedDirs {
			urls = append(urls, "file://"+dir)
		}
	}
	add := func(root string, entry storageconfig.Buckets) {
		if len(entry.Prefixes) == 0 && !entry.Disabled {
			urls = append(urls, root+entry.Bucket)
		}
		for _, prefix := range entry.Prefixes {
			if !entry.Disabled {
				urls = append(urls, root+path.Join(entry.Bucket, prefix))
			}
		}
	}
	for _, s3 := range p.GenericS3 {
		add("s3://", s3.Buckets())
	}
	for _, gcs := range p.GCS {
		add("gs://", gcs)
	}
	for _, azure := range p.AzureBlob {
		add("az://"+azure.Account+"/", azure.Buckets)
	}
	return urls
}
