package volume

import (
	"context"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/payload"
)

// AskForDrain sets or clears spec.drain of a StorageNode.
func (a *Activities) AskForDrain(ctx context.Context, request api.DrainRequest) error {
	if !a.Enabled {
		return classify(errDisabled)
	}
	return classify(a.Cluster.AskForDrain(ctx, request))
}

// AwaitDrain returns what a drain waits for.
func (a *Activities) AwaitDrain(ctx context.Context, request api.DrainRequest) error {
	return classify(a.Cluster.AwaitDrain(ctx, request))
}

// AdvanceDrain creates and deletes the moves of an owner's drain.
func (a *Activities) AdvanceDrain(ctx context.Context, owner string) (payload.Drain, error) {
	return ifEnabled(ctx, a, a.Cluster.AdvanceDrain, owner)
}

// ShowDrain writes how a drain stands on its StorageNode.
func (a *Activities) ShowDrain(ctx context.Context, drain payload.Drain) error {
	return classify(a.Cluster.ShowDrain(ctx, drain))
}
