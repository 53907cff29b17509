package plan

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/wire"
)

// TaskOf reads a task back from its worker Job.
func TaskOf(worker *batchv1.Job) (tes.Task, error) {
	main := workerContainer(worker)
	if main == nil {
		return tes.Task{}, errors.New("the Job has no worker container")
	}
	manifest, err := wire.Decode[wire.Manifest](wire.EnvManifest, func(name string) string { return envValue(main, name) })
	if err != nil {
		return tes.Task{}, fmt.Errorf("read the task from its Job: %w", err)
	}
	return manifest.Task, nil
}

// PendingUpload tells from a task's Pods whether its executors have succeeded
// and its upload has not. It returns nil otherwise. It serves for a task whose
// workflow was terminated, and so never said.
func PendingUpload(task tes.Task, storage api.StoragePlan, pods []corev1.Pod) *api.PendingUpload {
	workspace, _ := storage.WorkspaceVolume()
	upload := api.PendingUpload{TaskID: storage.TaskID, Namespace: storage.Namespace, Claim: workspace.Claim, Dir: storage.Dir}
	results, uploading := make([]*api.ExecutorResult, len(task.Executors)), false
	for _, pod := range slices.SortedFunc(slices.Values(pods), func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }) {
		for _, step := range stepsOf(&pod) {
			if step.uploads() && step.ended != nil && step.ended.ExitCode == 0 {
				return nil
			}
			if step.verb == wire.VerbExec && step.executor < len(results) {
				results[step.executor] = resultOf(step.ended)
			}
			if step.verb == wire.VerbExec || step.uploads() {
				uploading = step.verb == wire.VerbUpload && !step.attempt.Failed
				upload.Attempt = api.Attempt{Number: step.attempt.Number, Files: step.attempt.Files}
				upload.Claim = cmp.Or(claimOf(&pod, workspace.Name), upload.Claim)
			}
		}
	}
	for i, result := range results {
		if result == nil || result.ExitCode != 0 && !task.Executors[i].IgnoreError {
			break
		}
		upload.Executors = append(upload.Executors, *result)
	}
	if len(task.Outputs) == 0 || !uploading && len(upload.Executors) < len(results) {
		return nil
	}
	return &upload
}

// podStep is a container that runs the step program.
type podStep struct {
	verb     wire.Verb
	executor int
	attempt  wire.Attempt
	ended    *corev1.ContainerStateTerminated
}

func (s podStep) uploads() bool { return s.verb == wire.VerbUpload || s.verb == wire.VerbConduct }

func stepsOf(pod *corev1.Pod) (steps []podStep) {
	for _, container := range pod.Spec.Containers {
		if len(container.Command) < 2 || !assigned(&container) && container.Name != pod.Annotations[api.AnnotationWorkerContainer] {
			continue
		}
		assignment, _ := assignmentOf(&container) // A worker has none.
		step := podStep{verb: wire.Verb(container.Command[1]), executor: assignment.Executor}
		_ = json.Unmarshal([]byte(envValue(&container, wire.EnvAttempt)), &step.attempt) // The first attempt has none.
		for _, status := range pod.Status.ContainerStatuses {
			if status.Name == container.Name {
				step.ended = status.State.Terminated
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
	return &api.ExecutorResult{ExitCode: ended.ExitCode, StartTime: ended.StartedAt.Time, EndTime: ended.FinishedAt.Time}
}

func claimOf(pod *corev1.Pod, volume string) string {
	for _, v := range pod.Spec.Volumes {
		if v.Name == volume && v.PersistentVolumeClaim != nil {
			return v.PersistentVolumeClaim.ClaimName
		}
	}
	return ""
}
