package agent

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

// UnexportVolume withdraws the export of a volume whose record is being deleted.
func (a *Agent) UnexportVolume(ctx context.Context, ref v1alpha1.Ref) error {
	return a.act(ctx, ref.UID, func(h host) error {
		_, err := a.unexport(ctx, h, ref)
		return records.IgnoreNotFound(err)
	})
}

// DestroyVolume is UnexportVolume, and then destroys the dataset unless that is imported or retained.
func (a *Agent) DestroyVolume(ctx context.Context, ref v1alpha1.Ref) error {
	return a.act(ctx, ref.UID, func(h host) error {
		volume, err := a.unexport(ctx, h, ref)
		if err != nil || volume.Imported() || phase.Retained(volume) != "" {
			return records.IgnoreNotFound(err)
		}
		pool, err := h.open(ctx, volume.Status.Placement)
		if err != nil {
			return err
		}
		defer a.sampleSoon()
		if gone, err := pool.DestroyVolume(ctx, volumeRef(volume.DatasetID())); !gone || volume.Status.Key == nil {
			return err
		}
		_, err = records.UpdateStatus(ctx, a.records.Volumes(ref.Namespace), ref, func(volume *v1alpha1.Volume) error {
			meta.SetStatusCondition(volume.Conditions(), metav1.Condition{Type: v1alpha1.ConditionDestroyed, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonDeleting})
			return nil
		})
		return records.IgnoreNotFound(err)
	})
}

func (a *Agent) unexport(ctx context.Context, h host, ref v1alpha1.Ref) (*v1alpha1.Volume, error) {
	// With no dataset on its record, no rebuild exports the volume again.
	volume, err := records.UpdateStatus(ctx, a.records.Volumes(ref.Namespace), ref, func(volume *v1alpha1.Volume) error {
		if !records.Deleting(volume) {
			return api.Permanentf("%s is not being deleted", ref)
		}
		volume.Status.Dataset = ""
		return nil
	})
	if err != nil {
		return nil, err
	}
	if _, err := h.open(ctx, volume.Status.Placement); errors.Is(err, zfs.ErrSuspended) {
		// Closing its zvol would hang, with the lock that every pool's targets need.
		a.served.Delete(volume.DatasetID())
		return nil, err
	}
	return volume, a.withdraw(ctx, h, volume)
}

func (a *Agent) withdraw(ctx context.Context, h host, volume *v1alpha1.Volume) error {
	a.served.Delete(volume.DatasetID())
	return h.exports.withdraw(ctx, volume.DatasetID(), pathSuffix(volume))
}
