package task

import (
	"context"

	"github.com/stowage-dev/stowage/api"
)

// ExamineCluster checks, with this pool's own rights, that the plans could be carried out.
func (a *Activities) ExamineCluster(ctx context.Context, plans []api.Plan) (api.Examination, error) {
	return a.Cluster.Examine(ctx, plans), nil
}
