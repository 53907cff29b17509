package jobs

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/stowage-dev/stowage/internal/k8s"
)

// ownContainer is the name of Stowage's container in a Pod that has several.
const ownContainer = "stowage"

// ImageOf returns the image that Stowage runs from in one of its own Pods.
func ImageOf(ctx context.Context, client kubernetes.Interface, namespace, name string) (string, error) {
	pod, err := client.CoreV1().Pods(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return "", k8s.Failed("Kubernetes.WorkerImage is not set, and the image of Stowage's own Pod cannot be read", err)
	}
	i := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == ownContainer })
	return pod.Spec.Containers[max(i, 0)].Image, nil
}
