package plan

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
)

// maxSteps bounds what one plan adds to a history. The next plan has the rest.
const maxSteps = 32

// Plan returns what to do next about the set, and the status that it has now.
func Plan(w World) payload.SetPlan {
	p := planner{World: w, pods: w.pods()}
	p.own, p.foreign = w.claims()
	p.plan.Set = VersionOf(w.Set)
	p.status = v1alpha1.VolumeSetStatus{ObservedGeneration: w.Set.Generation, RunningReplicas: w.Set.Status.RunningReplicas}

	held := slices.Contains(w.Set.Finalizers, api.SetFinalizer)
	switch {
	case leaving(w.Set) && !held:
	case leaving(w.Set):
		p.dismantle()
	case !held:
		// Under either policy: one that changes just before the deletion must still count.
		p.add(payload.SetStep{Action: payload.SetAddFinalizer, Name: w.Set.Name})
	default:
		p.maintain()
	}
	return p.plan
}

// VersionOf returns the version of a set's spec.
func VersionOf(set *v1alpha1.VolumeSet) payload.SetVersion {
	return payload.SetVersion{SetRef: api.SetRef{Namespace: set.Namespace, Name: set.Name}, UID: set.UID, Generation: set.Generation}
}

type planner struct {
	World
	pods         map[int32]*corev1.Pod
	own, foreign []claim

	plan   payload.SetPlan
	status v1alpha1.VolumeSetStatus
	// obstacle is the first thing found that a person must put right.
	obstacle *metav1.Condition
}

func (p *planner) maintain() {
	p.plan.Status = &p.status
	if p.foreignWorkload() {
		// Its Pods may be using the claims, so those are left alone too.
		p.obstruct(v1alpha1.SetReasonConflict,
			"the StatefulSet %s is not this set's, and is never adopted; delete it or use another name", p.Set.Name)
		p.conclude(*p.obstacle)
		return
	}
	size := p.size()
	p.planWorkload(size)
	p.planAutoscaler(size)
	expanded := p.planExpansion(p.planSurplus(size))
	p.conclude(p.readiness(size), expanded)
}

func (p *planner) foreignWorkload() bool {
	return p.StatefulSet != nil && !metav1.IsControlledBy(p.StatefulSet, p.Set)
}

func (p *planner) add(step payload.SetStep) {
	if len(p.plan.Steps) < maxSteps {
		p.plan.Steps = append(p.plan.Steps, step)
	}
}

// on returns a step that applies to the object only as it was observed.
func on(object metav1.Object, action payload.SetAction) payload.SetStep {
	return payload.SetStep{Action: action, Name: object.GetName(), UID: object.GetUID(), ResourceVersion: object.GetResourceVersion()}
}

// remove deletes an object, unless that has been asked for already.
func (p *planner) remove(object metav1.Object, action payload.SetAction) {
	if !leaving(object) {
		p.add(on(object, action))
	}
}

func (p *planner) obstruct(reason, format string, args ...any) {
	if p.obstacle == nil {
		p.obstacle = new(unmet(v1alpha1.SetReady, reason, fmt.Sprintf(format, args...)))
	}
}
