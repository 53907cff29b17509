package volume

import (
	"context"

	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// ListStorageNodes reads the storage owners, with their pools.
func (a *Activities) ListStorageNodes(ctx context.Context, none struct{}) ([]v1alpha1.StorageNode, error) {
	return ifEnabled(ctx, a, a.Cluster.ListStorageNodes, none)
}
