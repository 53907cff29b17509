package plan

import (
	"maps"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// CacheVolume is the cache's volume in a Pod. Only the worker mounts it.
const CacheVolume = "stowage-cache"

// cacheDir is out of reach of file URLs, as all of ExecutorRoot is.
var cacheDir = path.Join(protocol.ExecutorRoot, "cache")

// planCache returns nil unless the task has a cache, and a remote file that it could hold.
func (p *planner) planCache(t transfers) *protocol.Cache {
	cache := p.policy.Cache
	if cache.Claim == "" || cache.Disabled || !t.inputs.remote && !t.outputs.remote {
		return nil
	}
	return &protocol.Cache{Dir: cacheDir, MaxBytes: cache.MaxSize.Value(), Scope: p.JobsNamespace + "/" + p.Task.Resources.Parameter(tes.StorageProfile)}
}

// checkCacheClaims refuses a volume through which a task could reach the cache of any profile, and so read or plant an entry.
func (p *planner) checkCacheClaims(pod *corev1.PodSpec) {
	for _, policy := range append(slices.Collect(maps.Values(p.Document.Profiles)), p.Document.Policy) {
		if policy.Cache.Disabled || JobsNamespace(policy, p.usualNamespace) != p.JobsNamespace {
			continue
		}
		for _, volume := range pod.Volumes {
			if source := volume.PersistentVolumeClaim; source != nil && source.ClaimName == policy.Cache.Claim && volume.Name != CacheVolume {
				p.faults.Add("Cache.Claim", "%q is also the claim of the volume %q; the cache needs one of its own, which no task can reach", source.ClaimName, volume.Name)
			}
		}
	}
}

func (p *planner) mountCache(d *draft) {
	d.pod().Volumes = append(d.pod().Volumes, corev1.Volume{Name: CacheVolume, VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: p.policy.Cache.Claim},
	}})
	d.container().VolumeMounts = append(d.container().VolumeMounts, corev1.VolumeMount{Name: CacheVolume, MountPath: cacheDir})
}

// CacheClaim returns "" for a Pod without a cache.
func CacheClaim(pod *corev1.PodSpec) string {
	return claimOf(pod, CacheVolume)
}

// removeCache leaves the worker's settings as they are. It finds no directory, and does without.
func removeCache(pod *corev1.PodSpec) {
	pod.Volumes = slices.DeleteFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == CacheVolume })
	for i := range pod.Containers {
		mounts := &pod.Containers[i].VolumeMounts
		*mounts = slices.DeleteFunc(*mounts, func(m corev1.VolumeMount) bool { return m.Name == CacheVolume })
	}
}
