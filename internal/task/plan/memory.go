package plan

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/stowage-dev/stowage/api/tes"
)

// planMoreMemory lists the amounts with which a task starts again when it runs out of memory.
func (p *planner) planMoreMemory() {
	asked, at := p.Task.Resources.MaxRAMGb(), parameterPath(tes.MaxRAMGb)
	first, most, limit := p.amounts.memory, wholeMebibytes(asked*gibibyte), p.policy.Kubernetes.Resources.Limits.RAMGb
	switch {
	case asked == 0:
	case first.IsZero():
		p.faults.Add(at, "needs resources.ram_gb, which is the amount to begin with")
	case asked < p.Task.Resources.RAMGb:
		p.faults.Add(at, "%v is less than resources.ram_gb, which is %v", asked, p.Task.Resources.RAMGb)
	case !limit.IsZero() && most.Cmp(limit) > 0:
		p.faults.Add(at, "asks for %s, and Kubernetes.Resources.Limits.RamGb allows %s", &most, &limit)
	default:
		for bytes := first.Value(); bytes < most.Value(); {
			bytes = min(2*bytes, most.Value())
			p.plan.MoreMemory = append(p.plan.MoreMemory, *resource.NewQuantity(bytes, resource.BinarySI))
		}
	}
}

// giveMemory replaces the memory of a Pod's executors. One that reserves none still does not.
func giveMemory(pod *corev1.PodSpec, amount resource.Quantity) {
	for _, container := range pod.Containers {
		if !isExecutor(container) {
			continue
		}
		container.Resources.Limits[corev1.ResourceMemory] = amount
		if !container.Resources.Requests.Memory().IsZero() {
			container.Resources.Requests[corev1.ResourceMemory] = amount
		}
	}
	for _, volume := range pod.Volumes {
		if volume.Name == sharedMemoryVolume && volume.EmptyDir != nil {
			volume.EmptyDir.SizeLimit = &amount
		}
	}
}
