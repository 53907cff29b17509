package plan

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/clip"
	"github.com/stowage-dev/stowage/internal/payload"
)

// maxMessageBytes keeps a page of statuses within one payload.
const maxMessageBytes = 1024

func met(kind, reason, message string) metav1.Condition {
	return metav1.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: reason, Message: message}
}

func unmet(kind, reason, message string) metav1.Condition {
	return metav1.Condition{Type: kind, Status: metav1.ConditionFalse, Reason: reason, Message: clip.To(message, maxMessageBytes)}
}

// conclude sets the conditions, and derives from them what the set waits for.
func (p *planner) conclude(conditions ...metav1.Condition) {
	p.status.Conditions = conditions
	var waits []string
	for _, condition := range conditions {
		if condition.Status != metav1.ConditionTrue && condition.Reason != v1alpha1.SetReasonSuspended {
			waits = append(waits, condition.Message)
		}
		// Informers see only what carries a set's label.
		if condition.Reason == v1alpha1.SetReasonConflict || condition.Reason == v1alpha1.SetReasonClassCannotExpand {
			p.plan.Unwatched = true
		}
	}
	p.plan.Waiting = strings.Join(waits, "; ")
}

func (p *planner) readiness(size size) metav1.Condition {
	p.status.Replicas = size.replicas
	for _, pod := range p.pods {
		if Unready(pod) == "" {
			p.status.ReadyReplicas++
		}
	}
	switch pending := p.pending(size.replicas); {
	case p.obstacle != nil:
		return *p.obstacle
	case pending != "":
		return unmet(v1alpha1.SetReady, v1alpha1.SetReasonProgressing, pending)
	case p.Set.Spec.Suspend:
		return unmet(v1alpha1.SetReady, v1alpha1.SetReasonSuspended, "no Pod runs, and the claims are kept")
	}
	return met(v1alpha1.SetReady, v1alpha1.SetReasonRunning, "every replica is ready")
}

// pending says what the replicas have yet to do, or nothing.
func (p *planner) pending(replicas int32) string {
	have := p.StatefulSet
	if i := slices.IndexFunc(p.plan.Steps, func(step payload.SetStep) bool { return step.Action != payload.SetExpandClaim }); i >= 0 {
		return "about to " + p.plan.Steps[i].String()
	}
	switch {
	case have == nil || leaving(have):
		return "the StatefulSet is being replaced"
	case !heeded(have):
		return "Kubernetes has yet to act on the StatefulSet"
	}
	for ordinal := range replicas {
		pod := p.pods[ordinal]
		if pod == nil {
			return fmt.Sprintf("the Pod %s-%d does not exist yet; if that lasts, the StatefulSet's events say why", p.Set.Name, ordinal)
		}
		if why := Unready(pod); why != "" {
			return fmt.Sprintf("the Pod %s %s", pod.Name, why)
		}
	}
	switch {
	case len(p.pods) > int(replicas):
		return fmt.Sprintf("%d of %d Pods have yet to stop", len(p.pods)-int(replicas), len(p.pods))
	case have.Status.UpdatedReplicas < replicas:
		return fmt.Sprintf("%d of %d Pods run the current template", have.Status.UpdatedReplicas, replicas)
	}
	return ""
}

// Unready says why a Pod is not ready, and is empty if it is.
func Unready(pod *corev1.Pod) string {
	if leaving(pod) {
		return "is stopping"
	}
	for _, condition := range pod.Status.Conditions {
		switch {
		case condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue:
			return ""
		case condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse:
			return "has no node: " + condition.Message
		}
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		// The ordinary reasons, such as ContainerCreating, come with no message.
		if waiting := container.State.Waiting; waiting != nil && waiting.Message != "" {
			return fmt.Sprintf("cannot run %s: %s: %s", container.Name, waiting.Reason, waiting.Message)
		}
	}
	return "is not ready"
}

// Refuse shows in a plan's status that one of its steps failed.
func Refuse(plan *payload.SetPlan, step payload.SetStep, message string) {
	refusal := unmet(v1alpha1.SetReady, v1alpha1.SetReasonRefused, message)
	if step.Action == payload.SetExpandClaim {
		refusal = unmet(v1alpha1.SetExpanded, v1alpha1.SetReasonExpansionFailed, message)
	}
	plan.Waiting, plan.Unwatched = refusal.Message, true
	if plan.Status == nil {
		return
	}
	for i, condition := range plan.Status.Conditions {
		if condition.Type == refusal.Type {
			plan.Status.Conditions[i] = refusal
		}
	}
}
