package volume

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/workflows/internal/durable"
)

// transferTimeout bounds one attempt at a backup, a restore or a move. Its heartbeats show a dead agent far sooner.
const transferTimeout = 14 * 24 * time.Hour

// Backup is Volume for a backup.
func Backup(ctx workflow.Context, ref v1alpha1.Ref) error {
	return drive(ctx, payload.SubjectBackup, ref, cluster.PlanBackup)
}

// CreateBackup asks for a backup. If it fails or is canceled, it leaves nothing, in the bucket or on the host.
func CreateBackup(ctx workflow.Context, request api.BackupRequest) (*v1alpha1.Backup, error) {
	request.Maker = makerOf(ctx, request.Maker)
	o := newOperation(request.Ref, payload.VolumeOperation{})
	o.backupRequest = request
	err := o.request(ctx, []payload.VolumeStep{payload.RecordBackup, payload.ConfirmBackup, payload.AwaitBackup},
		undoCreation(request.Ref, request.Maker, payload.MarkBackup, payload.AwaitBackup))
	return o.backup, err
}

// DeleteBackup asks for a backup and its data to be deleted. Only its first step can be refused or canceled.
func DeleteBackup(ctx workflow.Context, ref v1alpha1.Ref) error {
	j, err := durable.NewJournal(ctx)
	if err != nil {
		return err
	}
	o := newOperation(ref, payload.VolumeOperation{})
	if err = o.finish(ctx, &durable.Waiter{Journal: j}, nil, payload.CheckBackupDeletion); err == nil {
		o.finishRegardless(ctx, j, payload.MarkBackup, payload.AwaitBackup)
	}
	return err
}

// ListBackups returns a page of a bucket's backups, so that a client needs no credentials for it.
func ListBackups(ctx workflow.Context, query api.BackupQuery) (api.StoredBackupList, error) {
	page, err := durable.Call(durable.InCluster(ctx, "read the bucket"), cluster.ListBackups, query)
	return page, durable.Unwrap(err)
}

// backupInCluster is inCluster for the steps of backups and restores.
func (o *operation) backupInCluster(ctx workflow.Context, step payload.VolumeStep) (err error) {
	switch ref := o.record.Ref; step {
	case payload.RecordBackup:
		o.backupRequest.Ref = ref
		o.record.Ref, err = durable.Call(ctx, cluster.RecordBackup, o.backupRequest)
	case payload.ConfirmBackup:
		err = durable.Do(ctx, cluster.ConfirmBackup, ref)
	case payload.PinBackup:
		o.record, err = durable.Call(ctx, cluster.PinBackup, ref)
	case payload.AwaitBackup:
		o.backup, err = durable.Call(workflow.WithWaitForCancellation(ctx, false), cluster.AwaitBackup, payload.Goal{Record: ref, Gone: o.Deletes})
	case payload.CheckBackupDeletion:
		o.record.Ref, err = durable.Call(ctx, cluster.CheckBackupDeletion, ref)
	case payload.MarkBackup:
		o.record, err = durable.Call(ctx, cluster.MarkBackup, api.Deletion{Ref: ref, Maker: o.Maker})
	case payload.ForgetBackup:
		err = durable.Do(ctx, cluster.ForgetBackup, ref)
	case payload.FindBackup:
		o.volumeRequest.Spec, err = durable.Call(ctx, cluster.FindBackup, o.volumeRequest.Spec)
	case payload.GrantRestore:
		err = durable.Do(ctx, cluster.GrantRestore, ref)
	case payload.CheckRestore:
		err = durable.Do(ctx, cluster.CheckRestore, ref)
	default:
		err = o.moveInCluster(ctx, step)
	}
	return err
}

// backupOnHost is onHost for the steps of backups and restores.
func (o *operation) backupOnHost(ctx workflow.Context, step payload.VolumeStep) error {
	switch ref := o.record.Ref; step {
	case payload.SendBackup:
		return durable.Do(workflow.WithStartToCloseTimeout(ctx, transferTimeout), agent.SendBackup, ref)
	case payload.ReceiveVolume:
		return durable.Do(workflow.WithStartToCloseTimeout(ctx, transferTimeout), agent.ReceiveVolume, ref)
	case payload.ReleaseBackup:
		return durable.Do(ctx, agent.ReleaseBackup, ref)
	case payload.DiscardReceived:
		return durable.Do(ctx, agent.DiscardReceived, ref)
	default:
		return o.moveOnHost(ctx, step)
	}
}
