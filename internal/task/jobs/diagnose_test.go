package jobs

import (
	"testing"

	"github.com/stretchr/testify/assert"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/internal/payload"
)

// diagnosis is a row of what was seen, and what it should come to.
type diagnosis struct {
	name string
	seen payload.Observation
	// verdict is "lost", "failure", a wait's cause, or empty for nothing to say.
	verdict, says string
}

func assertDiagnoses(t *testing.T, rows []diagnosis) {
	t.Helper()
	for _, row := range rows {
		t.Run(row.name, func(t *testing.T) {
			var verdict, message string
			switch seen := row.seen; {
			case seen.Lost != "":
				verdict, message = "lost", seen.Lost
			case seen.Failure != "":
				verdict, message = "failure", seen.Failure
			case seen.Wait != nil:
				verdict, message = string(seen.Wait.Cause), seen.Wait.Message
			}
			assert.Equal(t, row.verdict, verdict)
			assert.Contains(t, message, row.says)
			assert.Empty(t, row.seen.Results)
		})
	}
}

func event(reason, message string) *corev1.Event {
	return &corev1.Event{Reason: reason, Message: message}
}

func podWith(status corev1.PodStatus) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "pod"},
		Spec:       corev1.PodSpec{NodeName: "node", InitContainers: []corev1.Container{{Name: "setup"}}},
		Status:     status,
	}
}

func podIn(state corev1.ContainerState, container string) *corev1.Pod {
	statuses := []corev1.ContainerStatus{{Name: container, Image: "tool:1", State: state}}
	if container == "setup" {
		return podWith(corev1.PodStatus{InitContainerStatuses: statuses})
	}
	return podWith(corev1.PodStatus{ContainerStatuses: statuses})
}

func podWaiting(container, reason, message string) *corev1.Pod {
	return podIn(corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}, container)
}

func TestAJobWithNoPodIsExplained(t *testing.T) {
	quota := event("FailedCreate", `Error creating: pods "job-x7k2p" is forbidden: exceeded quota: team`)
	assertDiagnoses(t, []diagnosis{
		{"new", withoutPod(&batchv1.Job{}, nil), "", ""},
		{"ended", withoutPod(&batchv1.Job{Status: batchv1.JobStatus{Failed: 1}}, quota), "lost", "deleted or evicted"},
		{"suspended", withoutPod(&batchv1.Job{Spec: batchv1.JobSpec{Suspend: new(true)}}, nil), "quota", "suspended"},
		{"over quota, without the Pod's random name", withoutPod(&batchv1.Job{}, quota), "quota", "Error creating: exceeded quota: team"},
		{"past an old warning", withoutPod(&batchv1.Job{Status: batchv1.JobStatus{Active: 1}}, quota), "", ""},
		{"with no account", withoutPod(&batchv1.Job{}, event("FailedCreate", "serviceaccount not found")), "mount", "serviceaccount not found"},
	})
}

func TestAPodWithNoNodeIsExplained(t *testing.T) {
	fresh := podWith(corev1.PodStatus{})
	turnedAway := func(message string) *corev1.Pod {
		return podWith(corev1.PodStatus{Conditions: []corev1.PodCondition{
			{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: message},
		}})
	}
	pending := func(spec corev1.PersistentVolumeClaimSpec, warning *corev1.Event) []claimView {
		return []claimView{{name: "work", claim: &corev1.PersistentVolumeClaim{Spec: spec}, warning: warning}}
	}
	classless, classy := corev1.PersistentVolumeClaimSpec{}, corev1.PersistentVolumeClaimSpec{StorageClassName: new("fast")}
	assertDiagnoses(t, []diagnosis{
		{"new", unscheduled(fresh, pending(classy, nil), false), "", ""},
		{"ignored by the scheduler", unscheduled(fresh, nil, true), "schedule", "not been scheduled"},
		{"its claim is gone", unscheduled(fresh, []claimView{{name: "work"}}, false), "failure", "the claim work was deleted"},
		{"its class is slow", unscheduled(fresh, pending(classy, nil), true), "claim", "StorageClass fast"},
		{"its class fails", unscheduled(fresh, pending(classy, event("ProvisioningFailed", "pool is full")), false), "claim", "pool is full"},
		{"its PV is absent", unscheduled(fresh, pending(corev1.PersistentVolumeClaimSpec{VolumeName: "disk"}, nil), true), "claim", "PersistentVolume disk"},
		{"there is no class", unscheduled(turnedAway("pod has unbound immediate PersistentVolumeClaims"), pending(classless, nil), true), "claim", "no StorageClass"},
		{"its claim waits only for a node", unscheduled(turnedAway("Insufficient cpu."), pending(classy, nil), true), "schedule", "Insufficient cpu."},
	})
}

