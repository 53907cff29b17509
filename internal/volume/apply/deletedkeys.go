package apply

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/plan"
)

// A deleted volume's dataset stays for as long as it has a snapshot, which may be
// an administrator's. Its key stays too, with a label, until a sweep finds the dataset gone.

// releaseKey deletes the key of a volume that has been destroyed, and otherwise labels it.
func (c *Cluster) releaseKey(ctx context.Context, volume *v1alpha1.Volume) error {
	name := volume.Status.Key
	if name == nil || meta.IsStatusConditionTrue(volume.Status.Conditions, v1alpha1.ConditionDestroyed) {
		return c.deleteKey(ctx, name)
	}
	secrets := c.Kubernetes.CoreV1().Secrets(name.Namespace)
	secret, err := secrets.Get(ctx, name.Name, metav1.GetOptions{})
	if err == nil {
		metav1.SetMetaDataLabel(&secret.ObjectMeta, api.LabelDeletedKey, volume.Status.Placement.PoolGUID)
		_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
	}
	return records.IgnoreNotFound(err)
}

func (c *Cluster) deletedKeys(ctx context.Context) (payload.DeletedKeys, error) {
	labelled, err := c.Kubernetes.CoreV1().Secrets(c.KeyNamespace()).List(ctx, metav1.ListOptions{LabelSelector: api.LabelDeletedKey})
	if err != nil {
		return nil, err
	}
	keys := payload.DeletedKeys{}
	for _, secret := range labelled.Items {
		if id, ours := strings.CutPrefix(secret.Name, plan.KeyPrefix); ours {
			guid := secret.Labels[api.LabelDeletedKey]
			keys[guid] = append(keys[guid], types.UID(id))
		}
	}
	return keys, nil
}

// DeleteKey removes the key of a deleted volume whose dataset has gone.
func (c *Cluster) DeleteKey(ctx context.Context, dataset types.UID) error {
	return c.deleteKey(ctx, c.keySecret(dataset))
}
