package apply

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/plan"
)

// drainDue reports whether an owner's status lags behind its spec.drain.
func drainDue(node *v1alpha1.StorageNode) bool {
	drained := meta.FindStatusCondition(node.Status.Conditions, v1alpha1.ConditionDrained)
	if !node.Spec.Drain || drained == nil {
		return node.Spec.Drain || drained != nil
	}
	return drained.Status != metav1.ConditionTrue || drained.ObservedGeneration != node.Generation
}

// CachedDrain has an operation if the driver of an owner's drain is to be woken. A move may have been made just as its drain ended.
func (c *Cluster) CachedDrain(owner v1alpha1.Ref) (p payload.VolumePlan) {
	if node := c.owners.Get("", owner.Name); node != nil && drainDue(node) ||
		slices.ContainsFunc(c.moves.List(), func(move *v1alpha1.VolumeMove) bool { return move.Labels[api.LabelDrain] == owner.Name }) {
		p.Operations = []payload.VolumeOperation{{Name: "drain", Subject: owner}}
	}
	return p
}

// AskForDrain makes an owner's spec say what is asked.
func (c *Cluster) AskForDrain(ctx context.Context, request api.DrainRequest) error {
	_, err := records.Patch(ctx, c.Records.StorageNodes(), v1alpha1.Ref{Name: request.Owner}, func(node *v1alpha1.StorageNode) k8s.Fields {
		if node.Spec.Drain == !request.Stop {
			return nil
		}
		return k8s.Fields{"spec": k8s.Fields{"drain": !request.Stop}}
	})
	return err
}

// AwaitDrain returns what an owner's drain waits for, until that has done what is asked.
func (c *Cluster) AwaitDrain(ctx context.Context, request api.DrainRequest) error {
	node, err := c.owner(ctx, request.Owner)
	if err != nil {
		return err
	}
	switch drained := meta.FindStatusCondition(node.Status.Conditions, v1alpha1.ConditionDrained); {
	case node.Spec.Drain == request.Stop:
		return api.Permanentf("somebody has changed spec.drain of the StorageNode %s", node.Name)
	case !drainDue(node):
		return nil
	case drained == nil || drained.Status == metav1.ConditionTrue:
		return errUnderWay
	default:
		return api.Waitf(api.CauseOther, "%s", drained.Message)
	}
}

// AdvanceDrain creates and deletes the moves of an owner's drain, and says what that owner still has.
func (c *Cluster) AdvanceDrain(ctx context.Context, owner string) (payload.Drain, error) {
	w, err := c.observeDrain(ctx, owner)
	if err != nil {
		return payload.Drain{}, err
	}
	next := w.Plan()
	for _, move := range next.Delete {
		if err := c.Records.VolumeMoves(move.Namespace).Delete(ctx, move.Name, exactly(move)); records.IgnoreNotFound(err) != nil {
			return payload.Drain{}, err
		}
	}
	// One namespace that is being deleted, or is over its quota, must not hold up the others.
	refusing := map[string]bool{}
	for _, move := range next.Create {
		if next.Room <= 0 || refusing[move.Namespace] {
			continue
		}
		if _, err := c.Records.VolumeMoves(move.Namespace).Create(ctx, move, metav1.CreateOptions{}); err == nil {
			next.Room--
		} else if client.IgnoreAlreadyExists(err) != nil {
			refusing[move.Namespace], next.Left = true, slices.Insert(next.Left, 0, fmt.Sprintf("cannot move %s: %v", volumeOfMove(move), err))
		}
	}
	return payload.Drain{Owner: owner, Wanted: w.Wanted, Left: plan.Abridge(next.Left)}, nil
}

func (c *Cluster) observeDrain(ctx context.Context, owner string) (w plan.DrainWorld, _ error) {
	if !c.caches.snapshots.Synced() || !c.backups.Synced() {
		return w, api.Waitf(api.CauseOther, "the worker has yet to list the snapshots and backups")
	}
	node, err := k8s.Optional(c.owner(ctx, owner))
	if err != nil {
		return w, err
	}
	if w.Owner, w.Now = owner, time.Now(); node != nil {
		w.Wanted, w.Pools = node.Spec.Drain, node.Status.Pools
	}
	// The volumes come first: one that has left the owner by then still has its move until the source is destroyed.
	if w.Volumes, err = c.Records.PlacedVolumes(ctx, fields.OneTermEqualSelector(v1alpha1.FieldOwner, owner)); err != nil {
		return w, err
	}
	moves, err := c.Records.VolumeMoves("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return w, err
	}
	w.Moves, w.Snapshots, w.Backups = moves.Items, c.caches.snapshots.List(), c.backups.List()
	return w, nil
}

// ShowDrain writes how a drain stands on its StorageNode.
func (c *Cluster) ShowDrain(ctx context.Context, drain payload.Drain) error {
	_, err := records.UpdateStatus(ctx, c.Records.StorageNodes(), v1alpha1.Ref{Name: drain.Owner}, func(node *v1alpha1.StorageNode) error {
		drained := metav1.Condition{Type: v1alpha1.ConditionDrained, Status: metav1.ConditionTrue, Reason: "Empty", ObservedGeneration: node.Generation}
		switch {
		case drain.Wanted != node.Spec.Drain:
			return nil
		case len(drain.Left) > 0:
			drained.Status, drained.Reason, drained.Message = metav1.ConditionFalse, v1alpha1.ReasonWaiting, strings.Join(drain.Left, "; ")
		case !drain.Wanted:
			meta.RemoveStatusCondition(&node.Status.Conditions, v1alpha1.ConditionDrained)
			return nil
		}
		meta.SetStatusCondition(&node.Status.Conditions, drained)
		return nil
	})
	return records.IgnoreNotFound(err)
}
