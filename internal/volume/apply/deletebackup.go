package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/backup"
	"github.com/stowage-dev/stowage/internal/volume/phase"
)

// errNeeded is the reason for which a backup that a later one adds to, or that is being restored, is not deleted.
var errNeeded = errors.New("delete that one first")

// CheckBackupDeletion refuses a backup that is absent, or that a later one adds to. It returns the Ref of any other.
func (c *Cluster) CheckBackupDeletion(ctx context.Context, ref v1alpha1.Ref) (v1alpha1.Ref, error) {
	record, err := c.backup(ctx, ref)
	if err != nil {
		return ref, err
	}
	if err = c.checkDeletable(ctx, record); errors.Is(err, errNeeded) {
		err = api.Permanentf("%v", err)
	}
	return v1alpha1.RefTo(record), err
}

// MarkBackupForDeletion begins the deletion of a backup and its data. It returns no Ref if there is
// nothing to delete. An undo comes too late once a later backup adds to this one.
func (c *Cluster) MarkBackupForDeletion(ctx context.Context, deletion api.Deletion) (payload.Located, error) {
	record, err := c.backup(ctx, deletion.Ref)
	if err == nil && deletion.Maker != "" {
		if record.Annotations[api.AnnotationMaker] != deletion.Maker {
			return payload.Located{}, nil
		}
		err = c.checkDeletable(ctx, record)
	}
	switch {
	case errors.Is(err, errNeeded):
		return payload.Located{}, nil
	case err != nil:
		return payload.Located{}, records.IgnoreNotFound(err)
	}
	return locate(record, record.Status.Placement), c.deleteWithData(ctx, record)
}

func (c *Cluster) checkDeletable(ctx context.Context, record *v1alpha1.Backup) error {
	if !record.Finished() {
		return nil
	}
	return c.inFolderOf(ctx, record, func(bucket *backup.Bucket, at backup.Address) error { return c.checkUnneeded(ctx, bucket, at) })
}

func (c *Cluster) deleteWithData(ctx context.Context, record *v1alpha1.Backup) error {
	backups := c.Records.Backups(record.Namespace)
	_, err := records.Patch(ctx, backups, v1alpha1.RefTo(record), func(*v1alpha1.Backup) k8s.Fields {
		return k8s.Fields{"spec": k8s.Fields{"deletionPolicy": v1alpha1.DeleteData}}
	})
	if err == nil {
		err = backups.Delete(ctx, record.Name, exactly(record))
	}
	return records.IgnoreNotFound(err)
}

// ForgetBackup removes the data and the key of a backup that has failed or is being deleted, unless
// it has finished and is retained. It then lets a deleted record go. Nothing sends the backup any more.
func (c *Cluster) ForgetBackup(ctx context.Context, ref v1alpha1.Ref) error {
	record, err := c.backup(ctx, ref)
	if err != nil || !records.Deleting(record) && phase.Of(record) != v1alpha1.ReasonFailed {
		return records.IgnoreNotFound(err)
	}
	erase := record.Status.Placement != nil
	if record.Finished() && record.Spec.DeletionPolicy == v1alpha1.DeleteData {
		cause, err := c.deletedWith(ctx, "backups", ref.Namespace)
		if err != nil {
			return err
		}
		erase = cause == ""
	}
	if erase {
		if err := c.eraseBackup(ctx, record); err != nil {
			return err
		}
	}
	backups := c.Records.Backups(ref.Namespace)
	if records.Deleting(record) {
		return records.RemoveFinalizer(ctx, backups, ref)
	}
	_, err = records.UpdateStatus(ctx, backups, ref, func(record *v1alpha1.Backup) error {
		record.Status = v1alpha1.BackupStatus{Content: record.Status.Content, Conditions: record.Status.Conditions}
		phase.Describe(record, "")
		return nil
	})
	return records.IgnoreNotFound(err)
}

func (c *Cluster) eraseBackup(ctx context.Context, record *v1alpha1.Backup) error {
	err := c.inFolderOf(ctx, record, func(bucket *backup.Bucket, at backup.Address) error {
		if err := c.checkUnneeded(ctx, bucket, at); err != nil {
			return err
		}
		return bucket.Remove(ctx, at)
	})
	if errors.Is(err, errNeeded) {
		return api.Waitf(api.CauseOther, "%v", err)
	} else if err != nil {
		return err
	}
	return cmp.Or(c.Keys.Delete(ctx, record.Status.Key), c.forgetLastBackup(ctx, record))
}

func (c *Cluster) inFolderOf(ctx context.Context, record *v1alpha1.Backup, work func(*backup.Bucket, backup.Address) error) error {
	at, err := backup.ParseAddress(record.Status.URL)
	if err != nil {
		return err
	}
	// A record that was restored with its status may be in another namespace by now.
	if at.Namespace != record.Namespace {
		return api.Permanentf("%s is another namespace's; set spec.deletionPolicy to %s", at, v1alpha1.RetainData)
	}
	store, err := c.Records.BackupStores().Get(ctx, record.Status.Store, metav1.GetOptions{})
	if err != nil {
		return api.Waitf(api.CauseOther, "read the BackupStore %s: %v", record.Status.Store, err)
	}
	bucket, err := backup.Open(ctx, c.Keys, store, at.Folder(), bucketRetries)
	if err != nil {
		return err
	}
	defer bucket.Close()
	return work(bucket, at)
}

// checkUnneeded reads the records first: a backup writes its manifest before its record says that it has finished.
func (c *Cluster) checkUnneeded(ctx context.Context, bucket *backup.Bucket, at backup.Address) error {
	// Nothing adds to a backup that has no manifest.
	if _, err := bucket.Manifest(ctx, at); backup.Absent(err) {
		return nil
	}
	// An operator may restore it into any namespace.
	volumes, err := c.Records.Volumes("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, volume := range volumes.Items {
		from, err := backup.ParseAddress(volume.Spec.Backup)
		if current := phase.Of(&volume); err == nil && from.String() == at.String() && (current == "" || current == v1alpha1.ReasonCreating) {
			return fmt.Errorf("a volume is being restored from %s; let it finish, or %w", at, errNeeded)
		}
	}
	others, err := c.Records.Backups(at.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, other := range others.Items {
		if other.Status.Parent == at.String() && !other.Finished() {
			return fmt.Errorf("the backup %s needs %s; %w", other.Name, at, errNeeded)
		}
	}
	dependant, err := bucket.Dependant(ctx, at)
	if dependant != "" {
		return fmt.Errorf("the backup %s needs %s; %w", dependant, at, errNeeded)
	}
	return err
}

// forgetLastBackup keeps a volume's status from naming a backup that has been erased.
func (c *Cluster) forgetLastBackup(ctx context.Context, erased *v1alpha1.Backup) error {
	ref := v1alpha1.Ref{Namespace: erased.Namespace, Name: erased.Status.Content.Volume}
	_, err := records.UpdateStatus(ctx, c.Records.Volumes(ref.Namespace), ref, func(volume *v1alpha1.Volume) error {
		if last := volume.Status.LastBackup; last == nil || last.URL != erased.Status.URL {
			return nil
		}
		others, err := c.Records.Backups(ref.Namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		var last *v1alpha1.LastBackup
		for _, other := range others.Items {
			status := other.Status
			if other.Finished() && !records.Deleting(&other) && status.Content.VolumeUID == volume.DatasetID() && (last == nil || last.Time.Before(status.Time)) {
				last = &v1alpha1.LastBackup{URL: status.URL, Time: *status.Time}
			}
		}
		volume.Status.LastBackup = last
		return nil
	})
	return records.IgnoreNotFound(err)
}
