package cli

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
)

func volumeRollbackCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "rollback NAME SNAPSHOT", Short: "Return a volume that is not in use to one of its snapshots", Args: takes(cobra.ExactArgs(2))}
	yes := cmd.Flags().BoolP("yes", "y", false, "lose the later data and the later snapshots without being asked")
	return showing(cmd, drawVolume, func(s session, args []string) (*v1alpha1.Volume, error) {
		request := api.RollbackRequest{Volume: s.ref(cmd, args[0]), Snapshot: args[1], DryRun: true}
		loss, err := s.RollBackVolume(cmd.Context(), request, showWaits(cmd))
		if err != nil {
			return nil, err
		}
		say(cmd, "every change since %s will be lost, with %s of new data", request.Snapshot, humanize.IBytes(uint64(loss.WrittenBytes)))
		for _, name := range loss.Snapshots {
			say(cmd, "the later snapshot %s will be destroyed", name)
		}
		if !*yes {
			if err := confirm(cmd, fmt.Sprintf("roll %s back to %s", request.Volume, request.Snapshot)); err != nil {
				return nil, err
			}
		}
		request.DryRun, request.DeleteSnapshots = false, loss.Snapshots
		if _, err := s.RollBackVolume(cmd.Context(), request, showWaits(cmd)); err != nil {
			return nil, err
		}
		return s.GetVolume(cmd.Context(), request.Volume)
	})
}
