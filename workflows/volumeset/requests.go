package volumeset

import (
	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	setplan "github.com/stowage-dev/stowage/internal/volumeset/plan"
	"github.com/stowage-dev/stowage/workflows/internal/durable"
)

// ApplyVolumeSet writes a set for a client that has no access to Kubernetes.
// The informers then start its VolumeSet workflow, as they do after kubectl.
func ApplyVolumeSet(ctx workflow.Context, set v1alpha1.VolumeSet) (*v1alpha1.VolumeSet, error) {
	return durable.Call(durable.InCluster(ctx, "apply the set"), setPool.ApplySet, set)
}

// GetVolumeSet returns a set, or nil if there is none.
func GetVolumeSet(ctx workflow.Context, ref api.SetRef) (*v1alpha1.VolumeSet, error) {
	return durable.Call(durable.InCluster(ctx, "get the set"), setPool.GetSet, ref)
}

// ListVolumeSets returns a page of sets.
func ListVolumeSets(ctx workflow.Context, query api.SetQuery) (api.SetPage, error) {
	return durable.Call(durable.InCluster(ctx, "list the sets"), setPool.ListSets, query)
}

// DeleteVolumeSet asks for a set's deletion, and returns the set as it was. It
// learns the UID first, so that a retry cannot delete a successor.
func DeleteVolumeSet(ctx workflow.Context, ref api.SetRef) (*v1alpha1.VolumeSet, error) {
	set, err := GetVolumeSet(ctx, ref)
	if set == nil {
		return nil, err
	}
	return set, durable.Do(durable.InCluster(ctx, "delete the set"), setPool.DeleteSet, setplan.VersionOf(set))
}
