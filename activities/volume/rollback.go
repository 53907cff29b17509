package volume

import (
	"context"

	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
)

// CheckRollback refuses the rollback of a volume that is in use, or that has no such snapshot.
func (a *Activities) CheckRollback(ctx context.Context, rollback payload.Rollback) (payload.Located, error) {
	return ifEnabled(ctx, a, a.Cluster.CheckRollback, rollback)
}

// BeginRollback hands a rollback to the volume's driver.
func (a *Activities) BeginRollback(ctx context.Context, rollback payload.Rollback) error {
	return classify(a.Cluster.BeginRollback(ctx, rollback))
}

// FinishRollback deletes the records of the snapshots that a rollback has destroyed.
func (a *Activities) FinishRollback(ctx context.Context, ref v1alpha1.Ref) error {
	return classify(a.Cluster.FinishRollback(ctx, ref))
}

// AwaitRollback waits for the driver to end a rollback.
func (a *Activities) AwaitRollback(ctx context.Context, rollback payload.Rollback) error {
	return classify(a.Cluster.AwaitRollback(ctx, rollback))
}
