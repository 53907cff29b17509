// Package apply observes ZFS volumes in Kubernetes, and carries out their steps
// there: on their records and reservations, and on claims, PVs and attachments.
//
// The record anchors a volume. It is created first, with a finalizer, and is
// removed last. Whatever grants storage (a placement, a size, an attachment) is
// a compare-and-swap of its status that fails once deletion has begun. Whatever
// is created beside it (a reservation, a key, a PV) is followed by another look
// at the record, so an attempt that finishes late removes what it made.
package apply

import (
	"context"
	"errors"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/keys"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/internal/volume/plan"
)

// Cluster acts on Kubernetes for volumes and snapshots. Its methods can run twice, and can finish late.
type Cluster struct {
	Kubernetes   kubernetes.Interface
	Records      *records.Client
	Installation string
	Keys         keys.Store
	// Describe says how a workflow stands. With no run ID, it is the latest run.
	Describe func(ctx context.Context, workflowID, runID string) (plan.Run, error)
	// TaskStatus asks a task's workflow, which may have closed.
	TaskStatus func(ctx context.Context, task api.TaskID) (api.Status, error)

	caches          caches
	backups         k8s.Cache[*v1alpha1.Backup]
	moves           k8s.Cache[*v1alpha1.VolumeMove]
	owners          k8s.Cache[*v1alpha1.StorageNode]
	schedules       k8s.Cache[*v1alpha1.VolumeSchedule]
	scheduleChanged func(v1alpha1.Ref)
	// ledgers spares this process from losing compare-and-swaps to itself.
	// Safety does not depend on it.
	ledgers sync.Mutex
}

func (c *Cluster) volume(ctx context.Context, ref v1alpha1.Ref) (*v1alpha1.Volume, error) {
	return records.Get(ctx, c.Records.Volumes(ref.Namespace), ref)
}

// liveVolume reads a volume that is not being deleted.
func (c *Cluster) liveVolume(ctx context.Context, ref v1alpha1.Ref) (*v1alpha1.Volume, error) {
	volume, err := c.volume(ctx, ref)
	if err != nil {
		return nil, err
	}
	return volume, checkLive(volume)
}

// grant edits the status of a volume that is not being deleted.
func (c *Cluster) grant(ctx context.Context, ref v1alpha1.Ref, edit func(*v1alpha1.Volume) error) (*v1alpha1.Volume, error) {
	return records.UpdateStatus(ctx, c.Records.Volumes(ref.Namespace), ref, func(volume *v1alpha1.Volume) error {
		if err := checkLive(volume); err != nil {
			return err
		}
		return edit(volume)
	})
}

func checkLive(record metav1.Object) error {
	if records.Deleting(record) {
		return api.Permanentf("%s is being deleted", v1alpha1.RefTo(record))
	}
	return nil
}

// checkServed returns a wait until a record's dataset exists, and while it is being rolled back or switched to another pool.
func checkServed(record phase.Record) error {
	switch volume, _ := record.(*v1alpha1.Volume); {
	case volume == nil, records.Deleting(volume):
	case volume.RollingBack():
		return api.Waitf(api.CauseClaim, "%s is being rolled back", v1alpha1.RefTo(volume))
	case volume.Closed():
		return api.Waitf(api.CauseClaim, "%s is being switched to another pool by the move %s", v1alpha1.RefTo(volume), volume.Status.Move.Name)
	}
	switch phase.Of(record) {
	case v1alpha1.ReasonAvailable:
		// A snapshot's deletion may be waiting for its VolumeSnapshot.
		if _, isSnapshot := record.(*v1alpha1.Snapshot); isSnapshot {
			return nil
		}
		return checkLive(record)
	case v1alpha1.ReasonFailed:
		return api.Permanentf("%s could not be created", v1alpha1.RefTo(record))
	case v1alpha1.ReasonDeleting:
		return api.Permanentf("%s is being deleted", v1alpha1.RefTo(record))
	}
	return api.Waitf(api.CauseClaim, "%s is still being created", v1alpha1.RefTo(record))
}

// checkManaged refuses what may not be done to an import.
func checkManaged(volume *v1alpha1.Volume, action string) error {
	if volume.Imported() {
		return api.Permanentf("%s is imported, and an imported volume cannot be %s", v1alpha1.RefTo(volume), action)
	}
	return nil
}

// ended reports whether err says that a record is gone or going.
func ended(err error) bool {
	_, refused := errors.AsType[*api.PermanentError](err)
	return refused || apierrors.IsNotFound(err)
}

func locate(record metav1.Object, placement *v1alpha1.Placement) payload.Located {
	located := payload.Located{Ref: v1alpha1.RefTo(record)}
	if placement != nil {
		located.Owner, located.Domain = placement.Owner, placement.NetworkDomain
	}
	return located
}

// exactly deletes this object, and no later one of its name.
func exactly(object metav1.Object) metav1.DeleteOptions {
	return *metav1.NewPreconditionDeleteOptions(string(object.GetUID()))
}
