package starter

import (
	"context"
	"crypto/rand"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// ListStorageNodes returns the storage owners, with the health and the room of their pools.
func (c *Client) ListStorageNodes(ctx context.Context) ([]v1alpha1.StorageNode, error) {
	nodes, err := call[[]v1alpha1.StorageNode](ctx, c, api.WorkflowListStorageNodes, "records/"+rand.Text(), recordReadTimeout, nil)
	return nodes, refusal(ctx, err)
}
