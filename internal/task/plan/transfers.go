package plan

import (
	"cmp"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/runner/mounts"
	"github.com/stowage-dev/stowage/internal/runner/paths"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/storageconfig"
)

// transfers is how the worker reaches the task's URLs.
type transfers struct {
	protocol.Transfers
	// secrets holds the CredentialsSecret of each entry of S3.
	secrets []string
	// inputs and outputs are what each direction needs, and gets no more than.
	inputs, outputs access
}

type access struct {
	kind      protocol.Access
	dirs      []string
	endpoints []int
	// remote is set if a URL is of a server.
	remote bool
}

func (p *planner) planTransfers() transfers {
	t := transfers{Transfers: protocol.Transfers{
		Parallel:    p.policy.Worker.MaxParallelTransfers,
		RetryWindow: p.policy.Worker.TransferRetryWindow.Duration,
		HTTP: protocol.HTTP{
			Disabled: p.policy.HTTPStorage.Disabled, Timeout: p.policy.HTTPStorage.Timeout.Duration, AllowLinkLocal: p.policy.HTTPStorage.AllowLinkLocal,
			DenyPrivate: true, Allowed: p.AllowedNetworks, Denied: p.DeniedNetworks,
		},
	}}
	t.inputs.kind, t.outputs.kind = protocol.Read, protocol.Write
	allowed := p.allowedDirs()
	for i, s3 := range p.policy.GenericS3 {
		at := fault.Path("GenericS3").Index(i)
		if s3.MountedRead != nil || s3.MountedWrite != nil {
			p.checkMountedBucket(at, i)
		}
		if !s3.Disabled {
			t.S3 = append(t.S3, p.endpoint(at, s3))
			t.secrets = append(t.secrets, s3.CredentialsSecret)
		}
	}
	for i, in := range p.Task.Inputs {
		if !in.Inline() && p.Upload == nil {
			for _, url := range readings(in.URL, allowed) {
				p.reach(fault.Path("inputs").Index(i).Field("url"), url, allowed, t.Transfers, &t.inputs)
			}
		}
	}
	for i, out := range p.Task.Outputs {
		p.reach(fault.Path("outputs").Index(i).Field("url"), out.Destination(), allowed, t.Transfers, &t.outputs)
	}
	t.AllowedDirs, t.Cache = distinct(t.inputs.dirs, t.outputs.dirs), p.planCache(t)
	return t
}

// readings returns the URLs that an input's may stand for: itself, and its
// decoded form. One that is not allowed is left out, unless neither is.
func readings(url string, allowed []string) []string {
	decoded, encoded := tes.Decoded(url)
	urls := slices.DeleteFunc([]string{url, decoded}, func(reading string) bool {
		location, _ := tes.ParseLocation(reading)
		return !encoded || !mounts.Covers(allowed, location.Path)
	})
	if len(urls) == 0 {
		return []string{url}
	}
	return urls
}

