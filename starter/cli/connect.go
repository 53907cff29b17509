package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/stowage-dev/stowage/config"
	"github.com/stowage-dev/stowage/starter"
)

const (
	// clusterTimeout is short, because a client can do without the cluster.
	clusterTimeout = 2 * time.Second
	dialTimeout    = 10 * time.Second
)

// session is a command's connection to an installation.
type session struct {
	*starter.Client
	temporal config.Temporal
	// namespace is the Kubernetes one of this command's own configuration. The workers' may differ.
	namespace string
}

// connected completes a command that needs Temporal. What can be checked without
// it belongs in the command's PreRunE.
func connected(cmd *cobra.Command, work func(s session, args []string) error) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if Source(cmd).File != "" {
			return misuse(`--config has no effect here, since the workers hold the storage document; give it to "stowage plan" or to the workers`)
		}
		settings, err := clientConfig(cmd)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), dialTimeout)
		defer cancel()
		temporal, err := settings.Dial(ctx)
		if err != nil {
			return fmt.Errorf("cannot reach Temporal at %s: %w\nSet TEMPORAL_ADDRESS, or start one with \"stowage dev\"", settings.Temporal.Address, err)
		}
		defer temporal.Close()
		return work(session{Client: starter.New(temporal, starter.WithArchive(settings.Archive.Archive)), temporal: settings.Temporal, namespace: settings.Namespace}, args)
	}
	return cmd
}

// showing completes a connected command that prints its result in the format of -o.
func showing[T any](cmd *cobra.Command, draw func(*Table, T), work func(s session, args []string) (T, error)) *cobra.Command {
	format := BindFormat(cmd)
	return connected(cmd, func(s session, args []string) error {
		result, err := work(s, args)
		if err != nil {
			return err
		}
		return format.Print(cmd.OutOrStdout(), result, func(t *Table) { draw(t, result) })
	})
}

// clientConfig uses the ConfigMaps if a cluster is at hand and answers promptly.
func clientConfig(cmd *cobra.Command) (*config.Config, error) {
	live, clusterErr := fetch(cmd, clusterTimeout)
	if clusterErr == nil {
		if live.Report().LastError != "" {
			say(cmd, `warning: a ConfigMap is not valid; "stowage config show" says why`)
		}
		return live.Current(), nil
	}
	if err := cmd.Context().Err(); err != nil {
		return nil, err
	}
	settings, err := config.Offline(Source(cmd))
	if err == nil && !errors.Is(clusterErr, config.ErrNoCluster) {
		say(cmd, "warning: going on without the ConfigMaps: %v", clusterErr)
	}
	return settings, err
}

func fetch(cmd *cobra.Command, timeout time.Duration) (*config.Live, error) {
	ctx, cancel := context.WithTimeoutCause(cmd.Context(), timeout, fmt.Errorf("the cluster did not answer within %s", timeout))
	defer cancel()
	source := Source(cmd)
	return within(ctx, func() (*config.Live, error) { return config.Fetch(ctx, source) })
}

// within abandons a call when ctx ends. Neither a read of the terminal nor a
// kubeconfig's credential plugin can be interrupted.
func within[T any](ctx context.Context, call func() (T, error)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome, 1)
	go func() {
		value, err := call()
		done <- outcome{value, err}
	}()
	select {
	case result := <-done:
		return result.value, result.err
	case <-ctx.Done():
		return *new(T), context.Cause(ctx)
	}
}
