package plan

import (
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/internal/strict"
)

// resolveZones returns a term for each of the task's zones. Where the operator maps none, they have no effect.
func (p *planner) resolveZones() (terms []corev1.NodeSelectorTerm) {
	mapped := p.policy.Kubernetes.Zones
	if len(mapped) == 0 {
		return nil
	}
	known, asked := slices.Sorted(maps.Keys(mapped)), p.Task.Resources.Zones
	if i := slices.IndexFunc(asked, func(zone string) bool { return mapped[zone] == nil }); i >= 0 {
		p.faults.Add(fault.Path("resources.zones").Index(i), "%.100q is not one of the configured zones %q%s", asked[i], known, strict.Suggest(asked[i], known))
	}
	for _, zone := range known {
		if !slices.Contains(asked, zone) {
			continue
		}
		var term corev1.NodeSelectorTerm
		for _, label := range slices.Sorted(maps.Keys(mapped[zone])) {
			term.MatchExpressions = append(term.MatchExpressions,
				corev1.NodeSelectorRequirement{Key: label, Operator: corev1.NodeSelectorOpIn, Values: []string{mapped[zone][label]}})
		}
		terms = append(terms, term)
	}
	return terms
}

// place adds the policy's placement to a Pod's own, which wins where they differ.
func (p *planner) place(pod *corev1.PodSpec) {
	k, extra := p.policy.Kubernetes, p.policy.Kubernetes.NotPreemptible
	if p.Task.Resources.Preemptible {
		extra = k.Preemptible
	}
	selector := map[string]string{}
	for _, labels := range []map[string]string{k.NodeSelector, extra.NodeSelector, pod.NodeSelector} {
		maps.Copy(selector, labels)
	}
	if len(selector) > 0 {
		pod.NodeSelector = selector
	}
	for _, toleration := range slices.Concat(k.Tolerations, extra.Tolerations) {
		if !slices.ContainsFunc(pod.Tolerations, func(t corev1.Toleration) bool { return t.MatchToleration(&toleration) }) {
			pod.Tolerations = append(pod.Tolerations, toleration)
		}
	}
	if len(p.zones) > 0 {
		requireOneOf(pod, p.zones)
	}
	for _, excluded := range p.ExcludedNodes {
		var lacksOne []corev1.NodeSelectorTerm
		for _, label := range slices.Sorted(maps.Keys(excluded)) {
			lacksOne = append(lacksOne, corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{
				{Key: label, Operator: corev1.NodeSelectorOpNotIn, Values: []string{excluded[label]}},
			}})
		}
		requireOneOf(pod, lacksOne)
	}
}

func implies(own, other corev1.NodeSelectorTerm) bool {
	return !slices.ContainsFunc(other.MatchExpressions, func(wanted corev1.NodeSelectorRequirement) bool {
		return !slices.ContainsFunc(own.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool { return reflect.DeepEqual(r, wanted) })
	})
}

// requireOneOf keeps a Pod to the nodes that match one of terms, and also what it required before.
func requireOneOf(pod *corev1.PodSpec, terms []corev1.NodeSelectorTerm) {
	if pod.Affinity == nil {
		pod.Affinity = &corev1.Affinity{}
	}
	if pod.Affinity.NodeAffinity == nil {
		pod.Affinity.NodeAffinity = &corev1.NodeAffinity{}
	}
	required := &pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	before := []corev1.NodeSelectorTerm{{}}
	if *required != nil {
		before = (*required).NodeSelectorTerms
	}
	*required = &corev1.NodeSelector{}
	for _, own := range before {
		// Without this, hosts that share a label would each double the number of terms.
		if slices.ContainsFunc(terms, func(term corev1.NodeSelectorTerm) bool { return implies(own, term) }) {
			(*required).NodeSelectorTerms = append((*required).NodeSelectorTerms, own)
			continue
		}
		for _, term := range terms {
			(*required).NodeSelectorTerms = append((*required).NodeSelectorTerms,
				corev1.NodeSelectorTerm{MatchExpressions: slices.Concat(own.MatchExpressions, term.MatchExpressions), MatchFields: own.MatchFields})
		}
	}
}
