package volume

import (
	"context"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
)

// PlanBackup is PlanVolume for a backup.
func (a *Activities) PlanBackup(ctx context.Context, ref v1alpha1.Ref) (payload.VolumePlan, error) {
	world, err := ifEnabled(ctx, a, a.Cluster.ObserveBackup, ref)
	return world.Plan(), err
}

// RecordBackup creates a backup's record.
func (a *Activities) RecordBackup(ctx context.Context, request api.BackupRequest) (v1alpha1.Ref, error) {
	return ifEnabled(ctx, a, a.Cluster.RecordBackup, request)
}

// ConfirmBackup hands a record to its driver.
func (a *Activities) ConfirmBackup(ctx context.Context, ref v1alpha1.Ref) error {
	return classify(a.Cluster.ConfirmBackup(ctx, ref))
}

// PinBackup ties a backup to its volume's pool and to a folder.
func (a *Activities) PinBackup(ctx context.Context, ref v1alpha1.Ref) (payload.Located, error) {
	return answer(a.Cluster.PinBackup(ctx, ref))
}

// AwaitBackup waits a while for a backup's driver.
func (a *Activities) AwaitBackup(ctx context.Context, goal payload.Goal) (*v1alpha1.Backup, error) {
	return answer(a.Cluster.AwaitBackup(ctx, goal))
}

// CheckBackupDeletion refuses a backup that is absent, or that a later one needs.
func (a *Activities) CheckBackupDeletion(ctx context.Context, ref v1alpha1.Ref) (v1alpha1.Ref, error) {
	return ifEnabled(ctx, a, a.Cluster.CheckBackupDeletion, ref)
}

// MarkBackup begins the deletion of a backup and its data. With volumes turned off, an undo has nothing to delete.
func (a *Activities) MarkBackup(ctx context.Context, deletion api.Deletion) (payload.Located, error) {
	if !a.Enabled && deletion.Maker != "" {
		return payload.Located{}, nil
	}
	return ifEnabled(ctx, a, a.Cluster.MarkBackupForDeletion, deletion)
}

// ForgetBackup removes what a failed or deleted backup does not keep.
func (a *Activities) ForgetBackup(ctx context.Context, ref v1alpha1.Ref) error {
	return classify(a.Cluster.ForgetBackup(ctx, ref))
}

// ListBackups reads a page of a bucket's backups.
func (a *Activities) ListBackups(ctx context.Context, query api.BackupQuery) (api.StoredBackupList, error) {
	return ifEnabled(ctx, a, a.Cluster.ListBackups, query)
}

// FindBackup completes the spec of a volume from its backup.
func (a *Activities) FindBackup(ctx context.Context, spec v1alpha1.VolumeSpec) (v1alpha1.VolumeSpec, error) {
	return ifEnabled(ctx, a, a.Cluster.FindBackup, spec)
}

// GrantRestore lets a volume read the backup that an operator has named.
func (a *Activities) GrantRestore(ctx context.Context, ref v1alpha1.Ref) error {
	return classify(a.Cluster.GrantRestore(ctx, ref))
}

// CheckRestore lets a volume read a backup of its own namespace.
func (a *Activities) CheckRestore(ctx context.Context, ref v1alpha1.Ref) error {
	return classify(a.Cluster.CheckRestore(ctx, ref))
}
