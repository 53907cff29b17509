package workers

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/placement"
)

// sighting is an owner's marker, as this process saw it.
type sighting struct {
	owner       v1alpha1.Ref
	observation int64
}

// watchOwners marks an owner offline when its marker has stood still for too
// long. Only this process's own clock measures that, so skew cannot matter.
func (p *Process) watchOwners(ctx context.Context, custom *records.Client) {
	// The queue keeps the earliest time at which a sighting is due.
	sightings := workqueue.NewTypedDelayingQueue[sighting]()
	defer sightings.ShutDown()
	informer := informerOf(custom.StorageNodes(), &v1alpha1.StorageNode{})
	go func() {
		for s, stopped := sightings.Get(); !stopped; s, stopped = sightings.Get() {
			cached, exists, _ := informer.GetStore().GetByKey(s.owner.Name)
			if exists && cached.(*v1alpha1.StorageNode).Status.Observation == s.observation {
				if err := p.markOffline(ctx, custom, s); err != nil && ctx.Err() == nil {
					p.Logger.WarnContext(ctx, "cannot mark the storage owner offline yet", "owner", s.owner.Name, "error", err)
					sightings.AddAfter(s, firstRecheck)
				}
			}
			sightings.Done(s)
		}
	}()
	onChange(ctx, informer, func(node *v1alpha1.StorageNode) {
		if placement.Online(node) || len(node.Status.Conditions) == 0 {
			sightings.AddAfter(sighting{owner: v1alpha1.RefTo(node), observation: node.Status.Observation}, p.Config.Current().Volumes.OfflineAfter)
		}
	})
}

func (p *Process) markOffline(ctx context.Context, custom *records.Client, s sighting) error {
	_, err := records.UpdateStatus(ctx, custom.StorageNodes(), s.owner, func(node *v1alpha1.StorageNode) error {
		if node.Status.Observation == s.observation {
			meta.SetStatusCondition(&node.Status.Conditions, metav1.Condition{
				Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Reason: v1alpha1.ReasonOffline,
				Message: fmt.Sprintf("its agent has not reported for over %s", p.Config.Current().Volumes.OfflineAfter),
			})
		}
		return nil
	})
	return records.IgnoreNotFound(err)
}
