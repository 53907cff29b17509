package volumes

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/records"
	"github.com/stowage-dev/stowage/internal/zfs"
)

// Each encrypted record has a Secret of its own. ZFS makes snapshots and clones
// share their volume's key, so theirs are copies, and outlive the original. A
// key goes from Secret to Secret here, and is never an argument or a result.

// keySecret names a record's Secret. The UID in the name is the proof of ownership.
func (a *Activities) keySecret(record metav1.Object) *corev1.SecretReference {
	current := a.Config.Current()
	return &corev1.SecretReference{Namespace: cmp.Or(current.Volumes.KeyNamespace, current.Namespace), Name: "stowage-key-" + string(record.GetUID())}
}

func (a *Activities) keyVolume(ctx context.Context, volume *v1alpha1.Volume) error {
	ref := v1alpha1.RefTo(volume)
	var original *corev1.SecretReference
	if origin := volume.Status.Origin; origin != nil {
		original = a.keySecret(&metav1.ObjectMeta{UID: cmp.Or(origin.Snapshot, origin.Volume)})
	}
	return a.createKey(ctx, ref, volume.Status.Key, original, func() error {
		_, err := a.liveVolume(ctx, ref)
		return err
	})
}

// createKey stores a new key, or a copy of original, and then checks that the
// record still wants it.
func (a *Activities) createKey(ctx context.Context, record v1alpha1.Ref, name, original *corev1.SecretReference, check func() error) error {
	secrets := a.Kubernetes.CoreV1().Secrets(name.Namespace)
	if _, err := secrets.Get(ctx, name.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name.Name, Annotations: map[string]string{api.AnnotationVolume: api.VolumeHandle(record)}},
		Immutable:  new(true),
		Data:       map[string][]byte{v1alpha1.KeyField: zfs.NewKey()},
	}
	if original != nil {
		copied, err := a.Kubernetes.CoreV1().Secrets(original.Namespace).Get(ctx, original.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		secret.Data = copied.Data
	}
	if _, err := secrets.Create(ctx, secret, metav1.CreateOptions{}); err != nil {
		return err
	}
	err := check()
	if ended(err) {
		return cmp.Or(a.deleteKey(ctx, name), err)
	}
	return err
}

func (a *Activities) deleteKey(ctx context.Context, name *corev1.SecretReference) error {
	if name == nil {
		return nil
	}
	return records.IgnoreNotFound(a.Kubernetes.CoreV1().Secrets(name.Namespace).Delete(ctx, name.Name, metav1.DeleteOptions{}))
}
