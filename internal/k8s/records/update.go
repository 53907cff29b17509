package records

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s"
)

// Contention spaces out the tries of a compare-and-swap.
var Contention = wait.Backoff{Steps: 12, Duration: 5 * time.Millisecond, Factor: 1.5, Jitter: 1}

// Store is the typed client of a record, or of a built-in kind with a status.
type Store[T Object] interface {
	Get(ctx context.Context, name string, options metav1.GetOptions) (T, error)
	UpdateStatus(ctx context.Context, object T, options metav1.UpdateOptions) (T, error)
	k8s.Patcher[T]
}

// Get reads the object that ref names. One with another UID counts as not found.
func Get[T Object](ctx context.Context, store Store[T], ref v1alpha1.Ref) (T, error) {
	object, err := store.Get(ctx, ref.Name, metav1.GetOptions{})
	if err == nil && ref.UID != "" && object.GetUID() != ref.UID {
		err = &apierrors.StatusError{ErrStatus: metav1.Status{
			Reason: metav1.StatusReasonNotFound, Message: fmt.Sprintf("%s has been deleted, and another has taken its name", ref),
		}}
	}
	return object, err
}

// UpdateStatus applies edit to the current object, again if another writer got
// in between. It writes nothing if edit changes nothing.
func UpdateStatus[T Object](ctx context.Context, store Store[T], ref v1alpha1.Ref, edit func(T) error) (object T, err error) {
	err = retry.RetryOnConflict(Contention, func() error {
		if object, err = Get(ctx, store, ref); err != nil {
			return err
		}
		before := object.DeepCopyObject()
		if err := edit(object); err != nil || equality.Semantic.DeepEqual(before, object) {
			return err
		}
		object, err = store.UpdateStatus(ctx, object, metav1.UpdateOptions{})
		return err
	})
	return object, err
}

// Patch merges what change returns for the current object, unless that is nil.
// Unlike an update, it leaves every other field exactly as its author wrote it.
func Patch[T Object](ctx context.Context, store Store[T], ref v1alpha1.Ref, change func(T) k8s.Fields) (object T, err error) {
	err = retry.RetryOnConflict(Contention, func() error {
		if object, err = Get(ctx, store, ref); err != nil {
			return err
		}
		fields := change(object)
		if fields == nil {
			return nil
		}
		metadata, _ := fields["metadata"].(k8s.Fields)
		if metadata == nil {
			metadata = k8s.Fields{}
		}
		metadata["resourceVersion"], fields["metadata"] = object.GetResourceVersion(), metadata
		object, err = k8s.Merge(ctx, store, ref.Name, fields)
		return err
	})
	return object, err
}

// HasFinalizer reports whether an object has api.VolumeFinalizer.
func HasFinalizer(object metav1.Object) bool {
	return slices.Contains(object.GetFinalizers(), api.VolumeFinalizer)
}

// AddFinalizer adds api.VolumeFinalizer, unless the object is already being deleted.
func AddFinalizer[T Object](ctx context.Context, store Store[T], ref v1alpha1.Ref) (T, error) {
	return Patch(ctx, store, ref, func(object T) k8s.Fields {
		if Deleting(object) || !controllerutil.AddFinalizer(object, api.VolumeFinalizer) {
			return nil
		}
		return k8s.Fields{"metadata": k8s.Fields{"finalizers": object.GetFinalizers()}}
	})
}

// RemoveFinalizer removes api.VolumeFinalizer and no other. It accepts absence.
func RemoveFinalizer[T Object](ctx context.Context, store Store[T], ref v1alpha1.Ref) error {
	_, err := Patch(ctx, store, ref, func(object T) k8s.Fields {
		if !controllerutil.RemoveFinalizer(object, api.VolumeFinalizer) {
			return nil
		}
		return k8s.Fields{"metadata": k8s.Fields{"finalizers": object.GetFinalizers()}}
	})
	return IgnoreNotFound(err)
}

// Deleting reports whether an object's deletion has begun.
func Deleting(object metav1.Object) bool { return object.GetDeletionTimestamp() != nil }

// IgnoreNotFound returns nil in place of the error for an absent object.
func IgnoreNotFound(err error) error { return client.IgnoreNotFound(err) }
