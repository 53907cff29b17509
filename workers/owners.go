package workers

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/placement"
)

// sighting is an owner's marker, as this process saw it.
type sighting struct {
	owner       v1alpha1.Ref
	observation int64
}

// watchOwners marks a storage owner offline when its marker has stood still for too
// long. Only this process's own clock measures that, so skew cannot matter.
func (p *Process) watchOwners(ctx context.Context, custom *records.Client) {
	nodes := k8s.NewCache(custom.StorageNodes(), k8s.CacheOptions[*v1alpha1.StorageNode]{})
	// The queue keeps the earliest time at which a sighting is due.
	check := startQueue(ctx, p, "StorageNode", func(ctx context.Context, s sighting) (time.Duration, error) {
		if node := nodes.Get("", s.owner.Name); node == nil || node.Status.Observation != s.observation {
			return 0, nil
		}
		return 0, p.markOffline(ctx, custom, s)
	})
	nodes.Run(ctx, func(_, node *v1alpha1.StorageNode) {
		if node != nil && !placement.MarkedOffline(node) {
			check(sighting{owner: v1alpha1.RefTo(node), observation: node.Status.Observation}, p.Config.Current().Volumes.OfflineAfter)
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
