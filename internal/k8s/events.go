package k8s

import (
	"context"
	"crypto/sha256"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Warn puts a Warning Event on an object. The Event's name follows from the subject and the
// message, so the same news is recorded once, however many processes or tries report it.
func Warn(ctx context.Context, events typedcorev1.EventsGetter, subject corev1.ObjectReference, component, reason, message string) error {
	now, digest := metav1.Now(), sha256.Sum256([]byte(subject.ResourceVersion+message))
	_, err := events.Events(subject.Namespace).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: subject.Namespace, Name: fmt.Sprintf("%s.%.8x", subject.UID, digest)},
		InvolvedObject: subject, Source: corev1.EventSource{Component: component},
		Type: corev1.EventTypeWarning, Reason: reason, Message: message,
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}, metav1.CreateOptions{})
	return client.IgnoreAlreadyExists(err)
}
