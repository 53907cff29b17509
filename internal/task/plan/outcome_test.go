package plan_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/task/plan"
)

type exits map[payload.StepKind]int32

// leftBy returns the Jobs and Pods of a task whose steps have ended as given.
func leftBy(built payload.Plan, ended exits) (jobs []batchv1.Job, pods []corev1.Pod) {
	for _, planned := range built.Jobs {
		job := planned.Object.DeepCopy()
		plan.Apply(job, payload.Progress{Failed: planned.Steps[0].Kind == payload.StepUpload && ended[payload.StepExecutor] != 0})
		pod := corev1.Pod{ObjectMeta: job.Spec.Template.ObjectMeta, Spec: job.Spec.Template.Spec}
		pod.Labels = map[string]string{batchv1.JobNameLabel: job.Name}
		steps := planned.Steps
		if len(steps) > 1 {
			steps = steps[1:] // The container that stages goes on to upload.
		}
		for _, step := range steps {
			if code, found := ended[step.Kind]; found {
				job.Status.Failed = max(job.Status.Failed, min(code, 1))
				pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses,
					corev1.ContainerStatus{Name: step.Container, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code}}})
			}
		}
		if len(pod.Status.ContainerStatuses) == len(steps) {
			job.Status.Succeeded = 1 - job.Status.Failed
		}
		if len(pod.Status.ContainerStatuses) > 0 {
			jobs, pods = append(jobs, *job), append(pods, pod)
		}
	}
	return jobs, pods
}

func TestATerminatedTaskIsUnsavedOnceItsExecutorsHaveEndedUnlessAllIsKnownToBeStored(t *testing.T) {
	task := writing("/out/a")
	inEachLayout(t, classClaim+withS3, task, func(t *testing.T, built payload.Plan) {
		t.Helper()
		for name, c := range map[string]struct {
			ended            exits
			unsaved, pending bool
		}{
			"it is staged":               {ended: exits{payload.StepStage: 0}},
			"its executor failed":        {ended: exits{payload.StepStage: 0, payload.StepExecutor: 1}, unsaved: true},
			"an upload followed that":    {ended: exits{payload.StepStage: 0, payload.StepExecutor: 1, payload.StepUpload: 0}, unsaved: true},
			"its executor succeeded":     {ended: exits{payload.StepStage: 0, payload.StepExecutor: 0}, unsaved: true, pending: true},
			"its upload failed":          {ended: exits{payload.StepStage: 0, payload.StepExecutor: 0, payload.StepUpload: 1}, unsaved: true, pending: true},
			"all of its steps succeeded": {ended: exits{payload.StepStage: 0, payload.StepExecutor: 0, payload.StepUpload: 0}},
		} {
			jobs, pods := leftBy(built, c.ended)

			outcome := plan.TerminatedOutcome(task, built.Storage, jobs, pods)

			assert.Equal(t, c.unsaved, outcome.Unsaved, name)
			assert.Equal(t, c.pending, outcome.Upload != nil, name)
			if _, finished := c.ended[payload.StepUpload]; finished {
				assert.Equal(t, c.unsaved, plan.TerminatedOutcome(task, built.Storage, jobs, nil).Unsaved, "%s, and its Pods are gone", name)
			}
		}
	})
}

func TestATerminatedTaskIsUnsavedIfTheJobsThatWouldShowOtherwiseWereDeleted(t *testing.T) {
	task := writing("/out/a")
	built := build(t, edit(t, classClaim+withS3, "Kubernetes:", "Kubernetes:\n  Layout: Jobs"), task)
	jobs, pods := leftBy(built, exits{payload.StepStage: 0, payload.StepExecutor: 0, payload.StepUpload: 0})
	jobs[0].Annotations[plan.AnnotationJobsDeleted] = "true"

	assert.True(t, plan.TerminatedOutcome(task, built.Storage, jobs[:1], pods[:1]).Unsaved)
	assert.False(t, plan.TerminatedOutcome(task, built.Storage, slices.Delete(jobs, 1, 2), slices.Delete(pods, 1, 2)).Unsaved, "its upload succeeded")
}

func TestATerminatedTaskIsUnsavedIfAStoppedJobsPodTookTheEvidence(t *testing.T) {
	task := writing("/out/a")
	built := build(t, classClaim+"  Layout: Pod\n"+withS3, task)
	worker, stopped := built.Jobs[0].Object, plan.Attempt(built.Jobs[0].Object, 1)
	stopped.Labels[api.LabelWorkerUID], stopped.Spec.Suspend = "worker", new(true)

	assert.False(t, plan.TerminatedOutcome(task, built.Storage, []batchv1.Job{worker}, nil).Unsaved, "it was never admitted")
	assert.True(t, plan.TerminatedOutcome(task, built.Storage, []batchv1.Job{worker, *stopped}, nil).Unsaved)
}

func TestATerminatedTaskOffersNoUploadOfWhatAnUncheckedImageWrote(t *testing.T) {
	task, inspected := writing("/out/a"), "sha256:"+strings.Repeat("a", 64)
	inEachLayout(t, classClaim+withS3, task, func(t *testing.T, built payload.Plan) {
		t.Helper()
		built.Jobs = slices.Clone(built.Jobs)
		for i, job := range built.Jobs {
			for _, executor := range plan.Executors(&job.Object.Spec.Template.Spec) {
				var err error
				built.Jobs[i], err = plan.Mount(job, &task, map[string]plan.Mounted{executor.Name: {Expected: protocol.Expected{Digest: inspected}}}, payload.Progress{})
				require.NoError(t, err)
			}
		}
		for _, started := range []string{inspected, "sha256:" + strings.Repeat("b", 64), ""} {
			jobs, pods := leftBy(built, exits{payload.StepStage: 0, payload.StepExecutor: 0})
			pods[len(pods)-1].Status.ContainerStatuses[0].ImageID = started

			outcome := plan.TerminatedOutcome(task, built.Storage, jobs, pods)

			assert.True(t, outcome.Unsaved)
			assert.Equal(t, started == inspected, outcome.Upload != nil, started)
		}
	})
}
