package plan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/runner/mounts"
	"github.com/stowage-dev/stowage/internal/runner/paths"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// This file gives executors their mounts. A plan has none, since they depend on the images: each Job gets them as it is made.

// Mounted is how the executors of one image are set up.
type Mounted struct {
	// Image is the reference that they run. Unless it is pinned, Expected is what it should name.
	Image    string
	Expected protocol.Expected
	// Points suit that image on nodes of the Architecture.
	Points       []string
	Architecture string
}

// architectures returns each that some executors are set up for.
func architectures(mounted map[string]Mounted) (all []string) {
	for _, m := range mounted {
		if m.Architecture != "" && !slices.Contains(all, m.Architecture) {
			all = append(all, m.Architecture)
		}
	}
	slices.Sort(all)
	return all
}

// OnArchitecture returns a Job that runs only on nodes of one architecture.
func OnArchitecture(job *batchv1.Job, architecture string) *batchv1.Job {
	job = job.DeepCopy()
	applyFlavor(&job.Spec.Template.Spec, payload.Placement{NodeSelector: map[string]string{corev1.LabelArchStable: architecture}})
	return job
}

// Executors returns the containers of a Pod that run executors.
func Executors(pod *corev1.PodSpec) []corev1.Container {
	return slices.DeleteFunc(slices.Clone(pod.Containers), func(c corev1.Container) bool { return !isExecutor(c) })
}

// ChooseMounts returns the mount points for each image of a Pod. Both maps go by its reference.
func ChooseMounts(pod *corev1.PodSpec, task *tes.Task, images map[string]mounts.Image) (map[string][]string, error) {
	assignment, err := AssignmentOf(&Executors(pod)[0]) // The executors of one Pod have the same paths reserved.
	if err != nil {
		return nil, err
	}
	task = mounts.Inputs{}.Correct(*task)
	points := map[string][]string{}
	// An input that one executor mounts is mounted in all. A copy would come back as a new file, which that mount would not show.
	for range 2 {
		for _, name := range slices.Sorted(maps.Keys(images)) {
			if points[name], err = mounts.Choose(task, images[name], assignment.Reserved); err != nil {
				return nil, fmt.Errorf("in the image %s, %w", name, err)
			}
			KeepMounted(task, points[name])
		}
	}
	return points, nil
}

// KeepMounted marks the inputs that are at mount points, so that no other choice of mounts copies them.
func KeepMounted(task *tes.Task, points []string) {
	for i, in := range task.Inputs {
		task.Inputs[i].Streamable = in.Streamable || slices.Contains(points, path.Clean(in.Path))
	}
}

// MountsOf reads back what Mount has set, by the names of the executors' containers.
func MountsOf(pod *corev1.PodSpec) map[string]Mounted {
	found := map[string]Mounted{}
	for _, container := range Executors(pod) {
		assignment, _ := AssignmentOf(&container) // One that cannot be read will not match.
		found[container.Name] = Mounted{Image: container.Image, Expected: assignment.Expected, Points: assignment.Mounts, Architecture: assignment.Architecture}
	}
	return found
}

// Mount returns a Job whose executors are set up as mounted says for the name of each one's container.
func Mount(job payload.Job, task *tes.Task, mounted map[string]Mounted, progress payload.Progress) (payload.Job, error) {
	job.Object = *job.Object.DeepCopy()
	pod := &job.Object.Spec.Template.Spec
	own := mounted[job.Steps[0].Container]
	if mounts.LeaveOutput(task.Paths(), own.Points) {
		if err := addSalvager(&job); err != nil {
			return job, err
		}
	}
	if job.Steps[0].Executor == 0 && progress.Attempt.Number == 0 {
		pod.InitContainers = slices.DeleteFunc(pod.InitContainers, func(c corev1.Container) bool { return c.Name == prepareContainer })
	}
	for _, container := range assignedIn(pod) {
		chosen, isExecutor := mounted[container.Name]
		if !isExecutor {
			chosen = own
		}
		container.Image = cmp.Or(chosen.Image, container.Image)
		if err := reassign(container, func(a *protocol.Assignment) {
			a.Mounts, a.Expected, a.Architecture = chosen.Points, chosen.Expected, chosen.Architecture
		}); err != nil {
			return job, err
		}
	}
	if worker := workerContainer(&job.Object); worker != nil {
		env, err := envVars(protocol.EnvLineup, lineupFor(task, mounted, progress.Inputs))
		worker.Env = append(withoutOrder(worker.Env, protocol.EnvLineup), env...)
		return job, err
	}
	return job, nil
}

