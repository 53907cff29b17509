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

// ManifestOf reads a task's manifest back from its worker Job.
func ManifestOf(worker *batchv1.Job) (wire.Manifest, error) {
	main := workerContainer(worker)
	if main == nil {
		return wire.Manifest{}, errors.New("the Job has no worker container")
	}
	manifest, err := wire.Decode[wire.Manifest](wire.EnvManifest, func(name string) string { return envValue(main, name) })
	if err != nil {
		return manifest, fmt.Errorf("read the task from its Job: %w", err)
	}
	return manifest, nil
}

// TerminatedOutcome tells from a task's Pods whether its executors have succeeded
// and its upload has not. It serves for a task with outputs whose workflow was
// terminated, and so never said.
func TerminatedOutcome(task tes.Task, storage api.StoragePlan, pods []corev1.Pod) api.Outcome {
	outcome := api.Outcome{State: tes.SystemError, Untidy: true}
	workspace, _ := storage.WorkspaceVolume()
	upload := api.PendingUpload{TaskID: storage.TaskID, Namespace: storage.Namespace, Claim: workspace.Claim, Dir: storage.Dir}
	results, uploading := make([]*api.ExecutorResult, len(task.Executors)), false
	for _, pod := range slices.SortedFunc(slices.Values(pods), func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }) {
		for _, step := range stepsOf(&pod) {
			if step.uploads() && step.ended != nil && step.ended.ExitCode == 0 {
				return outcome
			}
			if step.attempt.Files > upload.Attempt.Files {
				clear(results)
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
	outcome.Claim = upload.Claim
	if upload.Executors = leadingSuccesses(task, results); uploading || len(upload.Executors) == len(results) {
		outcome.Unsaved, outcome.Upload = true, &upload
	}
	return outcome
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
