package cli

import (
	"cmp"
	"time"

	"github.com/spf13/cobra"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
)

func snapshotCommand() *cobra.Command {
	return namespacedGroup("snapshot", "Manage snapshots of ZFS volumes",
		snapshotCreateCommand(), snapshotListCommand(), snapshotRestoreCommand(), snapshotAdoptCommand(), snapshotDeleteCommand())
}

func snapshotCreateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "create VOLUME NAME",
		Short:   "Take a snapshot of a volume",
		Example: "  stowage snapshot create genome grch38",
		Args:    takes(cobra.ExactArgs(2)),
	}
	ofClaim := cmd.Flags().Bool("claim", false, "VOLUME is the name of a claim")
	draw := func(t *Table, snapshot *v1alpha1.Snapshot) { drawSnapshots(t, *snapshot) }
	return showing(cmd, draw, func(s session, args []string) (*v1alpha1.Snapshot, error) {
		spec := v1alpha1.SnapshotSpec{Volume: args[0]}
		if *ofClaim {
			spec = v1alpha1.SnapshotSpec{Claim: args[0]}
		}
		return s.CreateSnapshot(cmd.Context(), api.SnapshotRequest{Ref: s.ref(cmd, args[1]), Spec: spec}, showWaits(cmd))
	})
}

func snapshotListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the snapshots of a namespace", Args: takes(cobra.NoArgs)}
	draw := func(t *Table, list v1alpha1.SnapshotList) { drawSnapshots(t, list.Items...) }
	return showing(cmd, draw, func(s session, _ []string) (v1alpha1.SnapshotList, error) {
		snapshots, err := s.ListSnapshots(cmd.Context(), s.namespaceOf(cmd))
		return v1alpha1.SnapshotList{Items: snapshots}, err
	})
}

func snapshotRestoreCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "restore SNAPSHOT NAME", Short: "Make a new volume that holds what a snapshot does"}
	return cloning(cmd, func(name string) v1alpha1.VolumeSource { return v1alpha1.VolumeSource{Snapshot: name} })
}

func snapshotDeleteCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "delete NAME|DATASET", Short: "Delete a snapshot, or a retained one; the volumes restored from it keep their data", Args: takes(cobra.ExactArgs(1))}
	return connected(cmd, func(s session, args []string) error {
		if isDataset(args[0]) {
			return s.DeleteRetainedSnapshot(cmd.Context(), s.namespaceOf(cmd), api.DatasetID(args[0]), showWaits(cmd))
		}
		return s.DeleteSnapshot(cmd.Context(), s.ref(cmd, args[0]), showWaits(cmd))
	})
}

func drawSnapshots(t *Table, snapshots ...v1alpha1.Snapshot) {
	t.Row("NAME", "STATUS", "VOLUME", "SIZE", "OWNER", "CREATED", "STALLED")
	for _, snapshot := range snapshots {
		phase, stall := standing(snapshot.Status.Conditions)
		content := cmp.Or(snapshot.Status.Content, &v1alpha1.Content{})
		t.Row(snapshot.Name, phase, content.Volume, content.Size.String(), placed(snapshot.Status.Placement).Owner,
			snapshot.CreationTimestamp.Local().Format(time.DateTime), stall)
	}
}
