package jobs

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/internal/task/plan"
)

// cacheTimeout is for how long a Pod may be held up by what could be its cache. Kubernetes does not always say which volume is at fault.
const cacheTimeout = 20 * time.Second

// cacheTrouble says why a Pod should be made again without its cache, or returns "".
func (c *Cluster) cacheTrouble(ctx context.Context, pod *corev1.Pod) (string, error) {
	name, scheduled := plan.CacheClaim(&pod.Spec), podCondition(pod, corev1.PodScheduled)
	if name == "" || podEnded(pod) || pod.DeletionTimestamp != nil || anyStarted(pod) {
		return "", nil
	}
	if pod.Spec.NodeName != "" {
		if podCondition(pod, corev1.PodReadyToStartContainers).Status == corev1.ConditionTrue {
			return "", nil
		}
		// Kubelet warns of a mount that fails at once, and after two minutes of one that hangs.
		if warning := c.watcher.warning(pod); warning != nil && time.Since(scheduled.LastTransitionTime.Time) > cacheTimeout &&
			(warning.Reason == "FailedMount" || warning.Reason == "FailedAttachVolume") {
			return warning.Message, nil
		}
		return "", nil
	}
	claim, err := find(ctx, c.client.CoreV1().PersistentVolumeClaims(pod.Namespace), "PersistentVolumeClaim", name)
	switch {
	case err != nil:
		return "", err
	case claim == nil || claim.DeletionTimestamp != nil:
		return fmt.Sprintf("its claim %s does not exist, or is being deleted", name), nil
	case time.Since(pod.CreationTimestamp.Time) < cacheTimeout:
		return "", nil
	// A claim that waits for its first Pod is not why the scheduler finds no room.
	case claim.Status.Phase != corev1.ClaimBound && scheduled.Status != corev1.ConditionFalse, strings.Contains(strings.ToLower(scheduled.Message), "volume"):
		return fmt.Sprintf("no node has been found for its claim %s", name), nil
	}
	return "", nil
}

func anyStarted(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return hasStarted(s.State) })
}
