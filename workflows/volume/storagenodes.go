package volume

import (
	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/workflows/internal/durable"
)

// ListStorageNodes returns the storage owners, with their pools.
func ListStorageNodes(ctx workflow.Context) ([]v1alpha1.StorageNode, error) {
	return durable.Call(durable.InCluster(ctx, "read the storage owners"), cluster.ListStorageNodes, struct{}{})
}
