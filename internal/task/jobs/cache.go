package jobs

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/internal/task/plan"
)

// cacheTimeout is for how long a Pod may be held up by its cache.
const cacheTimeout = 20 * time.Second

// volumeAffinity matches what the scheduler says of a bound volume that is out of a node's reach. It does not say which.
var volumeAffinity = regexp.MustCompile(`(?i)volume('s)? node affinity`)

var unmountedCache = regexp.MustCompile(`unmounted volumes=\[[^\]]*` + plan.CacheVolume)

// cacheTrouble says why a Pod should be made again without its cache, or returns "".
func (c *Cluster) cacheTrouble(ctx context.Context, pod *corev1.Pod) (string, error) {
	name := plan.CacheClaim(&pod.Spec)
	if name == "" || podEnded(pod) || pod.DeletionTimestamp != nil || anyStarted(pod) {
		return "", nil
	}
	claim, err := find(ctx, c.client.CoreV1().PersistentVolumeClaims(pod.Namespace), "PersistentVolumeClaim", name)
	if err != nil {
		return "", err
	} else if claim == nil || claim.DeletionTimestamp != nil {
		return fmt.Sprintf("its claim %s does not exist, or is being deleted", name), nil
	}
	why := blameCache(pod, claim, c.watcher.warning(pod))
	if left := cacheTimeout - time.Since(pod.CreationTimestamp.Time); why != "" && left > 0 {
		c.watcher.signal(taskOf(pod), left)
		return "", nil
	}
	return why, nil
}

// blameCache says how the cache's claim holds up a Pod that has not started, or returns "".
func blameCache(pod *corev1.Pod, claim *corev1.PersistentVolumeClaim, warning *corev1.Event) string {
	scheduled := podCondition(pod, corev1.PodScheduled)
	switch {
	// A claim that waits for its first Pod is not why the scheduler finds no room.
	case claim.Status.Phase != corev1.ClaimBound && (scheduled.Status != corev1.ConditionFalse || strings.Contains(strings.ToLower(scheduled.Message), "volume")):
		return fmt.Sprintf("its claim %s is not bound", claim.Name)
	case volumeAffinity.MatchString(scheduled.Message):
		return "no node can reach all of the Pod's volumes"
	// Kubelet warns of a mount that fails at once, and after two minutes of one that hangs.
	case warning != nil && podCondition(pod, corev1.PodReadyToStartContainers).Status != corev1.ConditionTrue &&
		(strings.Contains(warning.Message, strconv.Quote(claim.Spec.VolumeName)) || unmountedCache.MatchString(warning.Message)):
		return warning.Message
	}
	return ""
}

func anyStarted(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return hasStarted(s.State) })
}
