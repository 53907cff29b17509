// Package volume holds the activities that act on Kubernetes for ZFS volumes and
// snapshots. Each can run twice, and can finish late.
package volume

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/activities/failure"
	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/apply"
)

var errDisabled = api.Permanentf("ZFS volumes are off in this installation; set volumes.enabled and restart the workers")

// Activities are the cluster pool's activities for volumes.
type Activities struct {
	Cluster *apply.Cluster
	// Enabled is unset when volumes are turned off. The first step of each operation then says so.
	Enabled bool
}

// PlanVolume observes a volume and returns what to do next. Planning here keeps what was observed out of the history.
func (a *Activities) PlanVolume(ctx context.Context, ref v1alpha1.Ref) (payload.VolumePlan, error) {
	world, err := ifEnabled(ctx, a, a.Cluster.ObserveVolume, ref)
	return world.Plan(), err
}

// PlanSnapshot is PlanVolume for a snapshot.
func (a *Activities) PlanSnapshot(ctx context.Context, ref v1alpha1.Ref) (payload.VolumePlan, error) {
	world, err := ifEnabled(ctx, a, a.Cluster.ObserveSnapshot, ref)
	return world.Plan(), err
}

// CondemnVolume marks a volume for deletion. Its name is stored in the histories of tasks.
// With volumes turned off, an undo has nothing to delete.
func (a *Activities) CondemnVolume(ctx context.Context, deletion api.Deletion) (payload.Located, error) {
	if !a.Enabled && deletion.Maker != "" {
		return payload.Located{}, nil
	}
	return ifEnabled(ctx, a, a.Cluster.MarkVolumeForDeletion, deletion)
}

// CondemnSnapshot is CondemnVolume for a snapshot.
func (a *Activities) CondemnSnapshot(ctx context.Context, deletion api.Deletion) (payload.Located, error) {
	if !a.Enabled && deletion.Maker != "" {
		return payload.Located{}, nil
	}
	return ifEnabled(ctx, a, a.Cluster.MarkSnapshotForDeletion, deletion)
}

// RevokeGrowth releases the room for a size that was never granted.
func (a *Activities) RevokeGrowth(ctx context.Context, growth api.Growth) error {
	if !a.Enabled {
		return nil
	}
	return classify(a.Cluster.RevokeGrowth(ctx, growth))
}

// RaiseClaim has the claim of a volume ask for a larger size.
func (a *Activities) RaiseClaim(ctx context.Context, growth api.Growth) error {
	return classify(a.Cluster.RaiseClaim(ctx, growth))
}

// RecordVolume creates a volume's record.
func (a *Activities) RecordVolume(ctx context.Context, request api.VolumeRequest) (v1alpha1.Ref, error) {
	return ifEnabled(ctx, a, a.Cluster.RecordVolume, request)
}

// RecordClaim creates the record of the volume that a claim waits for.
func (a *Activities) RecordClaim(ctx context.Context, ref v1alpha1.Ref) error {
	return classify(a.Cluster.RecordClaim(ctx, ref))
}

// ConfirmVolume hands a record to its driver.
func (a *Activities) ConfirmVolume(ctx context.Context, ref v1alpha1.Ref) error {
	return classify(a.Cluster.ConfirmVolume(ctx, ref))
}

// PlaceVolume gives a volume a pool, room and a key.
func (a *Activities) PlaceVolume(ctx context.Context, placing payload.Placing) (payload.Located, error) {
	return answer(a.Cluster.PlaceVolume(ctx, placing))
}

// PublishVolume makes a volume's PV and claim.
func (a *Activities) PublishVolume(ctx context.Context, ref v1alpha1.Ref) (*v1alpha1.Volume, error) {
	return answer(a.Cluster.PublishVolume(ctx, ref))
}

// LocateImport finds a dataset's pool.
func (a *Activities) LocateImport(ctx context.Context, spec v1alpha1.VolumeSpec) (payload.Import, error) {
	return ifEnabled(ctx, a, a.Cluster.LocateImport, spec)
}

// PlaceImport ties a record to that pool.
func (a *Activities) PlaceImport(ctx context.Context, found payload.Import) error {
	return classify(a.Cluster.PlaceImport(ctx, found))
}

// AwaitVolume waits a while for a volume's driver.
func (a *Activities) AwaitVolume(ctx context.Context, goal payload.Goal) (*v1alpha1.Volume, error) {
	return answer(a.Cluster.AwaitVolume(ctx, goal))
}

// ShowStall says on an object why its operation does not go on.
func (a *Activities) ShowStall(ctx context.Context, stall payload.Stall) error {
	return classify(a.Cluster.ShowStall(ctx, stall))
}

// ReclaimVolume applies a PV's reclaim policy.
func (a *Activities) ReclaimVolume(ctx context.Context, name string) error {
	return classify(a.Cluster.ReclaimVolume(ctx, name))
}

// VacateVolume removes the claim and the PV of a volume that nothing uses.
func (a *Activities) VacateVolume(ctx context.Context, ref v1alpha1.Ref) error {
	return classify(a.Cluster.VacateVolume(ctx, ref))
}

// LeaveVolume lets the PV and the claim of a retained volume outlive its record.
func (a *Activities) LeaveVolume(ctx context.Context, ref v1alpha1.Ref) error {
	return classify(a.Cluster.LeaveVolume(ctx, ref))
}

// ForgetVolume removes a destroyed volume's reservation, key and record.
func (a *Activities) ForgetVolume(ctx context.Context, ref v1alpha1.Ref) error {
	return classify(a.Cluster.ForgetVolume(ctx, ref))
}

