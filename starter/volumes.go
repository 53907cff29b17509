package starter

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// recordReadTimeout ends a read that no worker takes.
const recordReadTimeout = time.Minute

// ErrNoRecord means that no Volume or Snapshot has the name.
var ErrNoRecord = errors.New("not found")

// CreateVolume makes a volume, and returns it once it is exported. With
// Spec.Source it is a clone of a volume or of a snapshot, with Adopt it takes a
// retained dataset, and with Spec.Claim it gets a PV and a claim.
//
// Like every operation on a volume or a snapshot, it waits for an owner that is
// offline, returns a refusal as an [api.PermanentError], and is canceled and
// undone if ctx ends first.
func (c *Client) CreateVolume(ctx context.Context, request api.VolumeRequest, options ...OperationOption) (*v1alpha1.Volume, error) {
	if request.Spec.ImportPath != "" {
		return nil, fault.List{{Path: "spec.importPath", Message: "is only for ImportVolume"}}
	}
	return c.makeVolume(ctx, api.WorkflowCreateVolume, request, options)
}

// ImportVolume serves the existing dataset at Spec.ImportPath, and never changes it.
func (c *Client) ImportVolume(ctx context.Context, request api.VolumeRequest, options ...OperationOption) (*v1alpha1.Volume, error) {
	if request.Spec.ImportPath == "" {
		return nil, fault.List{{Path: "spec.importPath", Message: "is required"}}
	}
	return c.makeVolume(ctx, api.WorkflowImportVolume, request, options)
}

func (c *Client) makeVolume(ctx context.Context, workflow string, request api.VolumeRequest, options []OperationOption) (volume *v1alpha1.Volume, err error) {
	o := operation{workflow: workflow, id: api.VolumeWorkflowID(request.Ref, "create"), subject: request.Ref, argument: request, exclusive: true}
	err = c.operate(ctx, o, &volume, options)
	return volume, err
}

// ExpandVolume makes a volume larger. A smaller size is refused.
func (c *Client) ExpandVolume(ctx context.Context, ref v1alpha1.Ref, size resource.Quantity, options ...OperationOption) (volume *v1alpha1.Volume, err error) {
	growth := api.Growth{Volume: ref, Bytes: size.Value()}
	err = c.operate(ctx, operation{workflow: api.WorkflowExpandVolume, id: growth.WorkflowID(), subject: ref, argument: growth}, &volume, options)
	return volume, err
}

// SetVolumeCompression chooses the ZFS algorithm for what is written to a volume from now on.
func (c *Client) SetVolumeCompression(ctx context.Context, ref v1alpha1.Ref, algorithm string, options ...OperationOption) (*v1alpha1.Volume, error) {
	if algorithm == "" {
		return nil, fault.List{{Path: "compression", Message: "is required"}}
	}
	o := operation{
		workflow: api.WorkflowModifyVolume, id: api.VolumeWorkflowID(ref, "compress-"+algorithm), subject: ref,
		argument: api.Modification{Volume: ref, Compression: algorithm},
	}
	if err := c.operate(ctx, o, nil, options); err != nil {
		return nil, err
	}
	return c.GetVolume(ctx, ref)
}

// RollBackVolume returns a volume to one of its snapshots, under the same claim, and says what that has destroyed.
// One that is in use is refused. Ask with DryRun first, to learn which snapshots to name. Once begun, it goes on even if ctx ends.
func (c *Client) RollBackVolume(ctx context.Context, request api.RollbackRequest, options ...OperationOption) (loss api.RollbackLoss, err error) {
	id := api.VolumeWorkflowID(request.Volume, "rollback/"+rand.Text())
	err = c.operate(ctx, operation{workflow: api.WorkflowRollBackVolume, id: id, subject: request.Volume, argument: request}, &loss, options)
	return loss, err
}

// DeleteVolume destroys a volume, or de-adopts an imported one, along with the
// claim that was made with it. One that is in use is refused. Its snapshots and
// clones are unharmed. Once begun, it goes on even if ctx ends.
func (c *Client) DeleteVolume(ctx context.Context, ref v1alpha1.Ref, options ...OperationOption) error {
	o := operation{workflow: api.WorkflowDeleteVolume, id: api.VolumeWorkflowID(ref, "delete"), subject: ref, argument: api.Deletion{Ref: ref, Strict: true}}
	return c.operate(ctx, o, nil, options)
}

// CreateSnapshot takes a snapshot. To restore it, create a volume with it as the source.
func (c *Client) CreateSnapshot(ctx context.Context, request api.SnapshotRequest, options ...OperationOption) (snapshot *v1alpha1.Snapshot, err error) {
	ref := request.Ref
	o := operation{workflow: api.WorkflowCreateSnapshot, id: api.SnapshotWorkflowID(ref, "create"), subject: ref, argument: request, exclusive: true}
	err = c.operate(ctx, o, &snapshot, options)
	return snapshot, err
}

// DeleteSnapshot deletes a snapshot. Its clones are unharmed.
func (c *Client) DeleteSnapshot(ctx context.Context, ref v1alpha1.Ref, options ...OperationOption) error {
	o := operation{workflow: api.WorkflowDeleteSnapshot, id: api.SnapshotWorkflowID(ref, "delete"), subject: ref, argument: api.Deletion{Ref: ref, Strict: true}}
	return c.operate(ctx, o, nil, options)
}

// GetVolume returns a volume, or [ErrNoRecord].
func (c *Client) GetVolume(ctx context.Context, ref v1alpha1.Ref) (*v1alpha1.Volume, error) {
	if err := checkRef(ref); err != nil {
		return nil, err
	}
	found, err := readRecords[v1alpha1.Volume](ctx, c, api.WorkflowListVolumes, api.RecordQuery{Namespace: ref.Namespace, Name: ref.Name})
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("volume %s: %w", ref, ErrNoRecord)
	}
	return &found[0], nil
}

// ListVolumes returns the volumes of a namespace; "" is every namespace.
func (c *Client) ListVolumes(ctx context.Context, namespace string) ([]v1alpha1.Volume, error) {
	return readRecords[v1alpha1.Volume](ctx, c, api.WorkflowListVolumes, api.RecordQuery{Namespace: namespace})
}

// ListSnapshots returns the snapshots of a namespace; "" is every namespace.
func (c *Client) ListSnapshots(ctx context.Context, namespace string) ([]v1alpha1.Snapshot, error) {
	return readRecords[v1alpha1.Snapshot](ctx, c, api.WorkflowListSnapshots, api.RecordQuery{Namespace: namespace})
}

// recordPage reads a VolumeList or a SnapshotList.
type recordPage[T any] struct {
	Metadata metav1.ListMeta `json:"metadata"`
	Items    []T             `json:"items"`
}

// readRecords returns the records on every page of a query.
func readRecords[T any](ctx context.Context, c *Client, workflow string, query api.RecordQuery) ([]T, error) {
	records := []T{}
	for {
		page, err := call[recordPage[T]](ctx, c, workflow, "records/"+rand.Text(), recordReadTimeout, query)
		if err != nil {
			return nil, refusal(ctx, err)
		}
		if records, query.Continue = append(records, page.Items...), page.Metadata.Continue; query.Continue == "" {
			return records, nil
		}
	}
}
