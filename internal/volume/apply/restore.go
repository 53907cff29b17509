package apply

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/volume/backup"
	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

// Anyone who may create a Volume can name any URL in it. So a volume is granted only a backup, and a key, of
// its own namespace. A request comes through Temporal, and so from an operator, who may name those of any.

// FindBackup makes a spec name one backup, the newest at its URL, and fills what it leaves empty from that.
func (c *Cluster) FindBackup(ctx context.Context, spec v1alpha1.VolumeSpec) (v1alpha1.VolumeSpec, error) {
	folder, err := backup.ParseFolder(spec.Backup)
	if err != nil {
		return spec, err
	}
	bucket, _, err := c.openBucket(ctx, folder, backup.AnyNamespace)
	if err != nil {
		return spec, err
	}
	defer bucket.Close()
	m, err := bucket.Newest(ctx, folder)
	if err != nil {
		return spec, err
	}
	has := m.Content()
	if spec.Backup, spec.Encrypted = m.At.String(), spec.Encrypted || m.Volume.Encrypted; spec.Protocol == "" {
		spec.Protocol, spec.Raw, spec.FSType = has.Protocol, has.Raw, has.FSType
	}
	if spec.Size.IsZero() {
		spec.Size = has.Size
	}
	return spec, nil
}

// GrantRestore lets a volume read the backup that an operator has named.
func (c *Cluster) GrantRestore(ctx context.Context, ref v1alpha1.Ref) error {
	return c.grantRestore(ctx, ref, backup.AnyNamespace)
}

// CheckRestore lets a volume read its backup, if that is of its own namespace.
func (c *Cluster) CheckRestore(ctx context.Context, ref v1alpha1.Ref) error {
	return c.grantRestore(ctx, ref, ref.Namespace)
}

func (c *Cluster) grantRestore(ctx context.Context, ref v1alpha1.Ref, namespace string) error {
	_, err := c.grant(ctx, ref, func(volume *v1alpha1.Volume) error {
		if volume.Status.Restore != nil || volume.Adopted() {
			return nil
		}
		at, err := backup.ParseAddress(volume.Spec.Backup)
		if err != nil {
			return err
		}
		if namespace != backup.AnyNamespace && at.Namespace != namespace {
			return &api.PermanentError{
				Reason: api.ReasonForbidden, Message: fmt.Sprintf(`%s is another namespace's; an operator can restore it here with "stowage backup restore"`, at),
			}
		}
		bucket, store, err := c.openBucket(ctx, at.Folder(), namespace)
		if err != nil {
			return err
		}
		defer bucket.Close()
		m, err := bucket.Manifest(ctx, at)
		if err != nil {
			return err
		}
		if err := checkRestorable(volume.Spec, m); err != nil {
			return err
		}
		if volume.Status.Restore = (&v1alpha1.Restore{Store: store}); m.Volume.Encrypted {
			volume.Status.Restore.Key, err = c.keyOfBackup(ctx, m, namespace)
		}
		return err
	})
	return err
}

func checkRestorable(spec v1alpha1.VolumeSpec, m backup.Manifest) error {
	has := m.Content()
	switch fsType := cmp.Or(has.FSType, v1alpha1.DefaultFSType); {
	case spec.Protocol != has.Protocol:
		return api.Permanentf("the backup is of an %s volume, so spec.protocol cannot be %s", has.Protocol, spec.Protocol)
	case spec.Raw != has.Raw:
		return api.Permanentf("spec.raw must be %t, as it is in the backup", has.Raw)
	case cmp.Or(spec.FSType, v1alpha1.DefaultFSType) != fsType:
		return api.Permanentf("spec.fsType must be %s, as it is in the backup", fsType)
	case spec.Encrypted != m.Volume.Encrypted:
		return api.Permanentf("spec.encrypted must be %t, as it is in the backup", m.Volume.Encrypted)
	case spec.Size.Cmp(has.Size) < 0:
		return api.Permanentf("the size must be at least the backup's, which is %s", &has.Size)
	}
	return nil
}

// keyOfBackup finds the backup's own copy of its key, or else the key of the volume that it was made of.
func (c *Cluster) keyOfBackup(ctx context.Context, m backup.Manifest, namespace string) (*corev1.SecretReference, error) {
	for _, id := range []types.UID{m.ID, m.Volume.ID} {
		name := c.Keys.Ref(id)
		secret, err := c.Keys.Get(ctx, *name)
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		// Whoever can write to the bucket can name any key in a manifest.
		if holder, _ := api.ParseVolumeHandle(secret.Annotations[api.AnnotationVolume]); namespace != backup.AnyNamespace && holder.Namespace != namespace {
			return nil, &api.PermanentError{
				Reason: api.ReasonForbidden, Message: fmt.Sprintf(`the key of %s is not this namespace's; an operator can restore it here with "stowage backup restore"`, m.At),
			}
		}
		if len(secret.Data[v1alpha1.KeyField]) != zfs.KeySize {
			return nil, api.Permanentf("the Secret %s/%s must have %d bytes in its entry %q", name.Namespace, name.Name, zfs.KeySize, v1alpha1.KeyField)
		}
		return name, nil
	}
	key := c.Keys.Ref(m.Volume.ID)
	return nil, api.Permanentf("%s is encrypted, and its key is never in the bucket; put your copy of the Secret %s in the namespace %s, and restore again", m.At, key.Name, key.Namespace)
}
