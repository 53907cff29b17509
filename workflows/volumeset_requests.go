package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	setplan "github.com/stowage-dev/stowage/internal/volumeset/plan"
)

// ApplyVolumeSet writes a set for a client that has no access to Kubernetes.
// The informers then start its VolumeSet workflow, as they do after kubectl.
func ApplyVolumeSet(ctx workflow.Context, set v1alpha1.VolumeSet) (*v1alpha1.VolumeSet, error) {
	return call(inCluster(ctx, "apply the set"), setPool.ApplySet, set)
}

// GetVolumeSet returns a set, or nil if there is none.
func GetVolumeSet(ctx workflow.Context, ref api.SetRef) (*v1alpha1.VolumeSet, error) {
	return call(inCluster(ctx, "get the set"), setPool.GetSet, ref)
}

// ListVolumeSets returns a page of sets.
func ListVolumeSets(ctx workflow.Context, query api.SetQuery) (api.SetPage, error) {
	return call(inCluster(ctx, "list the sets"), setPool.ListSets, query)
}

// DeleteVolumeSet asks for a set's deletion, and returns the set as it was. It
// learns the UID first, so that a retry cannot delete a successor.
func DeleteVolumeSet(ctx workflow.Context, ref api.SetRef) (*v1alpha1.VolumeSet, error) {
	set, err := GetVolumeSet(ctx, ref)
	if set == nil {
		return nil, err
	}
	return set, do(inCluster(ctx, "delete the set"), setPool.DeleteSet, setplan.VersionOf(set))
}

func registerVolumeSets(registry Registry) {
	registry.RegisterWorkflowWithOptions(VolumeSet, workflow.RegisterOptions{Name: api.WorkflowVolumeSet})
	registry.RegisterWorkflowWithOptions(ApplyVolumeSet, workflow.RegisterOptions{Name: api.WorkflowApplyVolumeSet})
	registry.RegisterWorkflowWithOptions(GetVolumeSet, workflow.RegisterOptions{Name: api.WorkflowGetVolumeSet})
	registry.RegisterWorkflowWithOptions(ListVolumeSets, workflow.RegisterOptions{Name: api.WorkflowListVolumeSets})
	registry.RegisterWorkflowWithOptions(DeleteVolumeSet, workflow.RegisterOptions{Name: api.WorkflowDeleteVolumeSet})
}
