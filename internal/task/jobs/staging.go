package jobs

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/task/plan"
)

// This file follows staging in a Pod that runs every step. No container ends with it, so only the worker's log tells.

// stagesInPlace reports whether a step is staging by a worker that goes on to other steps.
func stagesInPlace(pod *corev1.Pod, step payload.Step) bool {
	lineup, _ := plan.Lineup(pod)
	return step.Kind == payload.StepStage && len(lineup) > 0 && step.Container == lineup[0] && hasStarted(containerState(pod, step.Container))
}

func (c *Cluster) observeStaging(ctx context.Context, pod *corev1.Pod, step payload.Step, lastTry bool) (payload.Observation, error) {
	ended := containerState(pod, step.Container).Terminated
	reading := ctx
	if ended == nil {
		var cancel context.CancelFunc
		reading, cancel = context.WithTimeout(ctx, waitReadTimeout)
		defer cancel()
	}
	log, err := c.readLog(reading, pod, corev1.PodLogOptions{Container: step.Container}, 0)
	switch staged := log.Staged; {
	case staged != nil:
		return payload.Observation{
			Results: []payload.StepResult{resultOf(staged)}, Restart: staged.Remount,
		}, nil
	case ended == nil:
		c.watcher.wakeOnReport(pod, step.Container)
	case err != nil && !lastTry && disruption(pod) == "":
		return payload.Observation{}, err
	case ended.ExitCode == 0:
		return payload.Observation{Results: make([]payload.StepResult, 1)}, nil
	case log.Report == nil && !cutOff(ended) && disruption(pod) == "":
		return payload.Observation{Lost: ending{container: step.Container, state: ended, log: log}.crash()}, nil
	}
	return c.observeStep(ctx, pod, step, 0, lastTry)
}

// wakeOnReport wakes a Pod's task when a report appears in a container's log. Like every wake, it may fail to.
func (w *Watcher) wakeOnReport(pod *corev1.Pod, container string) {
	if _, already := w.followed.LoadOrStore(pod.UID, true); already {
		return
	}
	w.spawn(func(ctx context.Context) {
		defer w.followed.Delete(pod.UID)
		// The next look at the task follows the log again. This ends a stream that a dead node has left open.
		ctx, cancel := context.WithTimeout(ctx, time.Hour)
		defer cancel()
		stream, err := w.client.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{Container: container, Follow: true}).Stream(ctx)
		if err != nil {
			return
		}
		defer stream.Close()
		if protocol.AwaitReport(stream) {
			w.wake(taskOf(pod), progressDelay)
		}
	})
}
