// Package volumeset holds the activities that act on Kubernetes for VolumeSets. Each
// can run twice, and can finish late.
package volumeset

import (
	"cmp"
	"context"

	"github.com/stowage-dev/stowage/activities/failure"
	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volumeset/apply"
	setplan "github.com/stowage-dev/stowage/internal/volumeset/plan"
)

// Activities are the cluster pool's activities for VolumeSets.
type Activities struct {
	// Cluster is nil when sets are turned off. Each activity then says so,
	// which serves a client better than a request that nobody takes.
	Cluster *apply.Cluster
	// Namespace is that of a request that names none.
	Namespace string
}

// PlanSet observes a set and returns what to do next. The plan is empty when
// the set is gone. Planning here keeps what was observed out of the history.
func (a *Activities) PlanSet(ctx context.Context, ref api.SetRef) (payload.SetPlan, error) {
	return ask(a, func() (payload.SetPlan, error) {
		world, err := a.Cluster.Observe(ctx, ref)
		if world == nil {
			return payload.SetPlan{}, err
		}
		return setplan.Plan(*world), nil
	})
}

// ChangeSet carries out one step of a plan.
func (a *Activities) ChangeSet(ctx context.Context, change payload.SetChange) error {
	return tell(a, func() error { return a.Cluster.Change(ctx, change) })
}

// ReportSet writes a set's status.
func (a *Activities) ReportSet(ctx context.Context, report payload.SetReport) error {
	return tell(a, func() error { return a.Cluster.Report(ctx, report) })
}

// ApplySet creates or changes a set.
func (a *Activities) ApplySet(ctx context.Context, set v1alpha1.VolumeSet) (*v1alpha1.VolumeSet, error) {
	set.Namespace = cmp.Or(set.Namespace, a.Namespace)
	return ask(a, func() (*v1alpha1.VolumeSet, error) { return a.Cluster.Apply(ctx, &set) })
}

// GetSet returns a set, or nil if there is none.
func (a *Activities) GetSet(ctx context.Context, ref api.SetRef) (*v1alpha1.VolumeSet, error) {
	ref.Namespace = cmp.Or(ref.Namespace, a.Namespace)
	return ask(a, func() (*v1alpha1.VolumeSet, error) { return a.Cluster.Get(ctx, ref) })
}

// ListSets returns a page of sets.
func (a *Activities) ListSets(ctx context.Context, query api.SetQuery) (api.SetPage, error) {
	namespace := cmp.Or(query.Namespace, a.Namespace)
	if query.AllNamespaces {
		namespace = ""
	}
	return ask(a, func() (api.SetPage, error) { return a.Cluster.List(ctx, namespace, query.Continue) })
}

// DeleteSet asks for a set's deletion.
func (a *Activities) DeleteSet(ctx context.Context, set payload.SetVersion) error {
	return tell(a, func() error { return a.Cluster.Delete(ctx, set) })
}

func tell(a *Activities, act func() error) error {
	if a.Cluster == nil {
		return failure.Classify(api.Permanentf("VolumeSets are turned off; set volumeSets.enabled to true and restart the cluster pool"))
	}
	return failure.Classify(act())
}

func ask[T any](a *Activities, act func() (T, error)) (result T, err error) {
	err = tell(a, func() (err error) {
		result, err = act()
		return err
	})
	return result, err
}
