package volume

import (
	"context"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
)

// PlanMove is PlanVolume for a move.
func (a *Activities) PlanMove(ctx context.Context, ref v1alpha1.Ref) (payload.VolumePlan, error) {
	world, err := ifEnabled(ctx, a, a.Cluster.ObserveMove, ref)
	return world.Plan(), err
}

// RecordMove creates a move's record.
func (a *Activities) RecordMove(ctx context.Context, request api.MoveRequest) (v1alpha1.Ref, error) {
	return ifEnabled(ctx, a, a.Cluster.RecordMove, request)
}

// DeleteMove deletes a request's move. With volumes turned off, there is none.
func (a *Activities) DeleteMove(ctx context.Context, deletion api.Deletion) (v1alpha1.Ref, error) {
	if !a.Enabled {
		return v1alpha1.Ref{}, nil
	}
	return answer(a.Cluster.DeleteMove(ctx, deletion))
}

// LockVolume gives a move its volume.
func (a *Activities) LockVolume(ctx context.Context, ref v1alpha1.Ref) (payload.Located, error) {
	return answer(a.Cluster.LockVolume(ctx, ref))
}

// ConfirmMove hands a record to its driver.
func (a *Activities) ConfirmMove(ctx context.Context, ref v1alpha1.Ref) error {
	return classify(a.Cluster.ConfirmMove(ctx, ref))
}

// AwaitMove waits a while for a move's driver.
func (a *Activities) AwaitMove(ctx context.Context, goal payload.Goal) error {
	return classify(a.Cluster.AwaitMove(ctx, goal))
}

// PlaceMove chooses a move's target, and reserves room there.
func (a *Activities) PlaceMove(ctx context.Context, placing payload.MovePlacing) error {
	return classify(a.Cluster.PlaceMove(ctx, placing))
}

// CloseVolume stops all use of a copied volume, once no node has it.
func (a *Activities) CloseVolume(ctx context.Context, ref v1alpha1.Ref) error {
	return classify(a.Cluster.CloseVolume(ctx, ref))
}

// SwitchVolume places a closed volume on its checked copy.
func (a *Activities) SwitchVolume(ctx context.Context, ref v1alpha1.Ref) error {
	return classify(a.Cluster.SwitchVolume(ctx, ref))
}

// FinishMove records that a move is done.
func (a *Activities) FinishMove(ctx context.Context, ref v1alpha1.Ref) error {
	return classify(a.Cluster.FinishMove(ctx, ref))
}

// AbandonMove opens the volume of a move that is being undone.
func (a *Activities) AbandonMove(ctx context.Context, ref v1alpha1.Ref) error {
	return classify(a.Cluster.AbandonMove(ctx, ref))
}

// ForgetMove removes what a move that has ended still holds.
func (a *Activities) ForgetMove(ctx context.Context, ref v1alpha1.Ref) error {
	return classify(a.Cluster.ForgetMove(ctx, ref))
}
