package cli

import (
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
)

func backupCommand() *cobra.Command {
	return namespacedGroup("backup", "Back up ZFS volumes to a bucket, and restore them",
		backupCreateCommand(), backupListCommand(), backupRestoreCommand(), backupDeleteCommand())
}

func backupCreateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "create VOLUME --to URL",
		Short:   "Copy a volume to a bucket; after the first time, only what has changed",
		Example: "  stowage backup create genome --to s3://backups/cluster1",
		Args:    takes(cobra.ExactArgs(1)),
	}
	to := cmd.Flags().String("to", "", "a `URL` such as s3://bucket/folder")
	name := cmd.Flags().String("name", "", "the `NAME` of the Backup (default: the volume's, with a random ending)")
	full := cmd.Flags().Bool("full", false, "copy everything, and so start a new chain")
	ofClaim := cmd.Flags().Bool("claim", false, "VOLUME is the name of a claim")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *to == "" {
			return misuse("--to is required, such as --to s3://bucket/folder")
		}
		return nil
	}
	return showing(cmd, drawBackup, func(s session, args []string) (*v1alpha1.Backup, error) {
		spec := v1alpha1.BackupSpec{Volume: args[0], To: *to}
		if *ofClaim {
			spec.Volume, spec.Claim = "", args[0]
		}
		if *full {
			spec.MaxChain = 1
		}
		return s.CreateBackup(cmd.Context(), api.BackupRequest{Ref: s.ref(cmd, *name), Spec: spec}, showWaits(cmd))
	})
}

func backupListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list URL", Short: "List the backups in a bucket or one of its folders, of every namespace", Args: takes(cobra.ExactArgs(1))}
	return showing(cmd, drawStoredBackups, func(s session, args []string) (api.StoredBackupList, error) {
		backups, err := s.ListBackups(cmd.Context(), args[0])
		for _, backup := range backups {
			if backup.Problem != "" {
				say(cmd, "warning: %s", backup.Problem)
			}
		}
		return api.StoredBackupList{Items: backups}, err
	})
}

func backupRestoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "restore URL NAME",
		Short:   "Make a new volume from a backup, or from the newest in a volume's folder",
		Example: "  stowage backup restore s3://backups/cluster1/default/genome genome",
		Args:    takes(cobra.ExactArgs(2)),
	}
	f := bindVolumeFlags(cmd).bindContent(cmd, "such as 10Gi (default: the backup's)")
	cmd.Flags().StringVar(&f.spec.Owner, "owner", "", "only this `STORAGENODE`")
	cmd.Flags().StringVar(&f.spec.Pool, "pool", "", "only a pool with this `NAME` or GUID")
	return showing(cmd, drawVolume, func(s session, args []string) (*v1alpha1.Volume, error) {
		return s.RestoreBackup(cmd.Context(), args[0], f.request(s.ref(cmd, args[1])), showWaits(cmd))
	})
}

func backupDeleteCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "delete NAME", Short: "Delete a backup from its bucket, unless a later one needs it", Args: takes(cobra.ExactArgs(1))}
	return connected(cmd, func(s session, args []string) error {
		return s.DeleteBackup(cmd.Context(), s.ref(cmd, args[0]), showWaits(cmd))
	})
}

func drawBackup(t *Table, backup *v1alpha1.Backup) {
	status := backup.Status
	t.field("Name", v1alpha1.RefTo(backup).String())
	t.field("URL", status.URL)
	t.field("Adds to", status.Parent)
	t.field("Time", status.Time.Local().Format(time.DateTime))
	t.field("Stored", humanize.IBytes(uint64(status.StoredBytes)))
	if key := status.Key; key != nil {
		t.field("Key", "not in the bucket; keep a copy of the Secret "+key.Namespace+"/stowage-key-"+string(status.Content.VolumeUID))
	}
}

func drawStoredBackups(t *Table, list api.StoredBackupList) {
	t.Row("URL", "NAME", "TIME", "KIND", "STORED", "SIZE")
	for _, backup := range list.Items {
		if backup.Problem != "" {
			t.Row(backup.URL, "", "", "unreadable", "", "")
			continue
		}
		kind := "full"
		if backup.Parent != "" {
			kind = "incremental"
		}
		t.Row(backup.URL, backup.Name, backup.Time.Local().Format(time.DateTime), kind, humanize.IBytes(uint64(backup.StoredBytes)), backup.Content.Size.String())
	}
}
