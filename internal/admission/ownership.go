package admission

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/k8s/ownership"
	"github.com/stowage-dev/stowage/internal/task/plan"
)

// Kubernetes' own names.
const (
	superusers        = "system:masters"
	controllerManager = "system:kube-controller-manager"
)

// Matcher tells whether a name is in a set.
type Matcher func(name string) bool

// Ownership judges changes to Stowage's marks, by the settings of one moment.
type Ownership struct {
	// Guards tells the namespaces in which marks are protected.
	Guards Matcher
	// Accounts are Stowage's own users.
	Accounts []string
	// BypassAuth trusts everyone.
	BypassAuth bool
	// TrustControllers trusts SystemUsers.
	TrustControllers bool

	SystemUsers, ExternalUsers, ExternalGroups Matcher
}

// Judge refuses a change of a mark by anyone who is not trusted.
func (o Ownership) Judge(_ context.Context, request admission.Request) admission.Response {
	if o.trusts(request.UserInfo) {
		return admission.Allowed("")
	}
	before, after, err := decode[ownership.Carrier](request)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, fmt.Errorf("decode the %s: %w", request.Kind.Kind, err))
	}
	namespaces := []string{request.Namespace}
	if request.Namespace == "" {
		namespaces = slices.Concat(before.ClaimNamespaces(), after.ClaimNamespaces())
	}
	changed := ownership.Changed(&before, &after)
	switch {
	case len(changed) == 0,
		!slices.ContainsFunc(namespaces, o.Guards),
		o.TrustControllers && byJobController(request, &after),
		restoresPlan(request, changed):
		return admission.Allowed("")
	}
	return admission.Errored(http.StatusForbidden, fmt.Errorf(
		"%s may not set, change or remove %s: Stowage uses these to decide what to delete; "+
			"leave them to it, or trust this user in admissionController.accessControl.externalUsers or externalGroups",
		request.UserInfo.Username, strings.Join(changed, ", ")))
}

func (o Ownership) trusts(user authenticationv1.UserInfo) bool {
	return o.BypassAuth ||
		slices.Contains(o.Accounts, user.Username) ||
		o.TrustControllers && o.SystemUsers(user.Username) ||
		o.ExternalUsers(user.Username) ||
		slices.ContainsFunc(user.Groups, o.ExternalGroups)
}

// byJobController recognizes the Job controller where it has no account of its
// own, as when the controller manager runs without --use-service-account-credentials.
func byJobController(request admission.Request, pod *ownership.Carrier) bool {
	owner := metav1.GetControllerOf(&pod.Metadata)
	return request.Operation == admissionv1.Create && request.Kind.Kind == "Pod" && owner != nil && owner.Kind == "Job" &&
		(request.UserInfo.Username == controllerManager || slices.Contains(request.UserInfo.Groups, superusers))
}

// restoresPlan reports whether a request only puts a worker Job's own plan
// back. The plan's other copy is in the Job's template, which cannot change, so
// an annotation that agrees with it forges nothing. With no such copy to go by,
// it takes a superuser.
func restoresPlan(request admission.Request, changed []string) bool {
	if request.Operation != admissionv1.Update || request.Kind.Kind != "Job" ||
		!slices.Equal(changed, []string{"metadata.annotations." + api.AnnotationPlan}) {
		return false
	}
	_, job, err := decode[batchv1.Job](request)
	if err != nil || job.Annotations[api.AnnotationPlan] == "" {
		return false
	}
	if _, err := plan.Recover(&job); err != nil {
		return false
	}
	delete(job.Annotations, api.AnnotationPlan)
	_, err = plan.Recover(&job)
	return err == nil || slices.Contains(request.UserInfo.Groups, superusers)
}
