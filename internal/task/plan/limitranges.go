package plan

import (
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// fallbackLimits serve where a namespace demands a limit, and neither it nor the task names one.
var fallbackLimits = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("500m"), corev1.ResourceMemory: resource.MustParse("1Gi")}

// ResourceRules are what a namespace asks of the resources of its Pods and claims.
type ResourceRules struct {
	// Ranges holds the items of all of its LimitRanges.
	Ranges []corev1.LimitRangeItem
	// Counted lists what its ResourceQuotas limit.
	Counted []corev1.ResourceName
}

// bounds are the rules for one resource. A zero quantity is no rule.
type bounds struct {
	least, most, ratio           resource.Quantity
	defaultRequest, defaultLimit resource.Quantity
	applies                      bool
}

func larger(a, b resource.Quantity) resource.Quantity {
	if a.Cmp(b) < 0 {
		return b
	}
	return a
}

// atMost takes zero for no ceiling.
func atMost(amount, ceiling resource.Quantity) resource.Quantity {
	if !ceiling.IsZero() && (amount.IsZero() || amount.Cmp(ceiling) > 0) {
		return ceiling
	}
	return amount
}

func (r ResourceRules) bounds(kind corev1.LimitType, name corev1.ResourceName) (b bounds) {
	for _, item := range r.Ranges {
		if item.Type == kind {
			b.least, b.most, b.ratio = larger(b.least, item.Min[name]), atMost(b.most, item.Max[name]), atMost(b.ratio, item.MaxLimitRequestRatio[name])
			b.defaultRequest, b.defaultLimit = atMost(b.defaultRequest, item.DefaultRequest[name]), atMost(b.defaultLimit, item.Default[name])
		}
	}
	if b.defaultLimit.IsZero() && (!b.ratio.IsZero() || slices.Contains(r.Counted, "limits."+name)) {
		b.defaultLimit = fallbackLimits[name]
	}
	b.applies = slices.ContainsFunc([]resource.Quantity{b.least, b.defaultRequest, b.defaultLimit}, func(q resource.Quantity) bool { return !q.IsZero() }) ||
		slices.Contains(r.Counted, name) || slices.Contains(r.Counted, "requests."+name)
	return b
}

// CheckRequests refuses what no container of the namespace may request.
func (r ResourceRules) CheckRequests(requests corev1.ResourceList) error {
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		if request, most := requests[name], r.bounds(corev1.LimitTypeContainer, name).most; !most.IsZero() && request.Cmp(most) > 0 {
			return fmt.Errorf("the task needs %s of %s, and the namespace's LimitRange allows a container at most %s; ask for less, or raise that maximum", &request, name, &most)
		}
	}
	return nil
}

// FitPod changes a Pod's requests and limits so that the namespace admits it. No container gets less than it requested.
func (r ResourceRules) FitPod(pod *corev1.PodSpec) error {
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		b, missing := r.bounds(corev1.LimitTypeContainer, name), r.bounds(corev1.LimitTypePod, name).least.DeepCopy()
		for i := range pod.InitContainers {
			b.fit(&pod.InitContainers[i].Resources, name)
		}
		// The first executor makes the request for all, and the others' limits must allow them as much.
		executor := b
		if i := slices.IndexFunc(pod.Containers, isExecutor); i >= 0 && !b.defaultLimit.IsZero() {
			executor.defaultLimit = larger(b.defaultLimit, pod.Containers[i].Resources.Requests[name])
		}
		for i, container := range pod.Containers {
			if isExecutor(container) {
				executor.fit(&pod.Containers[i].Resources, name)
			} else {
				b.fit(&pod.Containers[i].Resources, name)
			}
			missing.Sub(pod.Containers[i].Resources.Requests[name])
		}
		// The first container makes up the Pod's minimum.
		if first := &pod.Containers[0].Resources; missing.Sign() > 0 {
			missing.Add(first.Requests[name])
			b.least, b.applies = atMost(missing, b.most), true
			b.fit(first, name)
		}
	}
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		if err := r.CheckRequests(container.Resources.Requests); err != nil {
			return err
		}
	}
	return nil
}

// fit writes the defaults in too. Left to itself, Kubernetes would put a default limit below a larger request, and then refuse the Pod.
func (b bounds) fit(r *corev1.ResourceRequirements, name corev1.ResourceName) {
	if !b.applies {
		return
	}
	limit, limited := r.Limits[name]
	request, requested := r.Requests[name]
	switch {
	case !requested && limited:
		request = limit
	case !requested:
		request = atMost(b.defaultRequest, b.most)
	}
	if !limited {
		limit = b.defaultLimit
	}
	if request = larger(request, b.least); !limit.IsZero() {
		limit = atMost(larger(limit, request), b.most)
		setAmount(&r.Limits, name, limit)
	}
	if !b.ratio.IsZero() {
		share := resource.NewMilliQuantity(int64(math.Ceil(float64(limit.MilliValue())/b.ratio.AsApproximateFloat64())), limit.Format)
		if name == corev1.ResourceMemory {
			share.RoundUp(0)
		}
		request = larger(request, atMost(*share, limit))
	}
	setAmount(&r.Requests, name, request)
}

func setAmount(list *corev1.ResourceList, name corev1.ResourceName, amount resource.Quantity) {
	if *list == nil {
		*list = corev1.ResourceList{}
	}
	(*list)[name] = amount
}

// FitClaim raises a claim to the namespace's minimum, unless it names a PV, whose size is settled.
func (r ResourceRules) FitClaim(claim *corev1.PersistentVolumeClaimSpec) {
	if least := r.bounds(corev1.LimitTypePersistentVolumeClaim, corev1.ResourceStorage).least; claim.VolumeName == "" && !least.IsZero() {
		setAmount(&claim.Resources.Requests, corev1.ResourceStorage, larger(*claim.Resources.Requests.Storage(), least))
	}
}
