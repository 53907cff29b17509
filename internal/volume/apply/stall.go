package apply

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/clip"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/internal/volume/plan"
)

// ShowStall says why an operation does not go on, where its user will look: in
// a record's conditions, a claim's Events, or an attachment's error, which
// Kubernetes copies to the Pod.
func (c *Cluster) ShowStall(ctx context.Context, stall payload.Stall) (err error) {
	switch ref := stall.Ref; stall.Kind {
	case payload.SubjectVolume:
		var volume *v1alpha1.Volume
		volume, err = stallRecord(ctx, c.Records.Volumes(ref.Namespace), stall)
		if err == nil && volume.Spec.Claim != nil {
			err = c.stallClaim(ctx, plan.ClaimOf(volume), stall)
		}
	case payload.SubjectSnapshot:
		var snapshot *v1alpha1.Snapshot
		if snapshot, err = stallRecord(ctx, c.Records.Snapshots(ref.Namespace), stall); err == nil {
			err = c.deleteLateCopy(ctx, snapshot, snapshot.Spec.Volume)
		}
	case payload.SubjectBackup:
		var record *v1alpha1.Backup
		if record, err = stallUnlessFailed(ctx, c.Records.Backups(ref.Namespace), stall); err == nil {
			err = c.deleteLateCopy(ctx, record, record.Spec.Volume)
		}
	case payload.SubjectMove:
		err = c.stallMove(ctx, stall)
	case payload.SubjectClaim:
		err = c.stallClaim(ctx, ref, stall)
	case payload.SubjectAttachment:
		err = c.stallAttachment(ctx, stall)
	case payload.SubjectContent:
		err = c.stallContent(ctx, stall)
	case payload.SubjectPersistentVolume: // It has no place for one.
	}
	return records.IgnoreNotFound(err)
}

func reasonOf(stall payload.Stall) string {
	if stall.Failed {
		return v1alpha1.ReasonFailed
	}
	return v1alpha1.ReasonWaiting
}

func stallRecord[T phase.Record](ctx context.Context, store records.Store[T], stall payload.Stall) (T, error) {
	return records.UpdateStatus(ctx, store, stall.Ref, func(record T) error {
		if stall.Message == "" {
			meta.RemoveStatusCondition(record.Conditions(), v1alpha1.ConditionStalled)
			return nil
		}
		switch {
		// That is why the operation failed, and what holds the deletion up matters more.
		case stall.Failed && records.Deleting(record):
			return nil
		case stall.Failed && phase.Of(record) != v1alpha1.ReasonAvailable:
			phase.Set(record, v1alpha1.ReasonFailed)
		}
		meta.SetStatusCondition(record.Conditions(), metav1.Condition{
			Type: v1alpha1.ConditionStalled, Status: metav1.ConditionTrue, Message: stall.Message,
			Reason: cmp.Or(string(stall.Reason), reasonOf(stall)), ObservedGeneration: stall.Generation,
		})
		return nil
	})
}

// stallUnlessFailed keeps the reason for which a record has failed, and shows beside it what holds up its undo.
func stallUnlessFailed[T phase.Record](ctx context.Context, store records.Store[T], stall payload.Stall) (T, error) {
	failed := false
	record, err := records.UpdateStatus(ctx, store, stall.Ref, func(record T) error {
		explained := meta.IsStatusConditionTrue(*record.Conditions(), v1alpha1.ConditionStalled)
		if failed = phase.Of(record) == v1alpha1.ReasonFailed && explained && !records.Deleting(record); failed && !stall.Failed {
			phase.Describe(record, stall.Message)
		}
		return nil
	})
	if err == nil && !failed {
		return stallRecord(ctx, store, stall)
	}
	return record, err
}

func (c *Cluster) stallClaim(ctx context.Context, ref v1alpha1.Ref, stall payload.Stall) error {
	if stall.Message == "" {
		return nil
	}
	claim, err := records.Get(ctx, c.claims(ref.Namespace), ref)
	if err != nil {
		return err
	}
	subject := corev1.ObjectReference{APIVersion: "v1", Kind: string(payload.SubjectClaim), Namespace: ref.Namespace, Name: ref.Name, UID: claim.UID}
	return k8s.Warn(ctx, c.Kubernetes.CoreV1(), subject, api.Driver, "Volume"+reasonOf(stall), stall.Message)
}

// maxAttachmentMessage is what Kubernetes allows.
const maxAttachmentMessage = 1024

func (c *Cluster) stallAttachment(ctx context.Context, stall payload.Stall) error {
	_, err := records.UpdateStatus(ctx, c.attachments(), stall.Ref, func(attachment *storagev1.VolumeAttachment) error {
		field := &attachment.Status.AttachError
		if records.Deleting(attachment) {
			field = &attachment.Status.DetachError
		}
		switch message := clip.To(stall.Message, maxAttachmentMessage); {
		case message == "":
			*field = nil
		case *field == nil || (*field).Message != message:
			*field = &storagev1.VolumeError{Time: metav1.Now(), Message: message}
		}
		return nil
	})
	return err
}
