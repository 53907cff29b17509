package cli

import (
	"github.com/spf13/cobra"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
)

func volumeMoveCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "move NAME --owner STORAGENODE", Short: "Take a volume and its snapshots to another pool, under the same claim", Args: takes(cobra.ExactArgs(1))}
	owner := cmd.Flags().String("owner", "", "the `STORAGENODE` to move to")
	pool := cmd.Flags().String("pool", "", "the name or GUID of one of its `POOL`s (default: the one with the most room)")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *owner == "" {
			return misuse("--owner is required")
		}
		return nil
	}
	return showing(cmd, drawVolume, func(s session, args []string) (*v1alpha1.Volume, error) {
		return s.MoveVolume(cmd.Context(), s.ref(cmd, args[0]), *owner, *pool, showWaits(cmd))
	})
}

func ownerCommand() *cobra.Command {
	drain := &cobra.Command{Use: "drain NAME", Short: "Move every volume off a storage owner, and keep new ones away", Args: takes(cobra.ExactArgs(1))}
	stop := drain.Flags().Bool("stop", false, "cancel the moves that are left, and let the owner take volumes again")
	return group("owner", "Manage storage owners", connected(drain, func(s session, args []string) error {
		return s.DrainOwner(drain.Context(), api.DrainRequest{Owner: args[0], Stop: *stop}, showWaits(drain))
	}))
}