func TestAPodThatDoesNotStartIsExplained(t *testing.T) {
	creating, mount := podWaiting("main", "ContainerCreating", ""), event("FailedMount", "server is down")
	mounted := podWith(corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReadyToStartContainers, Status: corev1.ConditionTrue}}})
	explain := func(pod *corev1.Pod) payload.Observation { return starting(pod, "main", nil, false) }
	sandboxed := func(sandbox corev1.ConditionStatus, setup corev1.ContainerState) *corev1.Pod {
		pod := podWaiting("main", "PodInitializing", "")
		pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: "setup", State: setup}}
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReadyToStartContainers, Status: sandbox}}
		return pod
	}
	exited := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}
	rebooted := sandboxed(corev1.ConditionFalse, exited)
	rebooted.Status.ContainerStatuses = append(rebooted.Status.ContainerStatuses,
		corev1.ContainerStatus{Name: "worker", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 255, Reason: "Unknown"}}})
	assertDiagnoses(t, []diagnosis{
		{"its node restarted", explain(rebooted), "lost", "the node restarted under the container worker"},
		{"it has no sandbox yet", explain(sandboxed(corev1.ConditionFalse, creating.Status.ContainerStatuses[0].State)), "", ""},
		{"it is between two containers", explain(sandboxed(corev1.ConditionTrue, exited)), "", ""},
		{"it has lost its sandbox", explain(sandboxed(corev1.ConditionFalse, exited)), "lost", "lost its sandbox"},
		{"new", explain(creating), "", ""},
		{"slow", starting(creating, "main", nil, true), "other", "on the node node"},
		{"a mount fails", starting(creating, "main", mount, false), "mount", "FailedMount: server is down"},
		{"a mount failed earlier", starting(mounted, "main", mount, false), "", ""},
		{"a pull fails", explain(podWaiting("main", "ErrImagePull", "not found")), "imagePull", "tool:1 cannot be pulled: not found"},
		{"a pull backs off", explain(podWaiting("main", "ImagePullBackOff", "Back-off: ErrImagePull: not found")), "imagePull", "tool:1 cannot be pulled: not found"},
		{"an init container's pull fails", explain(podWaiting("setup", "ErrImagePull", "not found")), "imagePull", "not found"},
		{"a sidecar's pull fails", explain(podWaiting("proxy", "ErrImagePull", "not found")), "", ""},
		{"a Secret is missing", explain(podWaiting("main", "CreateContainerConfigError", "secret not found")), "mount", "secret not found"},
		{"the image's name is wrong", explain(podWaiting("main", "InvalidImageName", "")), "failure", "InvalidImageName"},
	})
}

func TestADisruptionSaysHowThePodWasTaken(t *testing.T) {
	target := func(reason string) *corev1.Pod {
		return podWith(corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: reason}}})
	}
	deleted := podWith(corev1.PodStatus{})
	deleted.DeletionTimestamp = new(metav1.Now())
	assert.Contains(t, disruption(target(corev1.PodReasonPreemptionByScheduler)), "was preempted")
	assert.Contains(t, disruption(target("EvictionByEvictionAPI")), "was evicted")
	assert.Contains(t, disruption(podWith(corev1.PodStatus{Phase: corev1.PodFailed, Reason: "OutOfcpu"})), "OutOfcpu")
	assert.Contains(t, disruption(deleted), "was deleted")
	assert.Empty(t, disruption(podWith(corev1.PodStatus{Phase: corev1.PodFailed})))
}

func TestAPodIsBlockedOnlyWhenItCannotHaveWritten(t *testing.T) {
	failed := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1}}
	assert.True(t, blocked(&corev1.Pod{}, "main", nil))
	assert.True(t, blocked(podWaiting("main", "ErrImagePull", ""), "main", nil))
	assert.True(t, blocked(podIn(failed, "setup"), "main", nil))
	assert.False(t, blocked(podWaiting("main", "ContainerCreating", ""), "main", nil))
	assert.False(t, blocked(podIn(failed, "main"), "main", event("FailedMount", "once")))
}
