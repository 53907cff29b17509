// Package volume holds the activities that act on Kubernetes for ZFS volumes:
// on their records and ledgers, and on claims, PVs and attachments.
//
// The record anchors a volume. It is created first, with a finalizer, and is
// removed last. Whatever grants storage (a placement, a size, an attachment) is
// a compare-and-swap of its status that fails once deletion has begun. Whatever
// is created beside it (a reservation, a key, a PV) is followed by another look
// at the record, so an attempt that finishes late removes what it made.
package volume

import (
	"context"
	"errors"
	"sync"

	"go.temporal.io/sdk/client"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/stowage-dev/stowage/activities/failure"
	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/config"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
)

// Activities are the cluster pool's activities for volumes.
type Activities struct {
	Kubernetes   kubernetes.Interface
	Records      *records.Client
	Config       *config.Live
	Temporal     client.Client
	Installation string

	// ledgers spares this process from losing compare-and-swaps to itself.
	// Safety does not depend on it.
	ledgers sync.Mutex
}

func (a *Activities) checkEnabled() error {
	if a.Config.Current().Volumes.Enabled {
		return nil
	}
	return api.Permanentf("ZFS volumes are off in this installation; set volumes.enabled and restart the workers")
}

// classify is deferred by each activity, so that it sees the final error.
func classify(err *error) { *err = failure.Classify(k8s.Classify(*err)) }

func (a *Activities) volume(ctx context.Context, ref v1alpha1.Ref) (*v1alpha1.Volume, error) {
	return records.Get(ctx, a.Records.Volumes(ref.Namespace), ref)
}

// liveVolume reads a volume that is not being deleted.
func (a *Activities) liveVolume(ctx context.Context, ref v1alpha1.Ref) (*v1alpha1.Volume, error) {
	volume, err := a.volume(ctx, ref)
	if err != nil {
		return nil, err
	}
	return volume, checkLive(volume)
}

// grant edits the status of a volume that is not being deleted.
func (a *Activities) grant(ctx context.Context, ref v1alpha1.Ref, edit func(*v1alpha1.Volume) error) (*v1alpha1.Volume, error) {
	return records.UpdateStatus(ctx, a.Records.Volumes(ref.Namespace), ref, func(volume *v1alpha1.Volume) error {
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

// checkServed returns a wait until a record's dataset exists.
func checkServed(record records.Record) error {
	switch records.Phase(record) {
	case v1alpha1.ReasonAvailable:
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
