package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

// Each encrypted record has a Secret of its own. ZFS makes snapshots and clones
// share their volume's key, so theirs are copies, and outlive the original. A
// key goes from Secret to Secret here, and is never an argument or a result.
//
// A key with no record may be all that can open a dataset whose record was lost,
// or it may have been created late, after its undo. So a key is created pending,
// and no dataset gets it until a look at its record has confirmed it.

func (c *Cluster) keyVolume(ctx context.Context, volume *v1alpha1.Volume) error {
	ref := v1alpha1.RefTo(volume)
	var original *corev1.SecretReference
	if origin := volume.Status.Origin; origin != nil {
		original = c.Keys.Ref(cmp.Or(origin.Snapshot, origin.Volume))
	} else if restore := volume.Status.Restore; restore != nil {
		original = restore.Key
	}
	return c.createKey(ctx, ref, volume.Status.Key, original, func() error {
		_, err := c.liveVolume(ctx, ref)
		return err
	})
}

// createKey stores a new key, or a copy of original, and confirms it if check
// finds that the record still wants it.
func (c *Cluster) createKey(ctx context.Context, record v1alpha1.Ref, name, original *corev1.SecretReference, check func() error) error {
	secret, err := c.Keys.Get(ctx, *name)
	if apierrors.IsNotFound(err) {
		secret, err = c.createPendingKey(ctx, record, name, original)
	}
	if err != nil || !metav1.HasLabel(secret.ObjectMeta, api.LabelPendingKey) {
		return err
	}
	switch err := check(); {
	case ended(err):
		return cmp.Or(c.Keys.Delete(ctx, name), err)
	case err != nil:
		return err
	}
	delete(secret.Labels, api.LabelPendingKey)
	_, err = c.Keys.Secrets(secret.Namespace).Update(ctx, secret, metav1.UpdateOptions{})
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
		copied, err := c.Keys.Get(ctx, *original)
		if err != nil {
			return nil, err
		}
		secret.Data = copied.Data
	}
	return c.Keys.Secrets(c.Keys.Namespace).Create(ctx, secret, metav1.CreateOptions{})
}

// moveKeys brings the keys of former namespaces to the present one, and has their records say so.
func (c *Cluster) moveKeys(ctx context.Context) error {
	failures := []error{c.Keys.Move(ctx)}
	for _, volume := range c.caches.volumes.List() {
		failures = append(failures, followKey(ctx, c, c.Records.Volumes(volume.Namespace), volume, func(v *v1alpha1.Volume) *corev1.SecretReference { return v.Status.Key }))
	}
	for _, snapshot := range c.caches.snapshots.List() {
		failures = append(failures, followKey(ctx, c, c.Records.Snapshots(snapshot.Namespace), snapshot, func(s *v1alpha1.Snapshot) *corev1.SecretReference { return s.Status.Key }))
	}
	return errors.Join(failures...)
}

func followKey[T phase.Record](ctx context.Context, c *Cluster, store records.Store[T], record T, keyOf func(T) *corev1.SecretReference) error {
	key := keyOf(record)
	if key == nil || key.Namespace == c.Keys.Namespace || phase.Of(record) != v1alpha1.ReasonAvailable {
		return nil
	}
	if _, err := c.Keys.Secrets(c.Keys.Namespace).Get(ctx, key.Name, metav1.GetOptions{}); err != nil {
		return fmt.Errorf("the key of %s was not moved; check that volumes.formerKeyNamespaces has %s: %w", v1alpha1.RefTo(record), key.Namespace, err)
	}
	_, err := records.UpdateStatus(ctx, store, v1alpha1.RefTo(record), func(record T) error {
		keyOf(record).Namespace = c.Keys.Namespace
		return nil
	})
	return records.IgnoreNotFound(err)
}

// sweepKeys deletes the pending keys whose records are gone.
func (c *Cluster) sweepKeys(ctx context.Context, dryRun bool) (orphans []api.Orphan, err error) {
	secrets := c.Keys.Secrets(c.Keys.Namespace)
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

// abandoned reports whether a Secret is the key of a volume, a snapshot or a backup that is gone.
func (c *Cluster) abandoned(ctx context.Context, key *corev1.Secret) (bool, error) {
	// A Secret that names no record fails the next test.
	record, _ := api.ParseVolumeHandle(key.Annotations[api.AnnotationVolume])
	if record.UID == "" || key.Name != c.Keys.Ref(record.UID).Name {
		return false, nil
	}
	_, err := c.volume(ctx, record)
	if apierrors.IsNotFound(err) {
		_, err = records.Get(ctx, c.Records.Snapshots(record.Namespace), record)
	}
	if apierrors.IsNotFound(err) {
		_, err = c.backup(ctx, record)
	}
	return apierrors.IsNotFound(err), records.IgnoreNotFound(err)
}
