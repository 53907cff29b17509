package apply

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/backup"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/internal/volume/plan"
)

// bucketRetries fit in an activity's timeout, so an outage comes back as a wait.
var bucketRetries = backup.Retries{Window: 5 * time.Second}

// WatchBackups is Watch for backups.
func (c *Cluster) WatchBackups(ctx context.Context, changed func(v1alpha1.Ref)) {
	c.backups = k8s.NewCache(c.Records.Backups(""), k8s.CacheOptions[*v1alpha1.Backup]{
		Index: func(record *v1alpha1.Backup) []string { return []string{record.Status.URL} },
	})
	c.backups.Run(ctx, func(old, current *v1alpha1.Backup) {
		switch {
		case current != nil && (old == nil || recordNews(old) != recordNews(current)):
			changed(nameOf(current))
		case current == nil:
			changed(nameOf(old))
			// Its parent's deletion may have waited for it.
			for _, parent := range c.backups.Indexed(old.Status.Parent) {
				changed(nameOf(parent))
			}
		}
	})
}

// CachedBackup is CachedVolume for a backup.
func (c *Cluster) CachedBackup(ref v1alpha1.Ref) plan.BackupWorld {
	return plan.BackupWorld{Backup: c.backups.Get(ref.Namespace, ref.Name)}
}

// ObserveBackup reads a backup's world from the API server.
func (c *Cluster) ObserveBackup(ctx context.Context, ref v1alpha1.Ref) (w plan.BackupWorld, err error) {
	if w.Backup, err = k8s.Optional(c.backup(ctx, ref)); w.Backup != nil {
		w.Maker, err = c.makerOf(ctx, w.Backup, api.BackupWorkflowID(ref, "create"))
	}
	return w, err
}

func (c *Cluster) backup(ctx context.Context, ref v1alpha1.Ref) (*v1alpha1.Backup, error) {
	return records.Get(ctx, c.Records.Backups(ref.Namespace), ref)
}

// RecordBackup creates a backup's record, or takes charge of the one that the request names by UID.
func (c *Cluster) RecordBackup(ctx context.Context, request api.BackupRequest) (v1alpha1.Ref, error) {
	return ensureRecord(ctx, c.Records.Backups(request.Ref.Namespace), request.Ref, request.Maker, func() (*v1alpha1.Backup, error) {
		_, err := backup.ParseFolder(request.Spec.To)
		return &v1alpha1.Backup{ObjectMeta: recordMeta(request.Ref, request.Labels, request.Maker, ""), Spec: request.Spec}, err
	})
}

// ConfirmBackup hands a record that a request has made to its driver.
func (c *Cluster) ConfirmBackup(ctx context.Context, ref v1alpha1.Ref) error {
	return confirm(ctx, c.Records.Backups(ref.Namespace), ref)
}

// AwaitBackup is AwaitVolume for a backup.
func (c *Cluster) AwaitBackup(ctx context.Context, goal payload.Goal) (*v1alpha1.Backup, error) {
	return await(ctx, c.Records.Backups(goal.Record.Namespace), goal, (*v1alpha1.Backup).Finished)
}

// PinBackup ties a backup to its volume's pool and to a folder, and gives it a copy of the volume's key.
func (c *Cluster) PinBackup(ctx context.Context, ref v1alpha1.Ref) (payload.Located, error) {
	backups := c.Records.Backups(ref.Namespace)
	record, err := records.UpdateStatus(ctx, backups, ref, func(record *v1alpha1.Backup) error {
		if err := checkLive(record); err != nil || record.Finished() || record.Status.Placement != nil {
			return err
		}
		return c.pinBackup(ctx, record)
	})
	if err != nil || record.Finished() {
		return payload.Located{}, err
	}
	if err := noteID(ctx, backups, record, record.UID); err != nil {
		return payload.Located{}, err
	}
	if status := record.Status; status.Key != nil {
		err = c.createKey(ctx, ref, status.Key, c.Keys.Ref(status.Content.VolumeUID), func() error {
			current, err := c.backup(ctx, ref)
			if err != nil {
				return err
			}
			return checkLive(current)
		})
	}
	return locate(record, record.Status.Placement), err
}

// pinBackup tries the bucket first. A backup that could not list its folder could not be undone either.
func (c *Cluster) pinBackup(ctx context.Context, record *v1alpha1.Backup) error {
	if phase.Of(record) == v1alpha1.ReasonFailed {
		return api.Permanentf("%s has failed", v1alpha1.RefTo(record))
	}
	if checkNoted(record, record.UID) != nil {
		return api.Permanentf(`this is a copy of an earlier Backup, which "stowage backup list" shows; to make a new one, remove the annotation %s`, api.AnnotationDatasetID)
	}
	root, err := backup.ParseFolder(record.Spec.To)
	if err != nil {
		return err
	}
	from, err := c.sourceVolumeOrClaim(ctx, record.Namespace, record.Spec.Volume, record.Spec.Claim, "backed up")
	if err != nil {
		return err
	}
	at := backup.Address{Root: root, Namespace: record.Namespace, Volume: from.Volume, Name: backup.NewName(record.CreationTimestamp.Time, record.UID)}
	bucket, store, err := c.openBucket(ctx, root, record.Namespace)
	if err != nil {
		return err
	}
	defer bucket.Close()
	status := &record.Status
	status.URL, status.Store, status.Placement, status.Content = at.String(), store, from.placement, &from.Content
	if from.key != nil {
		status.Key = c.Keys.Ref(record.UID)
	}
	phase.Set(record, v1alpha1.ReasonCreating)
	return bucket.Reach(ctx, at.Folder())
}

// openBucket returns the bucket of a folder that a namespace may use, and the name of its store.
func (c *Cluster) openBucket(ctx context.Context, folder backup.Folder, namespace string) (*backup.Bucket, string, error) {
	stores, err := c.Records.BackupStores().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, "", err
	}
	store, err := backup.ChooseStore(stores.Items, folder, namespace)
	if err != nil {
		return nil, "", err
	}
	bucket, err := backup.Open(ctx, c.Keys, store, folder, bucketRetries)
	return bucket, store.Name, err
}

// ListBackups reads a page of the backups at or below a URL, whichever namespace they are of.
func (c *Cluster) ListBackups(ctx context.Context, query api.BackupQuery) (api.StoredBackupList, error) {
	folder, err := backup.ParseFolder(query.URL)
	if err != nil {
		return api.StoredBackupList{}, err
	}
	bucket, _, err := c.openBucket(ctx, folder, backup.AnyNamespace)
	if err != nil {
		return api.StoredBackupList{}, err
	}
	defer bucket.Close()
	return bucket.List(ctx, folder, query.After)
}
