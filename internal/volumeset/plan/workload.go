package plan

import (
	"cmp"
	"math"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
)

// size is how many replicas a set should have.
type size struct {
	replicas int32
	// most is the autoscaler's upper bound, and zero when there should be none.
	most int32
}

func (p *planner) size() size {
	spec := p.Set.Spec
	var current int32
	if p.StatefulSet != nil {
		current = sizeOf(p.StatefulSet)
	}
	p.status.RunningReplicas = cmp.Or(current, p.status.RunningReplicas)

	wanted := size{replicas: cmp.Or(spec.Replicas, v1alpha1.DefaultSetReplicas)}
	switch scaling := spec.Autoscaling; {
	case spec.Suspend:
		return size{}
	case scaling.Enabled && current > 0:
		// The number is the autoscaler's, even while it is out of bounds.
		wanted = size{replicas: current, most: scaling.MaxReplicas}
	case scaling.Enabled:
		// An autoscaler never scales up from zero.
		start := cmp.Or(p.status.RunningReplicas, wanted.replicas)
		wanted = size{replicas: min(max(start, scaling.MinReplicas), scaling.MaxReplicas), most: scaling.MaxReplicas}
	}
	limit := p.limit(max(wanted.replicas, wanted.most), current)
	return size{replicas: min(wanted.replicas, limit), most: min(wanted.most, limit)}
}

// limit keeps a set below the first ordinal whose claim is another party's,
// because a StatefulSet mounts whatever claim has the right name. It stops no
// replica that runs already.
func (p *planner) limit(reach, current int32) int32 {
	if len(p.foreign) == 0 || p.foreign[0].ordinal >= reach {
		return math.MaxInt32
	}
	first := p.foreign[0]
	p.obstruct(v1alpha1.SetReasonConflict, "replica %d cannot have the claim %s: %s; delete the claim or use another name",
		first.ordinal, first.Name, first.objection)
	if p.StatefulSet == nil {
		for ordinal := range p.pods {
			current = max(current, ordinal+1)
		}
	}
	return max(first.ordinal, current)
}

// planWorkload keeps the StatefulSet. Its claim templates are immutable, so a
// raised size retires it, and its successor takes over the running Pods.
func (p *planner) planWorkload(size size) {
	have := p.StatefulSet
	p.plan.Untended = len(p.pods) > 0 && (have == nil || leaving(have))
	want, err := StatefulSet(p.Set, size.replicas)
	if err != nil {
		p.obstruct(v1alpha1.SetReasonInvalidTemplate, "%v", err)
	}
	switch {
	case have == nil:
		if err == nil {
			p.add(p.create(size))
		}
	case leaving(have):
	case size.replicas < sizeOf(have):
		// Before all else, so that a set with a broken template can still be suspended.
		p.forget(p.scale(size))
	case err != nil:
	case !largeEnough(have, want):
		p.forget(on(have, payload.SetRetireStatefulSet))
	case have.Annotations[api.AnnotationSetTemplate] != want.Annotations[api.AnnotationSetTemplate]:
		p.add(on(have, payload.SetUpdateStatefulSet))
	case size.replicas > sizeOf(have):
		p.add(p.scale(size))
	}
}

// create starts a StatefulSet with no more replicas than the set has had. A creation
// has no precondition, so it may land after the set has gone, and must then make no
// new claims. It cannot start empty while there are Pods, since it would stop them.
func (p *planner) create(size size) payload.SetStep {
	var had int32
	for ordinal := range p.pods {
		had = max(had, ordinal+1, p.status.RunningReplicas)
	}
	return payload.SetStep{Action: payload.SetCreateStatefulSet, Name: p.Set.Name, Replicas: min(had, size.replicas)}
}

func (p *planner) scale(size size) payload.SetStep {
	step := on(p.StatefulSet, payload.SetScaleStatefulSet)
	step.Replicas = size.replicas
	return step
}

// forget adds a step that erases the StatefulSet's size. What an autoscaler
// chose is known nowhere else, so it is first recorded on the set.
func (p *planner) forget(step payload.SetStep) {
	if running := p.status.RunningReplicas; p.Set.Spec.Autoscaling.Enabled && running != p.Set.Status.RunningReplicas {
		step = payload.SetStep{Action: payload.SetRecordReplicas, Name: p.Set.Name, Replicas: running}
	}
	p.add(step)
}

func (p *planner) planAutoscaler(size size) {
	switch have := p.Autoscaler; {
	case have == nil:
		if size.most > 0 && p.StatefulSet != nil {
			p.add(payload.SetStep{Action: payload.SetCreateAutoscaler, Name: p.Set.Name, Replicas: size.most})
		}
	case !metav1.IsControlledBy(have, p.Set):
		if size.most > 0 {
			p.obstruct(v1alpha1.SetReasonConflict,
				"the HorizontalPodAutoscaler %s is not this set's, and is never adopted; delete it or turn autoscaling off", have.Name)
		}
	case size.most == 0:
		p.remove(have, payload.SetDeleteAutoscaler)
	default:
		want := have.DeepCopy()
		Tune(want, p.Set, size.most)
		if !equality.Semantic.DeepEqual(have.Spec, want.Spec) {
			step := on(have, payload.SetUpdateAutoscaler)
			step.Replicas = size.most
			p.add(step)
		}
	}
}
