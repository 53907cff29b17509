package volume

import (
	"go.temporal.io/sdk/workflow"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/workflows/internal/durable"
)

// ImportVolume gives an existing dataset a record, an export, a PV and a claim.
// Neither it nor its undo changes the dataset.
func ImportVolume(ctx workflow.Context, request api.VolumeRequest) (*v1alpha1.Volume, error) {
	o, err := startOperation(ctx)
	if err != nil {
		return nil, err
	}
	var s durable.Saga
	volume, err := o.importDataset(ctx, &s, request)
	if err != nil {
		s.Unwind(ctx)
	}
	return volume, err
}

func (o *Operation) importDataset(ctx workflow.Context, s *durable.Saga, request api.VolumeRequest) (*v1alpha1.Volume, error) {
	found, err := obtain(ctx, o, onCluster("find the dataset's pool"), volumePool.LocateImport, request.Spec)
	if err != nil {
		return nil, err
	}
	owner := found.Placement.Owner
	bytes, err := obtain(ctx, o, onHost(owner, "inspect the dataset"), agent.InspectImport, found)
	if err != nil {
		return nil, err
	}
	request.Spec.Size, request.Maker = *resource.NewQuantity(bytes, resource.BinarySI), makerOf(ctx, request.Maker)

	s.Undo(func(ctx workflow.Context) { undoVolume(ctx, o.Journal, request) })
	if found.Volume, err = obtain(ctx, o, onCluster("record the volume"), volumePool.RecordVolume, request); err != nil {
		return nil, err
	}
	o.about(payload.SubjectVolume, found.Volume)
	if err := effect(ctx, o, onCluster("claim the dataset"), volumePool.PlaceImport, found); err != nil {
		return nil, err
	}
	if err := effect(ctx, o, onHost(owner, "export the dataset"), agent.ServeVolume, found.Volume); err != nil {
		return nil, err
	}
	return obtain(ctx, o, onCluster("publish the volume"), volumePool.PublishVolume, found.Volume)
}
