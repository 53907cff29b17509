package plan

import (
	"maps"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/storageconfig"
)

// CacheVolume is the cache's volume in a Pod. Only the worker mounts all of it.
const CacheVolume = "stowage-cache"

// cacheDir is out of reach of file URLs, as all of ExecutorRoot is.
var cacheDir = path.Join(protocol.ExecutorRoot, "cache")

// cacheOf returns a policy's cache, with the settings where it says nothing. That has no Claim if it is off.
func (p *planner) cacheOf(policy storageconfig.Policy) storageconfig.Cache {
	cache := policy.Cache
	if cache.Claim == "" && cache.StorageClass == "" {
		cache.Claim, cache.StorageClass = p.Cache.Claim, p.Cache.StorageClass
	}
	if cache.MaxSize.IsZero() {
		cache.MaxSize = p.Cache.MaxSize
	}
	switch {
	case cache.Disabled:
		cache.Claim = ""
	case cache.Claim == "" && cache.StorageClass != "":
		cache.Claim = "stowage-cache-" + cache.StorageClass
	}
	return cache
}

// planCache returns nil unless the task has a cache, and a use for it.
func (p *planner) planCache(t transfers) *protocol.Cache {
	cache, wanted := p.cacheOf(p.policy), t.inputs.remote || t.outputs.remote
	if p.Operation != nil {
		wanted = p.Operation.Kind != api.FillVolume
	}
	if cache.Claim == "" || !wanted {
		return nil
	}
	return &protocol.Cache{Dir: cacheDir, MaxBytes: cache.MaxSize.Value(), Scope: p.JobsNamespace + "/" + p.Task.Resources.Parameter(tes.StorageProfile)}
}

// cacheClaim returns the claim to make if it is missing, or nil. It is no task's, and outlasts them all.
func (p *planner) cacheClaim(t transfers) *corev1.PersistentVolumeClaim {
	cache := p.cacheOf(p.policy)
	if t.Cache == nil || cache.StorageClass == "" {
		return nil
	}
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: cache.Claim, Namespace: p.JobsNamespace},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: &cache.StorageClass, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany},
			Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: cache.MaxSize}},
		},
	}
}

// planLinks lets the executors of one Pod read streamable inputs in the cache, and returns their mount for that.
// The links last only as long as the Pod, so they do not serve a task whose files must outlast it.
func (p *planner) planLinks(t transfers) []corev1.VolumeMount {
	if t.Cache == nil || !t.inputs.remote || p.Resume != nil || p.Task.Resources.Enabled(tes.KeepWorkspaceOnRetry) ||
		!slices.ContainsFunc(p.Task.Inputs, func(in tes.Input) bool { return in.Streamable }) {
		return nil
	}
	t.Cache.Links = path.Join(protocol.CacheLinks, string(p.ID))
	return []corev1.VolumeMount{{Name: CacheVolume, MountPath: protocol.LinkedInputs, SubPath: t.Cache.Links, ReadOnly: true}}
}

// checkCacheClaims refuses a volume through which a task could reach the cache of any profile, and so read or plant an entry.
func (p *planner) checkCacheClaims(pod *corev1.PodSpec) {
	for _, policy := range append(slices.Collect(maps.Values(p.Document.Profiles)), p.Document.Policy) {
		claim := p.cacheOf(policy).Claim
		if claim == "" || JobsNamespace(policy, p.usualNamespace) != p.JobsNamespace {
			continue
		}
		for _, volume := range pod.Volumes {
			if source := volume.PersistentVolumeClaim; source != nil && source.ClaimName == claim && volume.Name != CacheVolume {
				p.faults.Add("Cache.Claim", "%q is also the claim of the volume %q; the cache needs one of its own, which no task can reach", source.ClaimName, volume.Name)
			}
		}
	}
}

func (p *planner) mountCache(d *draft) {
	d.pod().Volumes = append(d.pod().Volumes, corev1.Volume{Name: CacheVolume, VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: p.cacheOf(p.policy).Claim},
	}})
	d.container().VolumeMounts = append(d.container().VolumeMounts, corev1.VolumeMount{Name: CacheVolume, MountPath: cacheDir})
}

// CacheClaim returns "" for a Pod without a cache.
func CacheClaim(pod *corev1.PodSpec) string {
	return claimOf(pod, CacheVolume)
}

// removeCache leaves the worker's settings as they are. It finds no directory, and does without.
func removeCache(pod *corev1.PodSpec) { removeVolume(pod, CacheVolume) }

func removeVolume(pod *corev1.PodSpec, name string) {
	pod.Volumes = slices.DeleteFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == name })
	for i := range pod.Containers {
		mounts := &pod.Containers[i].VolumeMounts
		*mounts = slices.DeleteFunc(*mounts, func(m corev1.VolumeMount) bool { return m.Name == name })
	}
}
