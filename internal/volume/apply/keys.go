package apply

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/plan"
	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

// Each encrypted record has a Secret of its own. ZFS makes snapshots and clones
// share their volume's key, so theirs are copies, and outlive the original. A
// key goes from Secret to Secret here, and is never an argument or a result.
//
// A key with no record may be all that can open a dataset whose record was lost,
// or it may have been created late, after its undo. So a key is created pending,
// and no dataset gets it until a look at its record has confirmed it.

func (c *Cluster) keySecret(dataset types.UID) *corev1.SecretReference {
	return &corev1.SecretReference{Namespace: c.KeyNamespace(), Name: plan.KeyName(dataset)}
}

func (c *Cluster) keyVolume(ctx context.Context, volume *v1alpha1.Volume) error {
	ref := v1alpha1.RefTo(volume)
	var original *corev1.SecretReference
	if origin := volume.Status.Origin; origin != nil {
		original = c.keySecret(cmp.Or(origin.Snapshot, origin.Volume))
	}
	return c.createKey(ctx, ref, volume.Status.Key, original, func() error {
		_, err := c.liveVolume(ctx, ref)
		return err
	})
}

// createKey stores a new key, or a copy of original, and confirms it if check
// finds that the record still wants it.
func (c *Cluster) createKey(ctx context.Context, record v1alpha1.Ref, name, original *corev1.SecretReference, check func() error) error {
	secrets := c.Kubernetes.CoreV1().Secrets(name.Namespace)
	secret, err := secrets.Get(ctx, name.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		secret, err = c.createPendingKey(ctx, record, name, original)
	}
	if err != nil || !metav1.HasLabel(secret.ObjectMeta, api.LabelPendingKey) {
		return err
	}
	switch err := check(); {
	case ended(err):
		return cmp.Or(c.deleteKey(ctx, name), err)
	case err != nil:
		return err
	}
	delete(secret.Labels, api.LabelPendingKey)
	_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
	return err
}

func (c *Cluster) createPendingKey(ctx context.Context, record v1alpha1.Ref, name, original *corev1.SecretReference) (*corev1.Secret, error) {
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name: name.Name, Labels: map[string]string{api.LabelPendingKey: "true"},
			Annotations: map[string]string{api.AnnotationVolume: api.VolumeHandle(record)},
		},
		Immutable: new(true),
		Data:      map[string][]byte{v1alpha1.KeyField: zfs.NewKey()},
	}
	if original != nil {
		copied, err := c.Kubernetes.CoreV1().Secrets(original.Namespace).Get(ctx, original.Name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		secret.Data = copied.Data
	}
	return c.Kubernetes.CoreV1().Secrets(name.Namespace).Create(ctx, secret, metav1.CreateOptions{})
}

func (c *Cluster) deleteKey(ctx context.Context, name *corev1.SecretReference) error {
	if name == nil {
		return nil
	}
	return records.IgnoreNotFound(c.Kubernetes.CoreV1().Secrets(name.Namespace).Delete(ctx, name.Name, metav1.DeleteOptions{}))
}

// sweepKeys deletes the pending keys whose records are gone.
func (c *Cluster) sweepKeys(ctx context.Context, dryRun bool) (orphans []api.Orphan, err error) {
	secrets := c.Kubernetes.CoreV1().Secrets(c.KeyNamespace())
	pending, err := secrets.List(ctx, metav1.ListOptions{LabelSelector: api.LabelPendingKey})
	if err != nil {
		return nil, err
	}
	for _, key := range pending.Items {
		switch abandoned, err := c.abandoned(ctx, &key); {
		case err != nil:
			return orphans, err
		case !abandoned:
			continue
		}
		orphan := api.Orphan{Objects: []string{"Secret/" + key.Name}, Outcome: api.SweepFound}
		if !dryRun {
			// It may have been confirmed since it was listed.
			unchanged := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &key.UID, ResourceVersion: &key.ResourceVersion}}
			if err := secrets.Delete(ctx, key.Name, unchanged); records.IgnoreNotFound(err) != nil {
				return orphans, err
			}
			orphan.Outcome = api.SweepReleased
		}
		orphans = append(orphans, orphan)
	}
	return orphans, nil
}

// abandoned reports whether a Secret is the key of a volume or a snapshot that is gone.
func (c *Cluster) abandoned(ctx context.Context, key *corev1.Secret) (bool, error) {
	// A Secret that names no record fails the next test.
	record, _ := api.ParseVolumeHandle(key.Annotations[api.AnnotationVolume])
	if record.UID == "" || key.Name != c.keySecret(record.UID).Name {
		return false, nil
	}
	_, err := c.volume(ctx, record)
	if apierrors.IsNotFound(err) {
		_, err = records.Get(ctx, c.Records.Snapshots(record.Namespace), record)
	}
	return apierrors.IsNotFound(err), records.IgnoreNotFound(err)
}
