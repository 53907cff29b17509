// Package host holds the activities that a storage owner's agent runs on its host.
package host

import (
	"context"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/stowage-dev/stowage/activities/failure"
	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/agent"
)

const heartbeatPeriod = 5 * time.Second

// Activities are an agent's activities.
type Activities struct{ Agent *agent.Agent }

// ServeVolume creates, clones or finds a placed volume's dataset, and exports it.
func (a *Activities) ServeVolume(ctx context.Context, ref v1alpha1.Ref) error {
	defer keepAlive(ctx)()
	return failure.Classify(a.Agent.ServeVolume(ctx, ref))
}

// AdmitNodes exports a volume to the nodes that have it attached, and to no others.
func (a *Activities) AdmitNodes(ctx context.Context, ref v1alpha1.Ref) error {
	defer keepAlive(ctx)()
	return failure.Classify(a.Agent.AdmitNodes(ctx, ref))
}

// SyncVolume gives a volume the size and the compression that its record has.
func (a *Activities) SyncVolume(ctx context.Context, ref v1alpha1.Ref) error {
	defer keepAlive(ctx)()
	return failure.Classify(a.Agent.SyncVolume(ctx, ref))
}

// DestroyVolume removes a volume's export, and its dataset unless that is imported or retained.
func (a *Activities) DestroyVolume(ctx context.Context, ref v1alpha1.Ref) error {
	defer keepAlive(ctx)()
	return failure.Classify(a.Agent.DestroyVolume(ctx, ref))
}

// UnexportVolume removes a volume's export.
func (a *Activities) UnexportVolume(ctx context.Context, ref v1alpha1.Ref) error {
	defer keepAlive(ctx)()
	return failure.Classify(a.Agent.UnexportVolume(ctx, ref))
}

// FindDatasets lists retained datasets.
func (a *Activities) FindDatasets(ctx context.Context, query payload.DatasetQuery) (api.RetainedList, error) {
	defer keepAlive(ctx)()
	return failure.Result(a.Agent.FindDatasets(ctx, query))
}

// AssignDataset lets a record adopt a retained dataset, whatever namespace that was in.
func (a *Activities) AssignDataset(ctx context.Context, adoption payload.Adoption) error {
	defer keepAlive(ctx)()
	return failure.Classify(a.Agent.AssignDataset(ctx, adoption))
}

// UnassignDataset is the undo of AssignDataset.
func (a *Activities) UnassignDataset(ctx context.Context, adoption payload.Adoption) error {
	defer keepAlive(ctx)()
	return failure.Classify(a.Agent.UnassignDataset(ctx, adoption))
}

// AdoptVolume places a volume on its retained dataset.
func (a *Activities) AdoptVolume(ctx context.Context, adoption payload.Adoption) error {
	defer keepAlive(ctx)()
	return failure.Classify(a.Agent.AdoptVolume(ctx, adoption))
}

// AdoptSnapshot is AdoptVolume for a snapshot.
func (a *Activities) AdoptSnapshot(ctx context.Context, adoption payload.Adoption) error {
	defer keepAlive(ctx)()
	return failure.Classify(a.Agent.AdoptSnapshot(ctx, adoption))
}

// TakeSnapshot takes a snapshot, and returns its record.
func (a *Activities) TakeSnapshot(ctx context.Context, ref v1alpha1.Ref) (*v1alpha1.Snapshot, error) {
	defer keepAlive(ctx)()
	return failure.Result(a.Agent.TakeSnapshot(ctx, ref))
}

// DestroySnapshot destroys a snapshot that is marked for deletion.
func (a *Activities) DestroySnapshot(ctx context.Context, ref v1alpha1.Ref) error {
	defer keepAlive(ctx)()
	return failure.Classify(a.Agent.DestroySnapshot(ctx, ref))
}

// InspectImport checks that a dataset may be imported, and returns its size.
func (a *Activities) InspectImport(ctx context.Context, found payload.Import) (int64, error) {
	defer keepAlive(ctx)()
	return failure.Result(a.Agent.InspectImport(ctx, found))
}

// FindLeaks lists the datasets and exports that have no record, and the keys that have no dataset.
func (a *Activities) FindLeaks(ctx context.Context, keys payload.DeletedKeys) ([]payload.Leak, error) {
	defer keepAlive(ctx)()
	return failure.Result(a.Agent.FindLeaks(ctx, keys))
}

// DestroyLeak destroys a finished task's dataset.
func (a *Activities) DestroyLeak(ctx context.Context, leak payload.Leak) error {
	defer keepAlive(ctx)()
	return failure.Classify(a.Agent.DestroyLeak(ctx, leak))
}

// keepAlive heartbeats until it is stopped. A destroy may take minutes, and an
// agent that died must be noticed sooner than that.
func keepAlive(ctx context.Context) (stop func()) {
	ctx, stop = context.WithCancel(ctx)
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(heartbeatPeriod):
				activity.RecordHeartbeat(ctx)
			}
		}
	}()
	return stop
}
