package admission

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/stowage-dev/stowage/internal/k8s"
)

// ConfigMaps judges changes to an installation's two ConfigMaps.
type ConfigMaps struct {
	Client    corev1client.ConfigMapsGetter
	Namespace string
	Names     [2]string
	// Validate is the loader's own check. other is nil if it does not exist.
	Validate func(changed, other *corev1.ConfigMap) error
}

// Judge refuses content that the running processes would refuse.
func (c ConfigMaps) Judge(ctx context.Context, request admission.Request) admission.Response {
	otherName, ours := map[string]string{c.Names[0]: c.Names[1], c.Names[1]: c.Names[0]}[request.Name]
	if !ours || request.Namespace != c.Namespace {
		return admission.Allowed("")
	}
	before, after, err := decode[corev1.ConfigMap](request)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, fmt.Errorf("decode the ConfigMap: %w", err))
	}
	// One that is already invalid must still be able to lose a finalizer.
	if request.Operation == admissionv1.Update && maps.Equal(before.Data, after.Data) && maps.EqualFunc(before.BinaryData, after.BinaryData, bytes.Equal) {
		return admission.Allowed("")
	}
	other, err := k8s.Optional(c.Client.ConfigMaps(c.Namespace).Get(ctx, otherName, metav1.GetOptions{}))
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, fmt.Errorf("get ConfigMap %s: %w", otherName, err))
	}
	if err := c.Validate(&after, other); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	return admission.Allowed("")
}
