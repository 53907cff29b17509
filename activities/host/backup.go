package host

import (
	"context"

	"github.com/stowage-dev/stowage/activities/failure"
	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// SendBackup sends a snapshot of a volume to its bucket.
func (a *Activities) SendBackup(ctx context.Context, ref v1alpha1.Ref) error {
	defer keepAlive(ctx)()
	return failure.Classify(a.Agent.SendBackup(ctx, ref))
}

// ReleaseBackup destroys the snapshot of a backup that has failed or is being deleted.
func (a *Activities) ReleaseBackup(ctx context.Context, ref v1alpha1.Ref) error {
	defer keepAlive(ctx)()
	return failure.Classify(a.Agent.ReleaseBackup(ctx, ref))
}

// ReceiveVolume makes a volume's dataset from its backup.
func (a *Activities) ReceiveVolume(ctx context.Context, ref v1alpha1.Ref) error {
	defer keepAlive(ctx)()
	return failure.Classify(a.Agent.ReceiveVolume(ctx, ref))
}

// DiscardReceived destroys the unfinished dataset of a volume that is being deleted.
func (a *Activities) DiscardReceived(ctx context.Context, ref v1alpha1.Ref) error {
	defer keepAlive(ctx)()
	return failure.Classify(a.Agent.DiscardReceived(ctx, ref))
}