// lineupFor tells a worker what the executors of its Pod mount, and which inputs they take to be small files.
func lineupFor(task *tes.Task, mounted map[string]Mounted, known mounts.Inputs) (lineup protocol.Lineup) {
	lineup.Architectures = architectures(mounted)
	// points counts the executors that have each.
	points, dirs := map[string]int{}, map[string]bool{}
	for _, m := range mounted {
		for _, point := range m.Points {
			points[point]++
		}
	}
	for _, use := range task.Paths() {
		for _, dir := range paths.Descent(use.Dir) {
			dirs[dir] = true
		}
	}
	for i, in := range task.Inputs {
		name := path.Clean(in.Path)
		dirs[name] = dirs[name] || in.Type == tes.Directory
		covered := 0 // An executor's points are never nested, so it counts once at most.
		for _, step := range paths.Descent(name) {
			covered += points[step]
		}
		if in.Snapshot() == "" && !known.Has(i) && covered < len(mounted) {
			lineup.Copied.Add(i)
		}
	}
	for _, point := range slices.Sorted(maps.Keys(points)) {
		if dirs[point] {
			lineup.Dirs = append(lineup.Dirs, point)
		} else {
			lineup.Files = append(lineup.Files, point)
		}
	}
	return lineup
}

// Remount is Mount for a stored plan of version 1: the executors of a probe's image get the points that the probe asked for.
func Remount(job payload.Job, remount payload.Remount) (payload.Job, error) {
	job.Object = *job.Object.DeepCopy()
	containers := assignedIn(&job.Object.Spec.Template.Spec)
	probe := slices.IndexFunc(containers, func(c *corev1.Container) bool { return c.Name == remount.Probe })
	if probe < 0 {
		return job, fmt.Errorf("the Job %s has no container %s", job.Object.Name, remount.Probe)
	}
	for _, container := range containers {
		if container.Image != containers[probe].Image {
			continue
		}
		if err := reassign(container, func(a *protocol.Assignment) { a.Mounts = remount.Points }); err != nil {
			return job, err
		}
	}
	if remount.Unmounted {
		err := addSalvager(&job)
		return job, err
	}
	return job, nil
}

// assignedIn returns the containers of a Pod that run in an executor's image.
func assignedIn(pod *corev1.PodSpec) (found []*corev1.Container) {
	for _, containers := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range containers {
			if assigned(&containers[i]) {
				found = append(found, &containers[i])
			}
		}
	}
	return found
}

// assign hands a container its assignment and, if it is the executor's, mounts
// what that lists. The mount of DirFiles is the last of the fixed ones, so all
// after it belongs to an earlier assignment.
func assign(container *corev1.Container, assignment protocol.Assignment) error {
	env, err := envVars(protocol.EnvAssignment, assignment)
	if err != nil {
		return err
	}
	if container.Env = append(withoutOrder(container.Env, protocol.EnvAssignment), env...); !isExecutor(*container) {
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
	assignment, err := AssignmentOf(container)
	if err != nil {
		return err
	}
	change(&assignment)
	return assign(container, assignment)
}

// AssignmentOf reads back the assignment of a container that runs in an executor's image.
func AssignmentOf(container *corev1.Container) (protocol.Assignment, error) {
	return protocol.Decode[protocol.Assignment](protocol.EnvAssignment, func(name string) string { return envValue(container, name) })
}

func withoutOrder(env []corev1.EnvVar, order string) []corev1.EnvVar {
	return slices.DeleteFunc(env, func(e corev1.EnvVar) bool { return protocol.Carries(order, e.Name) })
}

// planUsualMounts finds the mounts that the task would have in a usual image. They serve to
// refuse at once a task that needs too many or too long ones, and as the Volumes that a template can list.
func (p *planner) planUsualMounts() {
	usual := mounts.Image{Dirs: map[string]mounts.Dir{}}
	for _, dir := range []string{"/", "/bin", "/etc", "/lib", "/lib64", "/sbin", "/usr", "/usr/bin", "/usr/lib", "/usr/local", "/usr/share", "/var", "/var/lib"} {
		usual.Dirs[dir] = mounts.Dir{Filled: true, Writable: true}
	}
	var err error
	if p.usualMounts, err = mounts.Choose(&p.Task, usual, nil); err != nil {
		p.faults.Add("inputs", "%v", err)
	}
	// Each executor names each point twice.
	p.fits(2 * len(strings.Join(p.usualMounts, "")) * len(p.Task.Executors))
}
