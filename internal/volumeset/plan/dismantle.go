package plan

import (
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
)

// dismantle takes a deleted set apart, each stage once the one before is gone.
// A stage returns what it waits for.
func (p *planner) dismantle() {
	// An orphaning deletion asks for everything to stay. The garbage collector
	// may have served it already, and then the StatefulSet is no longer the set's.
	orphaning := slices.Contains(p.Set.Finalizers, metav1.FinalizerOrphanDependents)
	if !orphaning && !p.foreignWorkload() {
		for _, stage := range []func() string{p.removeWorkload, p.removePods, p.removeRevisions, p.removeClaims} {
			if waiting := stage(); waiting != "" {
				p.plan.Status = &p.status
				p.conclude(unmet(v1alpha1.SetReady, v1alpha1.SetReasonDeleting, waiting))
				return
			}
		}
	}
	p.add(payload.SetStep{Action: payload.SetRemoveFinalizer, Name: p.Set.Name})
}

func (p *planner) removeWorkload() string {
	if p.Autoscaler != nil && metav1.IsControlledBy(p.Autoscaler, p.Set) {
		p.remove(p.Autoscaler, payload.SetDeleteAutoscaler)
	}
	if p.StatefulSet == nil {
		return ""
	}
	p.remove(p.StatefulSet, payload.SetDeleteStatefulSet)
	return lingering("StatefulSet", p.StatefulSet)
}

// removePods does not leave the Pods to the garbage collector, which would
// miss those of a retired StatefulSet.
func (p *planner) removePods() (waiting string) {
	for _, ordinal := range slices.Backward(slices.Sorted(maps.Keys(p.pods))) {
		p.remove(p.pods[ordinal], payload.SetDeletePod)
		waiting = lingering("Pod", p.pods[ordinal])
	}
	return waiting
}

// removeRevisions deletes the history that a retired StatefulSet left for a successor.
func (p *planner) removeRevisions() (waiting string) {
	for i := range p.Revisions {
		revision := &p.Revisions[i]
		if revision.Labels[api.LabelSet] == p.Set.Name && len(revision.OwnerReferences) == 0 && !leaving(revision) {
			p.remove(revision, payload.SetDeleteRevision)
			waiting = lingering("ControllerRevision", revision)
		}
	}
	return waiting
}

func (p *planner) removeClaims() (waiting string) {
	if p.Set.Spec.Storage.PVCRetentionPolicy.WhenDeleted != v1alpha1.SetDelete {
		return ""
	}
	for _, c := range p.own {
		p.remove(c, payload.SetDeleteClaim)
		waiting = lingering("claim", c)
	}
	return waiting
}

func lingering(kind string, object metav1.Object) string {
	message := fmt.Sprintf("the %s %s is being deleted", kind, object.GetName())
	if finalizers := object.GetFinalizers(); len(finalizers) > 0 {
		message += fmt.Sprintf(", and has the finalizers %v", finalizers)
	}
	return message
}
