package plan

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
)

// planSurplus applies whenScaled, and returns the claims that are to stay.
func (p *planner) planSurplus(size size) (staying []claim) {
	spec := p.Set.Spec
	// Admission refuses these combinations. Data should not rest on that alone.
	deleting := spec.Storage.PVCRetentionPolicy.WhenScaled == v1alpha1.SetDelete && !spec.Suspend && !spec.Autoscaling.Enabled
	// Until Kubernetes has seen the smaller size, it may start the Pod again.
	have := p.StatefulSet
	scaled := have != nil && !leaving(have) && heeded(have) && sizeOf(have) <= size.replicas
	for _, c := range p.own {
		switch {
		case leaving(c):
		// The spec decides, since a conflict may hold the set below its size.
		case !deleting || c.ordinal < cmp.Or(spec.Replicas, v1alpha1.DefaultSetReplicas):
			staying = append(staying, c)
		case scaled && c.ordinal >= sizeOf(have) && p.pods[c.ordinal] == nil:
			p.remove(c, payload.SetDeleteClaim)
		}
	}
	return staying
}

// shortfall says why a claim lacks its size.
type shortfall struct{ reason, message string }

// gravity ranks the reasons, so that a condition shows the one that needs a person.
var gravity = []string{v1alpha1.SetReasonExpanding, v1alpha1.SetReasonExpansionFailed, v1alpha1.SetReasonClassCannotExpand}

// planExpansion grows the claims, and returns the condition that tells how far it is.
func (p *planner) planExpansion(claims []claim) metav1.Condition {
	var shortfalls []shortfall
	for _, volume := range p.Set.Spec.Storage.Volumes {
		counts := v1alpha1.SetVolumeStatus{Name: volume.Name, Size: volume.Size}
		for _, c := range claims {
			if c.volume.Name != volume.Name {
				continue
			}
			counts.Claims++
			if c.atSize() {
				counts.Expanded++
			} else {
				shortfalls = append(shortfalls, p.expand(c))
			}
		}
		p.status.Volumes = append(p.status.Volumes, counts)
	}
	if len(shortfalls) == 0 {
		return met(v1alpha1.SetExpanded, v1alpha1.SetReasonAtSize, "every claim has its size")
	}
	worst := slices.MaxFunc(shortfalls, func(a, b shortfall) int {
		return cmp.Compare(slices.Index(gravity, a.reason), slices.Index(gravity, b.reason))
	})
	return unmet(v1alpha1.SetExpanded, worst.reason,
		fmt.Sprintf("%d of %d claims have their size; %s", len(claims)-len(shortfalls), len(claims), worst.message))
}

func (c claim) bound() bool { return c.Status.Phase == corev1.ClaimBound }

func (c claim) requested() bool { return c.Spec.Resources.Requests.Storage().Cmp(c.volume.Size) >= 0 }

func (c claim) atSize() bool {
	if !c.bound() {
		return c.requested()
	}
	return c.Status.Capacity.Storage().Cmp(c.volume.Size) >= 0
}

func (p *planner) expand(c claim) shortfall {
	switch {
	case c.requested():
		return c.resizing()
	case !c.bound():
		return shortfall{v1alpha1.SetReasonExpanding, c.Name + " can grow only once it is bound"}
	case !p.Expandable[c.class()]:
		return shortfall{v1alpha1.SetReasonClassCannotExpand,
			fmt.Sprintf("%s cannot grow to %s, because the StorageClass %q does not set allowVolumeExpansion", c.Name, &c.volume.Size, c.class())}
	}
	step := on(c, payload.SetExpandClaim)
	step.Size = &c.volume.Size
	p.add(step)
	return c.resizing()
}

// resizing passes on what the driver has said about a claim that it was asked to grow.
func (c claim) resizing() shortfall {
	state := shortfall{v1alpha1.SetReasonExpanding, fmt.Sprintf("%s is growing to %s", c.Name, &c.volume.Size)}
	for _, condition := range c.Status.Conditions {
		if condition.Status != corev1.ConditionTrue {
			continue
		}
		switch condition.Type {
		case corev1.PersistentVolumeClaimControllerResizeError, corev1.PersistentVolumeClaimNodeResizeError:
			return shortfall{v1alpha1.SetReasonExpansionFailed, fmt.Sprintf("%s failed to grow: %s", c.Name, condition.Message)}
		case corev1.PersistentVolumeClaimFileSystemResizePending:
			state.message = fmt.Sprintf("the filesystem of %s grows when a Pod mounts it", c.Name)
		default:
		}
	}
	return state
}
