package plan

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/paths"
)

const (
	mebibyte = 1 << 20
	gibibyte = 1 << 30

	// With less, the runtime or the step program is killed before the command starts.
	leastMemoryBytes   = 16 * mebibyte
	defaultDiskBytes   = 10 * gibibyte
	defaultGPUResource = "nvidia.com/gpu"
	sharedMemoryVolume = "stowage-shm"
)

// amounts is what each executor gets. A zero quantity is not asked for.
type amounts struct {
	cpu, memory, disk resource.Quantity
	gpus              corev1.ResourceList
	timeout           time.Duration
}

// gigabytes prints without an exponent, so that "{{.DiskGb}}Gi" is a quantity.
type gigabytes float64

func (g gigabytes) String() string { return strconv.FormatFloat(float64(g), 'f', -1, 64) }

func inGigabytes(q resource.Quantity) gigabytes { return gigabytes(q.Value()) / gibibyte }

// wholeMebibytes rounds up, since Kubernetes and most drivers refuse or warn
// about fractions of a byte.
func wholeMebibytes(bytes float64) resource.Quantity {
	return *resource.NewQuantity(int64(math.Ceil(bytes/mebibyte))*mebibyte, resource.BinarySI)
}

// millicores gives a request above zero at least the smallest that Kubernetes has.
func millicores(cores float64) resource.Quantity {
	return *resource.NewMilliQuantity(int64(max(math.Round(cores*1000), min(math.Ceil(cores), 1))), resource.DecimalSI)
}

func (p *planner) resolveAmounts() amounts {
	asked, configured := p.Task.Resources, p.policy.Kubernetes.Resources
	resolved := amounts{
		cpu: p.resolve("cpu_cores", "Cpus", millicores(asked.CPUCores),
			configured.Defaults.Cpus, configured.Limits.Cpus),
		memory: p.resolve("ram_gb", "RamGb", wholeMebibytes(asked.RAMGb*gibibyte),
			configured.Defaults.RAMGb, configured.Limits.RAMGb),
		disk: p.resolve("disk_gb", "DiskGb", wholeMebibytes(asked.DiskGb*gibibyte),
			configured.Defaults.DiskGb, configured.Limits.DiskGb),
	}
	if least := wholeMebibytes(leastMemoryBytes); !resolved.memory.IsZero() && resolved.memory.Cmp(least) < 0 {
		resolved.memory = least
	}
	if resolved.disk.IsZero() {
		resolved.disk = wholeMebibytes(defaultDiskBytes)
		if limit := configured.Limits.DiskGb; !limit.IsZero() && limit.Cmp(resolved.disk) < 0 {
			resolved.disk = limit
		}
	}
	if count, err := strconv.ParseInt(asked.Parameter(tes.GPUCount), 10, 64); err == nil && count > 0 {
		name := corev1.ResourceName(cmp.Or(asked.Parameter(tes.GPUResource), defaultGPUResource))
		resolved.gpus = corev1.ResourceList{name: *resource.NewQuantity(count, resource.DecimalSI)}
	}
	longest := configured.Limits.Timeout.Duration
	if resolved.timeout = cmp.Or(asked.Timeout(), configured.Defaults.Timeout.Duration, longest); longest > 0 && asked.Timeout() > longest {
		p.faults.Add(parameterPath(tes.Timeout), "asks for %s, and Kubernetes.Resources.Limits.Timeout allows %s", resolved.timeout, longest)
	}
	return resolved
}

func (p *planner) resolve(field, key string, asked, fallback, limit resource.Quantity) resource.Quantity {
	if asked.IsZero() {
		return fallback
	}
	if !limit.IsZero() && asked.Cmp(limit) > 0 {
		p.faults.Add(fault.Path("resources").Field(field), "asks for %s, and Kubernetes.Resources.Limits.%s allows %s", &asked, key, &limit)
	}
	return asked
}

// applyAmounts puts the task's amounts over those of the executor template.
// Memory is a limit as well as a request, so that running out is the task's
// own error and not its neighbours'.
func (p *planner) applyAmounts(r *corev1.ResourceRequirements) {
	limits := p.policy.Kubernetes.Resources.Limits
	set := func(list *corev1.ResourceList, name corev1.ResourceName, amount resource.Quantity) {
		if !amount.IsZero() {
			setAmount(list, name, amount)
		}
	}
	set(&r.Requests, corev1.ResourceCPU, p.amounts.cpu)
	set(&r.Limits, corev1.ResourceCPU, limits.Cpus)
	set(&r.Limits, corev1.ResourceMemory, limits.RAMGb)
	set(&r.Requests, corev1.ResourceMemory, p.amounts.memory)
	set(&r.Limits, corev1.ResourceMemory, p.amounts.memory)
	for name, count := range p.amounts.gpus {
		set(&r.Requests, name, count)
		set(&r.Limits, name, count)
	}
	// Kubernetes would take a lone limit as the request too, and reserve the
	// operator's maximum for a task that asked for nothing.
	for name, ceiling := range map[corev1.ResourceName]resource.Quantity{corev1.ResourceCPU: limits.Cpus, corev1.ResourceMemory: limits.RAMGb} {
		if _, requested := r.Requests[name]; !requested && !ceiling.IsZero() {
			setAmount(&r.Requests, name, resource.Quantity{})
		}
	}
}

// mountSharedMemory lets an executor use all of its memory as /dev/shm, where a
// container otherwise gets 64 MiB. A template's own mount there stands.
func (p *planner) mountSharedMemory(d *draft, executor *corev1.Container) {
	const name, mountPath = sharedMemoryVolume, "/dev/shm"
	if slices.ContainsFunc(executor.VolumeMounts, func(m corev1.VolumeMount) bool { return paths.Within(m.MountPath, mountPath) }) || d.pod().HostIPC {
		return
	}
	executor.VolumeMounts = slices.Insert(executor.VolumeMounts, filesMount(executor), corev1.VolumeMount{Name: name, MountPath: mountPath})
	if slices.ContainsFunc(d.pod().Volumes, func(v corev1.Volume) bool { return v.Name == name }) {
		return
	}
	memory := &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}
	if limit, limited := executor.Resources.Limits[corev1.ResourceMemory]; limited {
		memory.SizeLimit = &limit
	}
	d.pod().Volumes = append(d.pod().Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: memory}})
}

// checkWithinLimits refuses now what Kubernetes would refuse only after staging.
func (p *planner) checkWithinLimits(d *draft) {
	r := d.container().Resources
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		request := r.Requests[name]
		if limit, limited := r.Limits[name]; limited && request.Cmp(limit) > 0 {
			p.faults.Add(d.at, "limits %s to %s, and the executor requests %s; ask for less, or raise that limit", name, &limit, &request)
		}
	}
}
