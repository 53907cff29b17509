package plan

import (
	"cmp"
	"errors"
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

// ProbeContainer starts the name of each container that checks an executor's mounts.
const ProbeContainer = "stowage-probe"

// usuallyFilled spares most tasks a second Job. The probe has the last word.
var usuallyFilled = []string{
	"/bin", "/etc", "/lib", "/lib64", "/sbin", "/usr", "/usr/bin", "/usr/lib", "/usr/local", "/usr/share", "/var", "/var/lib",
}

// runtimeFiles are mounted into every container by kubelet.
var runtimeFiles = []string{"/etc/hostname", "/etc/hosts", "/etc/resolv.conf"}

// guessMounts remembers its answers, because every executor asks the same.
func (p *planner) guessMounts(reserved []string) []string {
	key := strings.Join(reserved, "\x00")
	if _, known := p.guesses[key]; !known {
		p.guesses[key] = mounts.Choose(&p.Task, func(name string, _ bool) bool {
			return slices.Contains(usuallyFilled, name) || slices.ContainsFunc(reserved, func(r string) bool { return paths.Within(name, r) })
		})
	}
	return p.guesses[key]
}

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
	reserved := append(p.reservedPaths(d), cloned...)
	guess := p.guessMounts(reserved)
	probe := p.equipExecutor(d.container(), volume, clones, protocol.Assignment{Executor: index, Mounts: guess, Reserved: reserved})
	p.mountSharedMemory(d, d.container())
	p.checkWithinLimits(d)
	if len(p.uses) > 0 {
		d.pod().InitContainers = append(d.pod().InitContainers, probe)
	}
	job := d.finish(payload.StepExecutor, index)
	if worker != nil && mounts.LeaveOutput(p.uses, nil) {
		job.Salvager = p.salvager(probe, volume, index, worker.container().Resources)
	}
	if len(guess) <= mounts.Limit && mounts.LeaveOutput(p.uses, guess) {
		p.addError(addSalvager(&job))
	}
	return job
}

// equipExecutor makes a container run an executor, and returns its probe.
func (p *planner) equipExecutor(main *corev1.Container, workspace string, clones []corev1.VolumeMount, assignment protocol.Assignment) corev1.Container {
	if len(assignment.Mounts) > mounts.Limit {
		p.faults.Add("inputs", "need %d separate mounts, and the limit is %d; put them under one directory", len(assignment.Mounts), mounts.Limit)
		assignment.Mounts = nil
	}
	own := func(dir string) corev1.VolumeMount { return p.ownMount(workspace, dir) }
	program, fixed := path.Join(protocol.ExecutorRoot, protocol.DirControl, protocol.Program), append(slices.Clone(clones), own(protocol.DirControl), own(protocol.DirFiles))
	if assignment.InTurn {
		program, fixed = path.Join(sharedMount().MountPath, protocol.Program), slices.Insert(fixed, 0, sharedMount())
	}
	executor := p.Task.Executors[assignment.Executor]
	main.Image = executor.Image
	main.Command, main.Args = []string{program, string(protocol.VerbExec)}, nil
	main.VolumeMounts = slices.Concat(main.VolumeMounts, []corev1.VolumeMount{own(protocol.DirResults)}, fixed)
	if executor.Workdir != "" {
		main.WorkingDir = "" // The step goes there itself; the runtime would make it as root.
	}
	p.applyAmounts(&main.Resources)
	probe := corev1.Container{
		Name:            ProbeContainer,
		Image:           main.Image,
		ImagePullPolicy: main.ImagePullPolicy,
		SecurityContext: main.SecurityContext,
		Resources:       main.Resources,
		Command:         []string{program, string(protocol.VerbProbe)},
		VolumeMounts:    fixed,
	}
	p.addError(cmp.Or(assign(main, assignment), assign(&probe, assignment)))
	return probe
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

// assign hands a container its assignment and, unless it is a probe, mounts
// what that lists. The mount of DirFiles is the last of the fixed ones, so all
// after it belongs to an earlier assignment.
func assign(container *corev1.Container, assignment protocol.Assignment) error {
	env, err := envVars(protocol.EnvAssignment, assignment)
	if err != nil {
		return err
	}
	container.Env = append(slices.DeleteFunc(container.Env, func(e corev1.EnvVar) bool { return protocol.Carries(protocol.EnvAssignment, e.Name) }), env...)
	if IsProbe(container.Name) || container.Name == SalvagerContainer {
		return nil
	}
	last := filesMount(container)
	if last < 0 {
		return errors.New("the executor's container lacks the task's files")
	}
	files := container.VolumeMounts[last]
	container.VolumeMounts = container.VolumeMounts[:last+1]
	for _, point := range assignment.Mounts {
		if !path.IsAbs(point) || climbs(point) {
			return fmt.Errorf("%q is not a mount point", point)
		}
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: files.Name, MountPath: point, SubPath: path.Join(files.SubPath, point)})
	}
	return nil
}

// reassign changes the assignment that a container has.
func reassign(container *corev1.Container, change func(*protocol.Assignment)) error {
	assignment, err := assignmentOf(container)
	if err != nil {
		return err
	}
	change(&assignment)
	return assign(container, assignment)
}

// IsProbe reports whether a container checks an executor's mounts.
func IsProbe(container string) bool { return strings.HasPrefix(container, ProbeContainer) }

func assigned(container *corev1.Container) bool {
	return slices.ContainsFunc(container.Env, func(e corev1.EnvVar) bool { return protocol.Carries(protocol.EnvAssignment, e.Name) })
}

func isExecutor(container corev1.Container) bool {
	return assigned(&container) && container.Command[1] == string(protocol.VerbExec)
}

// Lineup returns, for a Pod that runs every step, the containers that must all
// start before any executor may run, the worker first, and those that are probes.
func Lineup(pod *corev1.Pod) (all, probes []string) {
	for _, container := range pod.Spec.Containers {
		if assigned(&container) || container.Name == pod.Annotations[api.AnnotationWorkerContainer] {
			all = append(all, container.Name)
		}
		if assigned(&container) && IsProbe(container.Name) {
			probes = append(probes, container.Name)
		}
	}
	return all, probes
}

// Remount returns a Job in which the executors of a probe's image have the
// mount points that the probe asked for.
func Remount(job payload.Job, remount payload.Remount) (payload.Job, error) {
	job.Object = *job.Object.DeepCopy()
	pod := &job.Object.Spec.Template.Spec
	all := slices.Concat(pod.InitContainers, pod.Containers)
	probe := slices.IndexFunc(all, func(c corev1.Container) bool { return c.Name == remount.Probe })
	if probe < 0 {
		return job, fmt.Errorf("the Job %s has no container %s", job.Object.Name, remount.Probe)
	}
	for _, containers := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range containers {
			container := &containers[i]
			if !assigned(container) || container.Image != all[probe].Image {
				continue
			}
			if err := reassign(container, func(a *protocol.Assignment) { a.Mounts = remount.Points }); err != nil {
				return job, err
			}
		}
	}
	if remount.Unmounted {
		err := addSalvager(&job)
		return job, err
	}
	return job, nil
}

func assignmentOf(container *corev1.Container) (protocol.Assignment, error) {
	return protocol.Decode[protocol.Assignment](protocol.EnvAssignment, func(name string) string { return envValue(container, name) })
}

func envValue(container *corev1.Container, name string) string {
	for _, env := range container.Env {
		if env.Name == name {
			return env.Value
		}
	}
	return ""
}
