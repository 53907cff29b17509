package host

import (
	"context"

	"github.com/stowage-dev/stowage/activities/failure"
	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// MeasureVolume returns what the snapshots of a move's volume will keep on its target.
func (a *Activities) MeasureVolume(ctx context.Context, move v1alpha1.Ref) (int64, error) {
	defer keepAlive(ctx)()
	return failure.Result(a.Agent.MeasureVolume(ctx, move))
}

// OfferVolume takes a snapshot of a move's volume, and lets the target fetch it and those before.
func (a *Activities) OfferVolume(ctx context.Context, move v1alpha1.Ref) error {
	defer keepAlive(ctx)()
	return failure.Classify(a.Agent.OfferVolume(ctx, move))
}

// WithdrawOffer is the undo of OfferVolume.
func (a *Activities) WithdrawOffer(ctx context.Context, move v1alpha1.Ref) error {
	defer keepAlive(ctx)()
	return failure.Classify(a.Agent.WithdrawOffer(ctx, move))
}

// CopyVolume brings a move's copy up to what the source offers.
func (a *Activities) CopyVolume(ctx context.Context, move v1alpha1.Ref) error {
	defer keepAlive(ctx)()
	return failure.Classify(a.Agent.CopyVolume(ctx, move))
}

// DiscardCopy is the undo of CopyVolume.
func (a *Activities) DiscardCopy(ctx context.Context, move v1alpha1.Ref) error {
	defer keepAlive(ctx)()
	return failure.Classify(a.Agent.DiscardCopy(ctx, move))
}

// ServeCopy exports the copy of a volume that has been switched, and opens the volume.
func (a *Activities) ServeCopy(ctx context.Context, move v1alpha1.Ref) error {
	defer keepAlive(ctx)()
	return failure.Classify(a.Agent.ServeCopy(ctx, move))
}

// RetireSource destroys what a volume has left on the pool that it came from.
func (a *Activities) RetireSource(ctx context.Context, move v1alpha1.Ref) error {
	defer keepAlive(ctx)()
	return failure.Classify(a.Agent.RetireSource(ctx, move))
}
