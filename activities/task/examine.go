package task

import (
	"context"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/payload"
)

// ExamineCluster checks, with this pool's own rights, that the plans could be carried out.
func (a *Activities) ExamineCluster(ctx context.Context, plans []payload.Plan) (api.Examination, error) {
	return a.Cluster.Examine(ctx, plans), nil
}
