// Package cli is the command line of Stowage: the commands that run and inspect
// tasks through the Go client, and those that check files offline. Data goes to
// standard output, and progress to standard error. The commands that start
// long-running processes are added to Root by the main package.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/config"
	"github.com/stowage-dev/stowage/internal/strict"
)

// The exit codes.
const (
	exitOK          = 0
	exitFailure     = 1
	exitUsage       = 2
	exitInterrupted = 130
)

// Root returns the stowage command. Every command below it has the flags that Source reads.
func Root() *cobra.Command {
	root := group("stowage", "Run batch tasks on Kubernetes, with storage that never leaks",
		runCommand(), planCommand(), taskCommand(), reportCommand(), cacheCommand(), volumeCommand(), snapshotCommand(), backupCommand(), ownerCommand(),
		setCommand(), sweepCommand(), configCommand(), versionCommand())
	root.Version = api.Version
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError{err} })
	new(config.Source).BindFlags(root.PersistentFlags())
	return root
}

// Source returns what --config and --set said to a command below Root.
func Source(cmd *cobra.Command) config.Source {
	flags := cmd.Root().PersistentFlags()
	// Root declares both flags, so neither lookup can fail.
	file, _ := flags.GetString("config")
	set, _ := flags.GetStringArray("set")
	return config.Source{File: file, Set: set}
}

// Execute runs the command line and returns the exit code. The first SIGINT or
// SIGTERM ends the command's context, and the second ends the process.
func Execute(root *cobra.Command) int {
	ctx, interrupt := context.WithCancel(context.Background())
	defer interrupt()
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		interrupt()
		<-signals
		os.Exit(exitInterrupted)
	}()
	return execute(ctx, root)
}

func execute(ctx context.Context, root *cobra.Command) int {
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return exitOK
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		return exitInterrupted
	}
	lines := strings.Split(err.Error(), "\n")
	for i, line := range lines {
		lines[i] = printable(line)
	}
	fmt.Fprintln(root.ErrOrStderr(), "stowage:", strings.Join(lines, "\n  "))
	if _, misused := errors.AsType[usageError](err); misused {
		fmt.Fprintf(root.ErrOrStderr(), "Run %q for help.\n", cmd.CommandPath()+" --help")
		return exitUsage
	}
	return exitFailure
}

// usageError is a fault in the command line itself.
type usageError struct{ error }

func misuse(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// group is a command that holds others. Left to cobra, a mistyped subcommand
// would print the help and succeed.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	parent := &cobra.Command{
		Use:   name,
		Short: short,
		Args:  cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cmd.Help()
			}
			var names []string
			for _, known := range cmd.Commands() {
				names = append(names, known.Name())
			}
			return misuse("unknown command %q%s", args[0], strict.Suggest(args[0], names))
		},
	}
	parent.AddCommand(commands...)
	return parent
}

// takes checks the arguments, and shows the command's form if they are wrong.
func takes(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if check(cmd, args) != nil {
			return misuse("wrong number of arguments; the form is: %s", cmd.UseLine())
		}
		return nil
	}
}