func distinct[T cmp.Ordered](a, b []T) []T {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// allowedDirs returns the outermost of the directories that file URLs may name.
func (p *planner) allowedDirs() []string {
	if p.policy.LocalStorage.Disabled {
		return nil
	}
	var dirs []string
	for i, dir := range p.policy.LocalStorage.AllowedDirs {
		at := fault.Path("LocalStorage.AllowedDirs").Index(i)
		switch {
		case !p.checkAbsolute(at, dir):
		case paths.Overlap(dir, p.taskDir()), paths.Overlap(dir, protocol.ExecutorRoot):
			p.faults.Add(at, "%q overlaps the workspaces under Worker.WorkDir, %q", dir, p.plan.Storage.WorkDir)
		case slices.ContainsFunc([]string{"/proc", "/sys", "/run/secrets", "/var/run/secrets"}, func(s string) bool { return paths.Overlap(dir, s) }):
			p.faults.Add(at, "%q would let tasks read the worker's credentials", dir)
		default:
			dirs = append(dirs, path.Clean(dir))
		}
	}
	return slices.DeleteFunc(slices.Clone(dirs), func(dir string) bool {
		return slices.ContainsFunc(dirs, func(other string) bool { return other != dir && paths.Within(other, dir) })
	})
}

// reach checks that a URL can be served, and notes what that takes.
func (p *planner) reach(at fault.Path, url string, allowed []string, t protocol.Transfers, needs *access) {
	location, err := tes.ParseLocation(t.AsS3(url, needs.kind))
	if err != nil {
		return // Task.Validate has said so.
	}
	needs.remote = needs.remote || location.Scheme != tes.SchemeFile && location.Scheme != tes.SchemeSnapshot
	switch location.Scheme {
	case tes.SchemeFile:
		i := slices.IndexFunc(allowed, func(dir string) bool { return paths.Within(dir, location.Path) })
		if i < 0 {
			p.faults.Add(at, "%q is outside the allowed directories: LocalStorage.AllowedDirs is %q", url, allowed)
		} else if !slices.Contains(needs.dirs, allowed[i]) {
			needs.dirs = append(needs.dirs, allowed[i])
		}
		if p.reachesWorkspaces(location.Path) {
			p.faults.Add(at, "%q is not allowed: it holds or is inside a task's directory on the shared workspace", url)
		}
	case tes.SchemeS3:
		i := t.Endpoint(location, needs.kind)
		if i < 0 {
			p.faults.Add(at, "%q is not allowed: no entry of GenericS3 lets tasks %s there", url, needs.kind)
		} else if !slices.Contains(needs.endpoints, i) {
			needs.endpoints = append(needs.endpoints, i)
		}
	case tes.SchemeSnapshot: // It is mounted, not transferred.
	case tes.SchemeHTTP, tes.SchemeHTTPS:
		if needs.kind == protocol.Write {
			p.faults.Add(at, "cannot be written: an HTTP URL of an output must have no query, and name an object that an entry of GenericS3 lets tasks write")
		} else if t.HTTP.Disabled {
			p.faults.Add(at, "is an HTTP URL, and HTTPStorage.Disabled is set")
		}
	}
}

// reachesWorkspaces reports whether a path of the worker leads to the tasks'
// directories, as it can where the workspace's claim is also mounted whole.
func (p *planner) reachesWorkspaces(name string) bool {
	workspace, _ := p.plan.Storage.WorkspaceVolume()
	return slices.ContainsFunc(p.plan.Storage.WorkerMounts, func(mount corev1.VolumeMount) bool {
		volume, _ := p.volume(mount.Name)
		if volume.Claim != workspace.Claim || path.Clean("/"+mount.SubPath+mount.SubPathExpr) != "/" {
			return false
		}
		below, inside := paths.Rel(mount.MountPath, name)
		first, _, _ := strings.Cut(below, "/")
		return paths.Within(name, mount.MountPath) || inside && api.TaskID(first).Generated()
	})
}

const amazonS3 = "s3.amazonaws.com"

func (p *planner) endpoint(at fault.Path, s3 storageconfig.GenericS3) protocol.S3Endpoint {
	endpoint := protocol.S3Endpoint{URL: cmp.Or(s3.Endpoint, amazonS3), Region: s3.Region, Bucket: s3.Bucket, KMSKeyID: s3.KmsKeyID, Identity: protocol.IdentityPod}
	endpoint.ReadOnly = s3.ReadOnly
	for _, prefix := range s3.Prefixes {
		endpoint.Prefixes = append(endpoint.Prefixes, strings.Trim(prefix, "/"))
	}
	if !strings.Contains(endpoint.URL, "://") {
		endpoint.URL = "https://" + endpoint.URL
	}
	switch {
	case s3.CredentialsSecret != "":
		p.checkName(at.Field("CredentialsSecret"), s3.CredentialsSecret, validation.IsDNS1123Subdomain)
		endpoint.Identity = protocol.IdentitySecret
	case s3.Anonymous:
		endpoint.Identity = protocol.IdentityAnonymous
	}
	if s3.MountedRead != nil {
		endpoint.Read = p.route(at.Field("MountedRead"), *s3.MountedRead, payload.Route{Bucket: s3.Bucket})
	}
	if write := s3.MountedWrite; write != nil {
		if endpoint.Write = p.route(at.Field("MountedWrite"), write.MountedRead, payload.Route{Bucket: s3.Bucket, Write: true}); endpoint.Write != nil {
			endpoint.Write.Timeout = write.Timeout.Duration
		}
	}
	return endpoint
}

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
