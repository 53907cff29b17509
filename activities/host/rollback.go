package host

import (
	"context"

	"github.com/stowage-dev/stowage/activities/failure"
	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
)

// InspectRollback returns what a rollback would destroy.
func (a *Activities) InspectRollback(ctx context.Context, rollback payload.Rollback) (api.RollbackLoss, error) {
	defer keepAlive(ctx)()
	return failure.Result(a.Agent.InspectRollback(ctx, rollback))
}

// RollBackDataset carries out the rollback that a volume's status says is running.
func (a *Activities) RollBackDataset(ctx context.Context, ref v1alpha1.Ref) error {
	defer keepAlive(ctx)()
	return failure.Classify(a.Agent.RollBackDataset(ctx, ref))
}
