package plan

import (
	"cmp"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/mounts"
	"github.com/stowage-dev/stowage/internal/runner/paths"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// transfers is how the worker reaches the task's URLs.
type transfers struct {
	protocol.Transfers
	// secrets holds the CredentialsSecret of each endpoint.
	secrets []string
	// inputs and outputs are what each direction needs, and gets no more than.
	inputs, outputs access
}

type access struct {
	kind      protocol.Access
	dirs      []string
	endpoints []int
	// anyStore is set if a DRS server will say which is needed.
	anyStore bool
	// remote is set if a URL is of a server.
	remote bool
}

// use notes an endpoint, and reports whether there is one.
func (a *access) use(endpoint int) bool {
	if endpoint >= 0 && !slices.Contains(a.endpoints, endpoint) {
		a.endpoints = append(a.endpoints, endpoint)
	}
	return endpoint >= 0
}

func (p *planner) planTransfers() transfers {
	t := transfers{Transfers: protocol.Transfers{
		Parallel:    p.policy.Worker.MaxParallelTransfers,
		Archive:     p.archivePlace(),
		RetryWindow: p.policy.Worker.TransferRetryWindow.Duration,
		HTTP: protocol.HTTP{
			Disabled: p.policy.HTTPStorage.Disabled, Timeout: p.policy.HTTPStorage.Timeout.Duration, AllowLinkLocal: p.policy.HTTPStorage.AllowLinkLocal,
			DenyPrivate: true, Allowed: p.AllowedNetworks, Denied: p.DeniedNetworks,
		},
	}}
	t.inputs.kind, t.outputs.kind = protocol.Read, protocol.Write
	allowed := p.allowedDirs()
	p.planEndpoints(&t)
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
	location, err := tes.ParseLocation(t.AsObject(url, needs.kind))
	if err != nil {
		return // Task.Validate has said so.
	}
	if t.ReachesArchive(location, needs.kind) {
		p.faults.Add(at, "%q is not allowed: it holds or is inside the archive", url)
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
	case tes.SchemeS3, tes.SchemeGCS, tes.SchemeAzure:
		if !needs.use(t.Select(location, needs.kind)) {
			p.faults.Add(at, "%q is not allowed: no entry of %s lets tasks %s there", url, protocol.Sections[location.Scheme], needs.kind)
		}
	case tes.SchemeFTP, tes.SchemeDRS:
		if !needs.use(t.Select(location, needs.kind)) && t.HTTP.Disabled {
			p.faults.Add(at, "has no entry in %s, and HTTPStorage.Disabled is set", protocol.Sections[location.Scheme])
		}
		needs.anyStore = needs.anyStore || location.Scheme == tes.SchemeDRS
	case tes.SchemeSnapshot: // It is mounted, not transferred.
	case tes.SchemeHTTP, tes.SchemeHTTPS:
		if needs.kind == protocol.Write {
			p.faults.Add(at, "cannot be written: an HTTP URL of an output must have no query, and name an object that an entry of GenericS3, GCS or AzureBlob lets tasks write; "+
				"for Amazon's form, the entry of another server needs a Bucket or AmazonURLs")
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
