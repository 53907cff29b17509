package volume

import (
	"context"

	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
)

// RecordContent creates the Snapshot that a VolumeSnapshotContent waits for.
func (a *Activities) RecordContent(ctx context.Context, request payload.ContentRequest) error {
	return classify(a.Cluster.RecordContent(ctx, request))
}

// PublishContent shows on a VolumeSnapshotContent how its Snapshot stands.
func (a *Activities) PublishContent(ctx context.Context, ref v1alpha1.Ref) error {
	return classify(a.Cluster.PublishContent(ctx, ref))
}

// ReleaseContent lets a deleted VolumeSnapshotContent go.
func (a *Activities) ReleaseContent(ctx context.Context, ref v1alpha1.Ref) error {
	return classify(a.Cluster.ReleaseContent(ctx, ref))
}
