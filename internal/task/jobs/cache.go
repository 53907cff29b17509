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
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/task/plan"
)

// cacheTimeout is for how long a Pod may be held up by its cache.
const cacheTimeout = 20 * time.Second

// annotationSelectedNode is on a claim whose volume waited for its first Pod.
const annotationSelectedNode = "volume.kubernetes.io/selected-node"

// volumeAffinity matches what the scheduler says of a bound volume that is out of a node's reach. It does not say which.
var volumeAffinity = regexp.MustCompile(`(?i)volume('s)? node affinity`)

var unmountedCache = regexp.MustCompile(`unmounted volumes=\[[^\]]*` + plan.CacheVolume)

// ensureCache makes the cache's claim, unless that would use up a quota which is meant for tasks. A Pod whose claim is missing goes without.
func (c *Cluster) ensureCache(ctx context.Context, claim *corev1.PersistentVolumeClaim, rules namespaceRules) error {
	if claim == nil || slices.ContainsFunc(rules.Counted, func(name corev1.ResourceName) bool {
		return strings.HasSuffix(string(name), string(corev1.ResourceRequestsStorage)) || strings.HasSuffix(string(name), string(corev1.ResourcePersistentVolumeClaims))
	}) {
		return nil
	}
	claims := c.client.CoreV1().PersistentVolumeClaims(claim.Namespace)
	if existing, err := find(ctx, claims, "PersistentVolumeClaim", claim.Name); existing != nil || err != nil {
		return err
	}
	_, err := claims.Create(ctx, claim, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) || apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
		return nil
	}
	return k8s.Failed("create the cache's claim "+claim.Name, err)
}

// linksTrouble says why a worker has ended without the directory that its executors mount, for want of which they may never start.
func (c *Cluster) linksTrouble(ctx context.Context, pod *corev1.Pod) string {
	worker := pod.Annotations[api.AnnotationWorkerContainer]
	if ended := containerState(pod, worker).Terminated; ended == nil || ended.ExitCode == 0 {
		return ""
	}
	log, _ := c.readTail(ctx, pod, worker, 0) // The next look reads it again.
	return ptr.Deref(log.Report, protocol.Report{}).NoCache
}

// cacheTrouble says why a Pod should be made again without its cache, or returns "".
func (c *Cluster) cacheTrouble(ctx context.Context, pod *corev1.Pod) (string, error) {
	name := plan.CacheClaim(&pod.Spec)
	switch {
	case name == "" || podEnded(pod) || pod.DeletionTimestamp != nil:
		return "", nil
	case anyStarted(pod):
		return c.linksTrouble(ctx, pod), nil
	}
	claim, err := find(ctx, c.client.CoreV1().PersistentVolumeClaims(pod.Namespace), "PersistentVolumeClaim", name)
	if err != nil {
		return "", err
	} else if claim == nil || claim.DeletionTimestamp != nil {
		return fmt.Sprintf("its claim %s does not exist, or is being deleted", name), nil
	}
	why := blameCache(pod, claim, c.watcher.warning(pod))
	since := pod.CreationTimestamp
	if claim.Status.Phase != corev1.ClaimBound && claim.Annotations[annotationProvisioner] != "" && claim.Annotations[annotationSelectedNode] == "" {
		since = claim.CreationTimestamp // It has waited for its volume since then, and each task need not wait again.
	}
	if left := cacheTimeout - time.Since(since.Time); why != "" && left > 0 {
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
