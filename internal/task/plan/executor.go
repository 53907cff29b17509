package plan

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/runner/mounts"
	"github.com/stowage-dev/stowage/internal/runner/paths"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// prepareContainer names the init container that readies the sources of an executor's mounts, after an earlier command.
const prepareContainer = "stowage-prepare"

// runtimeFiles are mounted into every container by kubelet.
var runtimeFiles = []string{"/etc/hostname", "/etc/hosts", "/etc/resolv.conf"}

// executorDraft returns nil when the template has a fault.
func (p *planner) executorDraft(index int) *draft {
	k, name := p.policy.Kubernetes, p.configuredStorage().ExecutorContainer
	d := p.newDraft(kubernetesPath.Field("ExecutorTemplate"), k.ExecutorTemplate, &index, corev1.Container{Name: cmp.Or(name, "executor")})
	if d == nil {
		return nil
	}
	if k.Storage == nil && len(d.pod().Containers) > 0 {
		name = d.pod().Containers[0].Name // As in Funnel: there is no setting for it.
	}
	if !p.selectContainer(d, name, storagePath.Field("ExecutorContainer")) {
		return nil
	}
	p.prepare(d, k.ExecutorServiceAccount)
	return d
}

// executorJob runs one executor under the step program, which staging has put
// in the workspace. The Pod has the workspace and none of the worker's volumes.
// worker is nil when its template has a fault.
func (p *planner) executorJob(d *draft, index int, worker *draft) payload.Job {
	d.Name = fmt.Sprintf("%s-%d", p.ID, index)
	workspace, _ := p.plan.Storage.WorkspaceVolume()
	volume := p.attach(d, workspace)
	clones, cloned := p.mountClones(d)
	helper := p.equipExecutor(d.container(), volume, clones, protocol.Assignment{Executor: index, Reserved: append(p.reservedPaths(d), cloned...)})
	p.mountSharedMemory(d, d.container())
	p.checkWithinLimits(d)
	if p.hasPaths() {
		d.pod().InitContainers = append(d.pod().InitContainers, helper)
	}
	job := d.finish(payload.StepExecutor, index)
	job.Inspect = p.hasPaths()
	if worker != nil && mounts.LeaveOutput(p.uses, nil) {
		job.Salvager = p.salvager(helper, volume, index, worker.container().Resources)
	}
	return job
}

// hasPaths reports whether the task's executors may need mounts.
func (p *planner) hasPaths() bool {
	return slices.ContainsFunc(p.uses, func(use tes.PathUse) bool { return use.Role != tes.RoleStdin })
}

// equipExecutor makes a container run an executor, and returns the one that prepares its mounts.
func (p *planner) equipExecutor(main *corev1.Container, workspace string, clones []corev1.VolumeMount, assignment protocol.Assignment) corev1.Container {
	own := func(dir string) corev1.VolumeMount { return p.ownMount(workspace, dir) }
	program, fixed := path.Join(protocol.ExecutorRoot, protocol.DirControl, protocol.Program), append(slices.Clone(clones), own(protocol.DirControl), own(protocol.DirFiles))
	if assignment.InTurn {
		program, fixed = path.Join(sharedMount().MountPath, protocol.Program), slices.Insert(fixed, 0, sharedMount())
	}
	executor := p.Task.Executors[assignment.Executor]
	main.Image = executor.Image
	main.Command, main.Args = []string{program, string(protocol.VerbExec)}, shownCommand(executor.Command)
	tellPodName(main)
	main.VolumeMounts = slices.Concat(main.VolumeMounts, []corev1.VolumeMount{own(protocol.DirResults)}, fixed)
	if executor.Workdir != "" {
		main.WorkingDir = "" // The step goes there itself; the runtime would make it as root.
	}
	p.applyAmounts(&main.Resources)
	prepare := corev1.Container{
		Name:            prepareContainer,
		Image:           main.Image,
		ImagePullPolicy: main.ImagePullPolicy,
		SecurityContext: main.SecurityContext,
		Resources:       main.Resources,
		Command:         []string{program, string(protocol.VerbPrepare)},
		VolumeMounts:    fixed,
	}
	p.addError(cmp.Or(assign(main, assignment), assign(&prepare, assignment)))
	return prepare
}

// ownMount mounts one of the three parts of the task's directory.
func (p *planner) ownMount(workspace, dir string) corev1.VolumeMount {
	return corev1.VolumeMount{
		Name: workspace, MountPath: path.Join(protocol.ExecutorRoot, dir), SubPath: path.Join(p.dir(), dir), ReadOnly: dir == protocol.DirControl,
	}
}

// filesMount returns the index of the mount of DirFiles, or -1.
func filesMount(container *corev1.Container) int {
	return slices.IndexFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool {
		return m.MountPath == path.Join(protocol.ExecutorRoot, protocol.DirFiles)
	})
}

// reservedPaths lists what the template mounts, which the task must not hide.
func (p *planner) reservedPaths(d *draft) []string {
	reserved := slices.Clone(runtimeFiles)
	for i, mount := range d.container().VolumeMounts {
		if paths.Overlap(mount.MountPath, protocol.ExecutorRoot) {
			p.faults.Add(d.mountPath(i), "%q overlaps %s, which is reserved", mount.MountPath, protocol.ExecutorRoot)
		}
		for _, c := range p.clones {
			if paths.Overlap(c.path, mount.MountPath) {
				p.faults.Add(c.field, "%q overlaps %q, which %s mounts", c.path, mount.MountPath, d.at)
			}
		}
		for _, use := range p.uses {
			if use.Role == tes.RoleVolume && paths.Within(use.Path, mount.MountPath) {
				p.faults.Add(use.Field, "%q would hide %q, which %s mounts", use.Path, mount.MountPath, d.at)
			}
		}
		reserved = append(reserved, path.Clean(mount.MountPath))
	}
	return reserved
}

// IsProbe reports whether a container checks an executor's mounts, as in stored plans of version 1.
func IsProbe(container string) bool { return strings.HasPrefix(container, "stowage-probe") }

func assigned(container *corev1.Container) bool {
	return slices.ContainsFunc(container.Env, func(e corev1.EnvVar) bool { return protocol.Carries(protocol.EnvAssignment, e.Name) })
}

func isExecutor(container corev1.Container) bool {
	return assigned(&container) && len(container.Command) > 1 && container.Command[1] == string(protocol.VerbExec)
}

// Lineup returns the containers that must all start before any executor may run, the
// worker first, and those that are probes. It returns none unless the Pod runs every step.
func Lineup(pod *corev1.Pod) (all, probes []string) {
	for _, container := range pod.Spec.Containers {
		if assigned(&container) && len(all) > 0 || container.Name == pod.Annotations[api.AnnotationWorkerContainer] && slices.Contains(container.Command, string(protocol.VerbConduct)) {
			all = append(all, container.Name)
		}
		if assigned(&container) && IsProbe(container.Name) {
			probes = append(probes, container.Name)
		}
	}
	return all, probes
}

func envValue(container *corev1.Container, name string) string {
	for _, env := range container.Env {
		if env.Name == name {
			return env.Value
		}
	}
	return ""
}
