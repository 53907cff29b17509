package plan

import (
	"fmt"
	"maps"
	"path"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// The Jobs of this file are made from the worker Job alone, so that the sweep
// can make them too.

// derive starts a Job with the worker Job's Pod, labels and namespace.
func derive(worker *batchv1.Job, suffix string) *draft {
	d := &draft{Job: batchv1.Job{TypeMeta: jobKind, Spec: batchv1.JobSpec{BackoffLimit: new(int32(0)), Template: *worker.Spec.Template.DeepCopy()}}}
	d.Name, d.Namespace = fmt.Sprintf("%s-%s", worker.Name, suffix), worker.Namespace
	d.Labels, d.Spec.Template.Labels = withoutJobLabels(worker.Labels), withoutJobLabels(worker.Spec.Template.Labels)
	withoutQueue(&d.Spec.Template)
	delete(d.Spec.Template.Annotations, annotationDefaultContainer)
	return d
}

// workerAlone is the worker with all its volumes and credentials, and with no executor.
func workerAlone(worker *batchv1.Job, suffix string, verb protocol.Verb) *draft {
	d := derive(worker, suffix)
	d.pod().Containers = slices.DeleteFunc(d.pod().Containers, func(c corev1.Container) bool { return assigned(&c) })
	d.main = slices.IndexFunc(d.pod().Containers, func(c corev1.Container) bool { return c.Name == workerContainer(worker).Name })
	main := d.container()
	if slices.Contains(main.Command, string(protocol.VerbConduct)) {
		main.Lifecycle.PostStart = nil
	}
	if verb != protocol.VerbUpload {
		removeCache(d.pod())
	}
	removeVolume(d.pod(), archiveVolume)
	main.Command = []string{main.Command[0], string(verb), main.Command[len(main.Command)-1]}
	main.Env = slices.DeleteFunc(main.Env, func(e corev1.EnvVar) bool {
		return e.Name == api.EnvPlan || protocol.Carries(protocol.EnvLineup, e.Name) || verb == protocol.VerbRecover && protocol.Carries(protocol.EnvManifest, e.Name)
	})
	return d
}

// UploadJob uploads for a task whose one Pod was lost after its executors had ended.
func UploadJob(worker *batchv1.Job) payload.Job {
	return workerAlone(worker, "upload", protocol.VerbUpload).finish(payload.StepUpload, 0)
}

// RecoverJob decides whether an attempt can go on with the files of the one before.
func RecoverJob(worker *batchv1.Job, attempt int) payload.Job {
	return workerAlone(worker, fmt.Sprint("recover-", attempt), protocol.VerbRecover).finish(payload.StepRecover, 0)
}

// TidyJob removes what an unfinished upload left at the outputs' URLs.
func TidyJob(worker *batchv1.Job, claims map[string]string) *payload.Job {
	if workerContainer(worker) == nil {
		return nil
	}
	return new(releaseDraft(worker, "tidy", protocol.VerbTidy, claims).finish(payload.StepTidy, 0))
}

// releaseDraft is workerAlone for a step of the release. It starts even if a Secret has gone since.
func releaseDraft(worker *batchv1.Job, suffix string, verb protocol.Verb, claims map[string]string) *draft {
	d := workerAlone(worker, suffix, verb)
	replaceClaims(d.pod(), claims)
	for _, env := range d.container().Env {
		if env.ValueFrom != nil && env.ValueFrom.SecretKeyRef != nil {
			env.ValueFrom.SecretKeyRef.Optional = new(true)
		}
	}
	return d
}

// wipeJob removes the task's directory. It depends on as little as it can.
func wipeJob(worker *batchv1.Job, storage payload.StoragePlan) *payload.Job {
	workspace, found := storage.WorkspaceVolume()
	main := workerContainer(worker)
	if !storage.RemoveDir || !found || main == nil {
		return nil
	}
	d := derive(worker, "wipe")
	d.pod().InitContainers = nil
	d.pod().Volumes = []corev1.Volume{podVolume(workspace)}
	d.pod().Containers = []corev1.Container{{
		Name:            main.Name,
		Image:           main.Image,
		ImagePullPolicy: main.ImagePullPolicy,
		SecurityContext: main.SecurityContext,
		Resources:       main.Resources, // What quotas and limit ranges admitted once.
		VolumeMounts:    []corev1.VolumeMount{{Name: workspace.Name, MountPath: storage.WorkDir}},
	}}
	d.run(protocol.VerbWipe, path.Join(storage.WorkDir, string(storage.TaskID)))
	return new(d.finish(payload.StepWipe, 0))
}

func workerContainer(worker *batchv1.Job) *corev1.Container {
	template := &worker.Spec.Template
	for i, container := range template.Spec.Containers {
		if container.Name == template.Annotations[api.AnnotationWorkerContainer] {
			return &template.Spec.Containers[i]
		}
	}
	return nil
}

// withoutJobLabels drops the labels by which the Job controller claims Pods.
func withoutJobLabels(labels map[string]string) map[string]string {
	kept := maps.Clone(labels)
	for _, key := range []string{batchv1.ControllerUidLabel, batchv1.JobNameLabel, "controller-uid", "job-name"} {
		delete(kept, key)
	}
	return kept
}