// GrantGrowth reserves room for a larger size.
func (a *Activities) GrantGrowth(ctx context.Context, growth api.Growth) (payload.Located, error) {
	return ifEnabled(ctx, a, a.Cluster.GrantGrowth, growth)
}

// PublishCapacity shows a volume's size on its claim and its PV.
func (a *Activities) PublishCapacity(ctx context.Context, ref v1alpha1.Ref) error {
	return classify(a.Cluster.PublishCapacity(ctx, ref))
}

// RecordAttributes writes a compression into a volume's spec.
func (a *Activities) RecordAttributes(ctx context.Context, change api.Modification) (payload.Located, error) {
	return ifEnabled(ctx, a, a.Cluster.RecordAttributes, change)
}

// PublishAttributes shows a volume's attributes class on its claim and its PV.
func (a *Activities) PublishAttributes(ctx context.Context, change api.Modification) error {
	return classify(a.Cluster.PublishAttributes(ctx, change))
}

// GrantAttachment records that a node may use a volume.
func (a *Activities) GrantAttachment(ctx context.Context, name string) (payload.Located, error) {
	return answer(a.Cluster.GrantAttachment(ctx, name))
}

// ConfirmAttachment tells Kubernetes that the node may mount.
func (a *Activities) ConfirmAttachment(ctx context.Context, name string) error {
	return classify(a.Cluster.ConfirmAttachment(ctx, name))
}

// RevokeAttachment takes a node off its volume's record.
func (a *Activities) RevokeAttachment(ctx context.Context, name string) (payload.Located, error) {
	return answer(a.Cluster.RevokeAttachment(ctx, name))
}

// SyncGrants makes the nodes on a volume's record agree with its attachments.
func (a *Activities) SyncGrants(ctx context.Context, ref v1alpha1.Ref) error {
	return classify(a.Cluster.SyncGrants(ctx, ref))
}

// ForgetAttachment lets a revoked attachment go.
func (a *Activities) ForgetAttachment(ctx context.Context, name string) error {
	return classify(a.Cluster.ForgetAttachment(ctx, name))
}

// RecordSnapshot creates a snapshot's record.
func (a *Activities) RecordSnapshot(ctx context.Context, request api.SnapshotRequest) (v1alpha1.Ref, error) {
	return ifEnabled(ctx, a, a.Cluster.RecordSnapshot, request)
}

// ConfirmSnapshot hands a record to its driver.
func (a *Activities) ConfirmSnapshot(ctx context.Context, ref v1alpha1.Ref) error {
	return classify(a.Cluster.ConfirmSnapshot(ctx, ref))
}

// PinSnapshot ties a snapshot to its volume's pool.
func (a *Activities) PinSnapshot(ctx context.Context, ref v1alpha1.Ref) (payload.Located, error) {
	return answer(a.Cluster.PinSnapshot(ctx, ref))
}

// AwaitSnapshot waits a while for a snapshot's driver.
func (a *Activities) AwaitSnapshot(ctx context.Context, goal payload.Goal) (*v1alpha1.Snapshot, error) {
	return answer(a.Cluster.AwaitSnapshot(ctx, goal))
}

// ForgetSnapshot removes a destroyed snapshot's key and record.
func (a *Activities) ForgetSnapshot(ctx context.Context, ref v1alpha1.Ref) error {
	return classify(a.Cluster.ForgetSnapshot(ctx, ref))
}

// ListVolumes reads a page of volumes.
func (a *Activities) ListVolumes(ctx context.Context, query api.RecordQuery) (*v1alpha1.VolumeList, error) {
	return ifEnabled(ctx, a, a.Cluster.ListVolumes, query)
}

// ListSnapshots reads a page of snapshots.
func (a *Activities) ListSnapshots(ctx context.Context, query api.RecordQuery) (*v1alpha1.SnapshotList, error) {
	return ifEnabled(ctx, a, a.Cluster.ListSnapshots, query)
}

// ListOwners says which storage owners can be asked for their datasets.
func (a *Activities) ListOwners(ctx context.Context, _ struct{}) (payload.Owners, error) {
	if !a.Enabled {
		return payload.Owners{}, classify(errDisabled)
	}
	return answer(a.Cluster.ListOwners(ctx))
}

// DeleteKey removes the key of a deleted volume whose dataset has gone.
func (a *Activities) DeleteKey(ctx context.Context, dataset types.UID) error {
	return classify(a.Cluster.DeleteKey(ctx, dataset))
}

// SweepLedgers releases the reservations and keys that no volume will take up.
func (a *Activities) SweepLedgers(ctx context.Context, request api.SweepRequest) (payload.LedgerSweep, error) {
	return answer(a.Cluster.SweepLedgers(ctx, request))
}

// JudgeLeaks says of each leak why it must be kept.
func (a *Activities) JudgeLeaks(ctx context.Context, leaks []payload.Leak) ([]payload.Leak, error) {
	return answer(a.Cluster.JudgeLeaks(ctx, leaks))
}

func classify(err error) error { return failure.Classify(k8s.Classify(err)) }

func answer[T any](result T, err error) (T, error) { return result, classify(err) }

func ifEnabled[In, Out any](ctx context.Context, a *Activities, act func(context.Context, In) (Out, error), in In) (none Out, _ error) {
	if !a.Enabled {
		return none, classify(errDisabled)
	}
	return answer(act(ctx, in))
}
