package plan

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// ManifestOf reads a task's manifest back from its worker Job.
func ManifestOf(worker *batchv1.Job) (protocol.Manifest, error) {
	main := workerContainer(worker)
	if main == nil {
		return protocol.Manifest{}, errors.New("the Job has no worker container")
	}
	manifest, err := protocol.Decode[protocol.Manifest](protocol.EnvManifest, func(name string) string { return envValue(main, name) })
	if err != nil {
		return manifest, fmt.Errorf("read the task from its Job: %w", err)
	}
	return manifest, nil
}

// AnnotationJobsDeleted is on a worker Job once some of its task's ended Jobs may have been deleted.
const AnnotationJobsDeleted = "stowage.dev/jobs-deleted"

// TerminatedOutcome tells from a task's Jobs and Pods whether its workspace may hold
// outputs that are not stored. It serves for a task with outputs whose workflow was
// terminated, and so never said.
func TerminatedOutcome(task tes.Task, storage payload.StoragePlan, jobs []batchv1.Job, pods []corev1.Pod) api.Outcome {
	workspace, _ := storage.WorkspaceVolume()
	upload := api.PendingUpload{TaskID: storage.TaskID, Namespace: storage.Namespace, Claim: workspace.Claim, Dir: storage.Dir}
	results := make([]*api.ExecutorResult, len(task.Executors))
	// last is the latest upload, if there has been one.
	var last podStep
	// unchecked is set if an executor of the latest Pod may have had the mounts of another image. The workflow had checked any Pod before that.
	var unchecked bool
	pods = slices.Concat(pods, vanishedPods(jobs, pods))
	for _, pod := range slices.SortedFunc(slices.Values(pods), func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }) {
		steps := stepsOf(&pod)
		if slices.ContainsFunc(steps, func(s podStep) bool { return s.uploads() || s.verb == protocol.VerbExec }) {
			unchecked = slices.ContainsFunc(steps, func(s podStep) bool { return s.otherImage })
		}
		for _, step := range steps {
			if step.attempt.Files > upload.Attempt.Files {
				clear(results)
			}
			switch {
			case step.uploads():
				last = step
			case step.verb == protocol.VerbExec && step.executor < len(results):
				results[step.executor] = resultOf(step.ended)
			default:
				continue
			}
			upload.Attempt = api.Attempt{Number: step.attempt.Number, Files: step.attempt.Files}
			upload.Claim = cmp.Or(claimOf(&pod.Spec, workspace.Name), upload.Claim)
		}
	}
	upload.Executors = leadingSuccesses(task, results)
	outcome := api.Outcome{State: tes.SystemError, Untidy: true, Claim: upload.Claim}
	// An upload of its own was told by the workflow how the executors had ended.
	succeeded := len(upload.Executors) == len(results)
	failed := !succeeded && results[len(upload.Executors)] != nil
	if last.verb == protocol.VerbUpload {
		succeeded, failed = !last.attempt.Failed, last.attempt.Failed
	}
	switch {
	case failed:
		outcome.Unsaved = true // Its upload, if there was one, may have held outputs back.
	case succeeded && (last.ended == nil || last.ended.ExitCode != 0):
		if outcome.Unsaved = true; !unchecked {
			outcome.Upload = &upload
		}
	case !succeeded:
		// The Jobs that would show otherwise may be gone.
		outcome.Unsaved = slices.ContainsFunc(jobs, func(job batchv1.Job) bool { return job.Annotations[AnnotationJobsDeleted] != "" })
	}
	return outcome
}

// vanishedPods stands in for the Pods of finished Jobs that have been deleted, as
// happens when an idle node is removed, and of Jobs that were stopped. Each container ends as its Job did.
func vanishedPods(jobs []batchv1.Job, pods []corev1.Pod) (vanished []corev1.Pod) {
	for _, job := range jobs {
		stopped := job.Labels[api.LabelWorkerUID] != "" && ptr.Deref(job.Spec.Suspend, false)
		if job.Status.Succeeded+job.Status.Failed == 0 && !stopped || slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Labels[batchv1.JobNameLabel] == job.Name }) {
			continue
		}
		ended := &corev1.ContainerStateTerminated{}
		if job.Status.Succeeded == 0 {
			ended.ExitCode = protocol.ExitKilled
		}
		pod := corev1.Pod{ObjectMeta: job.Spec.Template.ObjectMeta, Spec: job.Spec.Template.Spec}
		pod.CreationTimestamp = job.CreationTimestamp
		for _, container := range pod.Spec.Containers {
			pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{Name: container.Name, State: corev1.ContainerState{Terminated: ended}})
		}
		vanished = append(vanished, pod)
	}
	return vanished
}

func leadingSuccesses(task tes.Task, results []*api.ExecutorResult) (successes []api.ExecutorResult) {
	for i, result := range results {
		if result == nil || result.ExitCode != 0 && !task.Executors[i].IgnoreError {
			break
		}
		successes = append(successes, *result)
	}
	return successes
}

// podStep is a container that runs the step program.
type podStep struct {
	verb     protocol.Verb
	executor int
	attempt  protocol.Attempt
	ended    *corev1.ContainerStateTerminated
	// otherImage is set if it runs a tag, and is not known to have started the digest that its mounts are for.
	otherImage bool
}

func (s podStep) uploads() bool {
	return s.verb == protocol.VerbUpload || s.verb == protocol.VerbConduct
}

func stepsOf(pod *corev1.Pod) (steps []podStep) {
	for _, container := range pod.Spec.Containers {
		if len(container.Command) < 2 || !assigned(&container) && container.Name != pod.Annotations[api.AnnotationWorkerContainer] {
			continue
		}
		assignment, _ := AssignmentOf(&container) // A worker has none.
		step := podStep{verb: protocol.Verb(container.Command[1]), executor: assignment.Executor}
		_ = json.Unmarshal([]byte(envValue(&container, protocol.EnvAttempt)), &step.attempt) // The first attempt has none.
		for _, status := range pod.Status.ContainerStatuses {
			if status.Name == container.Name {
				step.ended = status.State.Terminated
				step.otherImage = assignment.Expected.Digest != "" && assignment.Expected.Digest != DigestOf(status.ImageID)
			}
		}
		steps = append(steps, step)
	}
	return steps
}

func resultOf(ended *corev1.ContainerStateTerminated) *api.ExecutorResult {
	if ended == nil {
		return nil
	}
	result := &api.ExecutorResult{ExitCode: ended.ExitCode, StartTime: ended.StartedAt.Time, EndTime: ended.FinishedAt.Time}
	if ended.Reason == "OOMKilled" {
		result.ExitCode = protocol.ExitKilled // Its shell may have exited with zero.
	}
	return result
}

func claimOf(pod *corev1.PodSpec, volume string) string {
	for _, v := range pod.Volumes {
		if v.Name == volume && v.PersistentVolumeClaim != nil {
			return v.PersistentVolumeClaim.ClaimName
		}
	}
	return ""
}
