package plan

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/runner/paths"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// Attempt returns the Job for an attempt at a planned one. A later attempt has
// a name of its own, so that no retry can be mistaken for another. It starts
// at once and anchors nothing, even where it repeats the worker Job's steps.
func Attempt(planned batchv1.Job, attempt int) *batchv1.Job {
	job := planned.DeepCopy()
	if attempt > 0 {
		job.Name = AttemptName(job.Name, attempt)
		job.Spec.Suspend = nil
		job.Finalizers = slices.DeleteFunc(job.Finalizers, func(name string) bool { return name == api.Finalizer })
		delete(job.Annotations, api.AnnotationPlan)
		delete(job.Annotations, api.AnnotationWorkspace)
	}
	return job
}

// AttemptName names a later attempt at a Job.
func AttemptName(planned string, attempt int) string { return fmt.Sprintf("%s-r%d", planned, attempt) }

// Apply makes a Job follow its task's progress: it gets today's claims, images, memory, nodes and the
// attempt's directory, and its steps are told of the attempt.
func Apply(job *batchv1.Job, progress payload.Progress) {
	pod := &job.Spec.Template.Spec
	replaceClaims(pod, progress.Claims)
	for _, container := range assignedIn(pod) {
		container.Image = cmp.Or(progress.Images[container.Image], container.Image)
	}
	if progress.NoCache {
		removeCache(pod)
	}
	if progress.Memory != nil {
		giveMemory(pod, *progress.Memory)
	}
	if progress.Flavor != nil {
		applyFlavor(pod, *progress.Flavor)
	}
	attempt := protocol.Attempt{Number: progress.Attempt.Number, Files: progress.Attempt.Files, Failed: progress.Failed}
	if attempt == (protocol.Attempt{}) {
		return
	}
	encoded, _ := json.Marshal(attempt) // Numbers always encode.
	worker := workerContainer(job)
	for _, containers := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range containers {
			if container := &containers[i]; assigned(container) || container == worker {
				container.Env = append(container.Env, corev1.EnvVar{Name: protocol.EnvAttempt, Value: string(encoded)})
				mountAttempt(container, attempt)
			}
		}
	}
}

// mountAttempt moves an executor's mounts into the attempt's directory. A worker mounts the whole task's.
func mountAttempt(container *corev1.Container, attempt protocol.Attempt) {
	i := filesMount(container)
	if i < 0 {
		return
	}
	volume, dir := container.VolumeMounts[i].Name, path.Dir(container.VolumeMounts[i].SubPath)
	for i, mount := range container.VolumeMounts {
		if rest, inside := paths.Rel("/"+dir, "/"+mount.SubPath); inside && mount.Name == volume {
			container.VolumeMounts[i].SubPath = path.Join(dir, attempt.Dir(), rest)
		}
	}
}

func replaceClaims(pod *corev1.PodSpec, claims map[string]string) {
	for _, volume := range pod.Volumes {
		if source := volume.PersistentVolumeClaim; source != nil && claims[source.ClaimName] != "" {
			source.ClaimName = claims[source.ClaimName]
		}
	}
}
