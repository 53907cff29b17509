package records

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// Contention spaces out the tries of a compare-and-swap.
var Contention = wait.Backoff{Steps: 12, Duration: 5 * time.Millisecond, Factor: 1.5, Jitter: 1}

// Store is the typed client of a record, or of a built-in kind with a status.
type Store[T Object] interface {
	Get(ctx context.Context, name string, options metav1.GetOptions) (T, error)
	UpdateStatus(ctx context.Context, object T, options metav1.UpdateOptions) (T, error)
	Patch(ctx context.Context, name string, kind types.PatchType, patch []byte, options metav1.PatchOptions, subresources ...string) (T, error)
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

// Fields is part of an object, as a merge patch.
type Fields = map[string]any

// Patch merges what change returns for the current object, unless that is nil.
// Unlike an update, it leaves every other field exactly as its author wrote it.
func Patch[T Object](ctx context.Context, store Store[T], ref v1alpha1.Ref, change func(T) Fields) (object T, err error) {
	err = retry.RetryOnConflict(Contention, func() error {
		if object, err = Get(ctx, store, ref); err != nil {
			return err
		}
		fields := change(object)
		if fields == nil {
			return nil
		}
		metadata, _ := fields["metadata"].(Fields)
		if metadata == nil {
			metadata = Fields{}
		}
		metadata["resourceVersion"], fields["metadata"] = object.GetResourceVersion(), metadata
		patch, err := json.Marshal(fields)
		if err != nil {
			return err
		}
		object, err = store.Patch(ctx, ref.Name, types.MergePatchType, patch, metav1.PatchOptions{})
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
	return Patch(ctx, store, ref, func(object T) Fields {
		if Deleting(object) || !controllerutil.AddFinalizer(object, api.VolumeFinalizer) {
			return nil
		}
		return Fields{"metadata": Fields{"finalizers": object.GetFinalizers()}}
	})
}

// RemoveFinalizer removes api.VolumeFinalizer and no other. It accepts absence.
func RemoveFinalizer[T Object](ctx context.Context, store Store[T], ref v1alpha1.Ref) error {
	_, err := Patch(ctx, store, ref, func(object T) Fields {
		if !controllerutil.RemoveFinalizer(object, api.VolumeFinalizer) {
			return nil
		}
		return Fields{"metadata": Fields{"finalizers": object.GetFinalizers()}}
	})
	return IgnoreNotFound(err)
}

// Deleting reports whether an object's deletion has begun.
func Deleting(object metav1.Object) bool { return object.GetDeletionTimestamp() != nil }

// IgnoreNotFound returns nil in place of the error for an absent object.
func IgnoreNotFound(err error) error { return client.IgnoreNotFound(err) }
