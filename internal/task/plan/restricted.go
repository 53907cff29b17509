package plan

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
)

const (
	// nonRootID is the user and group that images call "nonroot".
	nonRootID int64 = 65532
	// annotationRestricted is on a Pod whose user Restrict chose.
	annotationRestricted = "stowage.dev/restricted"
)

// Restrict makes a Pod meet the Pod Security level "restricted". The worker can then read and remove
// only its own user's files, so every container gets the same user. What a template asks for stays, for Kubernetes to judge.
func Restrict(template *corev1.PodTemplateSpec) {
	pod := &template.Spec
	shared := cmp.Or(pod.SecurityContext, &corev1.PodSecurityContext{})
	if pod.SecurityContext = shared; shared.RunAsUser == nil {
		shared.RunAsUser, shared.RunAsGroup = new(nonRootID), cmp.Or(shared.RunAsGroup, new(nonRootID))
		metav1.SetMetaDataAnnotation(&template.ObjectMeta, annotationRestricted, "true")
	}
	shared.RunAsNonRoot = cmp.Or(shared.RunAsNonRoot, new(true))
	shared.SeccompProfile = cmp.Or(shared.SeccompProfile, &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault})
	// Kubelet gives the group every file of a volume that the Pod may write, and that must never be one of the user's.
	if !writesToOthersClaims(template) {
		shared.FSGroup = cmp.Or(shared.FSGroup, new(nonRootID))
		shared.FSGroupChangePolicy = cmp.Or(shared.FSGroupChangePolicy, new(corev1.FSGroupChangeOnRootMismatch))
	}
	for _, containers := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range containers {
			own := cmp.Or(containers[i].SecurityContext.DeepCopy(), &corev1.SecurityContext{})
			own.AllowPrivilegeEscalation = cmp.Or(own.AllowPrivilegeEscalation, new(false))
			if own.Capabilities == nil || reflect.DeepEqual(own.Capabilities, defaultWorker("").SecurityContext.Capabilities) {
				own.Capabilities = &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}
			}
			containers[i].SecurityContext = own
		}
	}
}

// writesToOthersClaims goes by the rule that a task's own claims have its ID in their names. The cache holds nobody's files.
func writesToOthersClaims(template *corev1.PodTemplateSpec) bool {
	return slices.ContainsFunc(template.Spec.Volumes, func(volume corev1.Volume) bool {
		claim := volume.PersistentVolumeClaim
		return claim != nil && !claim.ReadOnly && volume.Name != CacheVolume && !strings.Contains(claim.ClaimName, template.Labels[api.LabelTaskID])
	})
}

// ExplainUser says why a step of a Pod did not run as its image's user, or returns "".
func ExplainUser(pod *corev1.Pod) string {
	if pod.Annotations[annotationRestricted] == "" {
		return ""
	}
	return fmt.Sprintf("it ran as user %d, since the namespace %s enforces the Pod Security level restricted; "+
		"an image that needs root or a user of its own must run in a namespace at the level baseline", nonRootID, pod.Namespace)
}
