package plan

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/runner/paths"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/storageconfig"
)

// This file plans the mounts through which a worker reaches parts of a bucket.

// route completes a route from the worker mount that it selects, and records it.
func (p *planner) route(at fault.Path, selector storageconfig.MountedRead, route payload.Route) *protocol.Route {
	if p.policy.Kubernetes.Storage == nil {
		p.faults.Add(at, "needs Kubernetes.Storage, whose volumeMounts it selects from")
		return nil
	}
	route.Prefix = strings.Trim(selector.Prefix, "/")
	if route.Prefix != "" && (climbs(route.Prefix) || route.Prefix == "." || path.Clean(route.Prefix) != route.Prefix) {
		p.faults.Add(at.Field("Prefix"), `%q must be a key prefix with no empty, "." or ".." part`, selector.Prefix)
	}
	volume, found := p.requireVolume(at.Field("Volume"), selector.Volume)
	if !found {
		return nil
	}
	mount, found := p.selectMount(at, selector)
	if !found {
		return nil
	}
	if route.Write && (mount.ReadOnly || volume.ReadOnly) {
		p.faults.Add(at, "selects the read-only mount at %q; a write needs a writable mount of a writable claim", mount.MountPath)
	}
	route.MountPath = path.Clean(mount.MountPath)
	for _, other := range p.plan.Storage.Routes {
		if route.Write && other.Write && slices.ContainsFunc(p.plan.Storage.WorkerMounts, func(m corev1.VolumeMount) bool {
			return path.Clean(m.MountPath) == other.MountPath && p.shareFiles(m, mount)
		}) {
			p.faults.Add(at, "overlaps the write route of the bucket %q at %q; their objects would overwrite each other", other.Bucket, other.MountPath)
		}
	}
	p.plan.Storage.Routes = append(p.plan.Storage.Routes, route)
	return &protocol.Route{MountPath: route.MountPath, Prefix: route.Prefix}
}

// checkMountedBucket makes sure that each object has at most one route: a URL
// names only its bucket, so a mounted bucket can have only one entry.
func (p *planner) checkMountedBucket(at fault.Path, index int) {
	s3 := p.policy.GenericS3[index]
	switch {
	case s3.Disabled:
		p.faults.Add(at, "is disabled, so it cannot have MountedRead or MountedWrite")
	case s3.Bucket == "":
		p.faults.Add(at.Field("Bucket"), "is required with MountedRead or MountedWrite: it names the bucket that is mounted")
	default:
		for i, other := range p.policy.GenericS3 {
			if i != index && !other.Disabled && other.Bucket == s3.Bucket {
				p.faults.Add(at.Field("Bucket"), "%q is mounted here and overlaps GenericS3[%d]; a mounted bucket can have one entry", s3.Bucket, i)
			}
		}
	}
}

// shareFiles reports whether a write through one mount can land inside the other.
func (p *planner) shareFiles(a, b corev1.VolumeMount) bool {
	first, _ := p.volume(a.Name)
	second, _ := p.volume(b.Name)
	return first.Claim == second.Claim && paths.Overlap("/"+a.SubPath+a.SubPathExpr, "/"+b.SubPath+b.SubPathExpr)
}

func (p *planner) selectMount(at fault.Path, selector storageconfig.MountedRead) (corev1.VolumeMount, bool) {
	matches := slices.DeleteFunc(slices.Clone(p.plan.Storage.WorkerMounts), func(mount corev1.VolumeMount) bool {
		return mount.Name != selector.Volume ||
			(selector.SubPath != nil && (mount.SubPathExpr != "" || mount.SubPath != *selector.SubPath))
	})
	switch {
	case len(matches) == 1:
		return matches[0], true
	case selector.SubPath != nil:
		p.faults.Add(at.Field("SubPath"), "%q must be the static subPath of exactly one volumeMounts entry of %q, and is that of %d",
			*selector.SubPath, selector.Volume, len(matches))
	case len(matches) == 0:
		p.faults.Add(at.Field("Volume"), "%q has no entry in Kubernetes.Storage.volumeMounts", selector.Volume)
	default:
		p.faults.Add(at.Field("SubPath"), `is required, because %q has %d mounts; give one's subPath, or "" for the root`, selector.Volume, len(matches))
	}
	return corev1.VolumeMount{}, false
}
