package apply

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/keys"
)

// A deleted volume's dataset stays for as long as it has a snapshot, which may be
// an administrator's. Its key stays too, with a label, until a sweep finds the dataset gone.

// releaseKey deletes the key of a volume that has been destroyed, and otherwise labels it.
func (c *Cluster) releaseKey(ctx context.Context, volume *v1alpha1.Volume) error {
	name := volume.Status.Key
	if name == nil || meta.IsStatusConditionTrue(volume.Status.Conditions, v1alpha1.ConditionDestroyed) {
		return c.Keys.Delete(ctx, name)
	}
	return c.Keys.Label(ctx, *name, api.LabelDeletedKey, volume.Status.Placement.PoolGUID)
}

func (c *Cluster) deletedKeys(ctx context.Context) (payload.DeletedKeys, error) {
	labelled, err := c.Keys.Secrets(c.Keys.Namespace).List(ctx, metav1.ListOptions{LabelSelector: api.LabelDeletedKey})
	if err != nil {
		return nil, err
	}
	deleted := payload.DeletedKeys{}
	for _, secret := range labelled.Items {
		if id, ours := keys.DatasetOf(secret.Name); ours {
			guid := secret.Labels[api.LabelDeletedKey]
			deleted[guid] = append(deleted[guid], id)
		}
	}
	return deleted, nil
}

// DeleteKey removes the key of a deleted volume whose dataset has gone.
func (c *Cluster) DeleteKey(ctx context.Context, dataset types.UID) error {
	return c.Keys.Delete(ctx, c.Keys.Ref(dataset))
}
