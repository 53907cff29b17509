// Command lab starts and removes the test lab. Run it from the top of a
// checkout; docs/lab.md is its manual.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/stowage-dev/stowage/tests/lab"
	"github.com/stowage-dev/stowage/tests/lab/internal/lifecycle"
	"github.com/stowage-dev/stowage/tests/lab/internal/sandbox"
	"github.com/stowage-dev/stowage/tests/lab/storagehost"
)

const checkout lifecycle.Checkout = "."

func main() {
	root := &cobra.Command{
		Use:               "lab",
		Short:             "A real Kubernetes cluster, with Temporal, S3 and Stowage, on this machine",
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(
		upCommand(),
		storageCommand(),
		command("reload", "Replace the lab's Stowage with the one in bin/", checkout.Reload),
		command("down", "Remove the lab and all that it made", checkout.Down),
		command("status", "Say whether the lab is running, and fail if it is not", status),
		hidden(lifecycle.InitCommand, lifecycle.Init),
		hidden(lifecycle.SuperviseCommand, lifecycle.Supervise),
	)
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		os.Exit(1)
	}
}

// command is one that a person runs, and may interrupt.
func command(name, summary string, run func(context.Context) error) *cobra.Command {
	return &cobra.Command{
		Use:   name,
		Short: summary,
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return run(ctx)
		},
	}
}

// hidden is one that runs inside the sandbox, where a signal should simply end it.
func hidden(name string, run func(context.Context) error) *cobra.Command {
	return &cobra.Command{
		Use:    name,
		Hidden: true,
		RunE:   func(cmd *cobra.Command, _ []string) error { return run(cmd.Context()) },
	}
}

func upCommand() *cobra.Command {
	var options lifecycle.Options
	cmd := command("up", "Start the lab, or refresh the Stowage in it", func(ctx context.Context) error {
		return up(ctx, options)
	})
	cmd.Flags().BoolVar(&options.Bare, "bare", false, "leave out Stowage and its image")
	cmd.Flags().BoolVar(&options.Postgres, "postgres", false, "run Temporal on PostgreSQL, with mutual TLS and no web UI")
	cmd.Flags().BoolVar(&options.Storage, "storage", false, "add the ZFS storage host, or refresh the Stowage on it")
	return cmd
}

func up(ctx context.Context, options lifecycle.Options) error {
	fmt.Fprintln(os.Stderr, "Bringing the lab up...")
	began := time.Now()
	if err := checkout.Up(ctx, options); err != nil {
		return err
	}
	env, err := lab.Attach()
	if err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "The lab is ready (%.1f s). To use it: source .lab/env\n", time.Since(began).Seconds())
	if env.TemporalCA == "" {
		fmt.Fprintf(os.Stderr, "  Temporal's web UI  %s\n", env.TemporalUI)
	}
	if !options.Bare {
		fmt.Fprintf(os.Stderr, "  TES server         %s\n", env.StowageURL)
	}
	return nil
}

func storageCommand() *cobra.Command {
	var argv []string
	cmd := command("storage -- COMMAND [ARG...]", "Run a command on the storage host", func(ctx context.Context) error {
		host, err := storagehost.Attach(ctx)
		if err != nil {
			return err
		}
		output, err := host.Run(ctx, argv...)
		fmt.Print(output)
		return err
	})
	cmd.Args = cobra.MinimumNArgs(1)
	cmd.PreRun = func(_ *cobra.Command, args []string) { argv = args }
	return cmd
}

func status(context.Context) error {
	pid, err := sandbox.PID()
	if err != nil {
		return err
	}
	fmt.Printf("The lab is running; its init is process %d.\n", pid)
	return nil
}
