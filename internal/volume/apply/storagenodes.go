package apply

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// ListStorageNodes leaves out what is large and only of use to placement, so that the list fits in a history.
func (c *Cluster) ListStorageNodes(ctx context.Context, _ struct{}) ([]v1alpha1.StorageNode, error) {
	list, err := c.Records.StorageNodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for i := range list.Items {
		node := &list.Items[i]
		node.ManagedFields = nil
		for j := range node.Status.Pools {
			node.Status.Pools[j].Reservations = nil
		}
	}
	return list.Items, nil
}
