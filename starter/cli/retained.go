package cli

import (
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// isDataset tells the ZFS name of a volume or a snapshot from the name of a record, which has no slash.
func isDataset(name string) bool { return strings.Contains(name, "/csi/") }

// datasetFirst requires two arguments, of which the first is a ZFS name.
func datasetFirst(cmd *cobra.Command, args []string) error {
	if err := takes(cobra.ExactArgs(2))(cmd, args); err != nil {
		return err
	}
	if !isDataset(args[0]) || api.DatasetID(args[0]) == "" {
		return misuse(`%q is not the name of one of Stowage's datasets; "stowage volume retained" lists those`, args[0])
	}
	return nil
}

func volumeRetainedCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "retained", Short: "List the datasets and ZFS snapshots that have outlived their records", Args: takes(cobra.NoArgs)}
	return showing(cmd, drawRetained, func(s session, _ []string) (api.RetainedList, error) {
		list, err := s.ListRetained(cmd.Context())
		for _, reason := range list.Unsearched {
			say(cmd, "warning: the list may be short: %s", reason)
		}
		return list, err
	})
}

func volumeAdoptCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "adopt DATASET NAME", Short: "Give a retained dataset a new record, and a claim of the same name", Args: datasetFirst}
	f := bindVolumeFlags(cmd)
	cmd.Flags().StringVar(&f.spec.FSType, "fs-type", "", "ext4 or xfs, for a zvol that does not record which it holds")
	cmd.Flags().BoolVar(&f.spec.Raw, "raw", false, "give Pods such a zvol as a block device")
	return showing(cmd, drawVolume, func(s session, args []string) (*v1alpha1.Volume, error) {
		request := f.request(s.ref(cmd, args[1]))
		request.Adopt = api.DatasetID(args[0])
		return s.CreateVolume(cmd.Context(), request, showWaits(cmd))
	})
}

func snapshotAdoptCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "adopt DATASET NAME", Short: "Give a retained ZFS snapshot a new record", Args: datasetFirst}
	draw := func(t *Table, snapshot *v1alpha1.Snapshot) { drawSnapshots(t, *snapshot) }
	return showing(cmd, draw, func(s session, args []string) (*v1alpha1.Snapshot, error) {
		return s.CreateSnapshot(cmd.Context(), api.SnapshotRequest{Ref: s.ref(cmd, args[1]), Adopt: api.DatasetID(args[0])}, showWaits(cmd))
	})
}

func drawRetained(t *Table, list api.RetainedList) {
	t.Row("DATASET", "WAS", "PROTOCOL", "SIZE", "USED", "OWNER")
	for _, item := range list.Items {
		t.Row(item.Dataset, item.Record.String(), string(item.Content.Protocol), item.Content.Size.String(),
			resource.NewQuantity(item.UsedBytes>>10<<10, resource.BinarySI).String(), item.Owner)
	}
}
