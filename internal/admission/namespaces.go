package admission

import (
	"context"
	"fmt"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedbatchv1 "k8s.io/client-go/kubernetes/typed/batch/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/stowage-dev/stowage/api"
)

// Namespaces refuses to delete a namespace in which a task has storage to release. The deletion would take
// Stowage's rights there and let no Pod start, so it would lose a kept workspace or strand its files.
type Namespaces struct {
	Client typedbatchv1.JobsGetter
}

// Judge decides the deletion of a namespace.
func (n Namespaces) Judge(ctx context.Context, request admission.Request) admission.Response {
	jobs, err := n.Client.Jobs(request.Name).List(ctx, metav1.ListOptions{LabelSelector: api.LabelTaskID})
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	for _, job := range jobs.Items {
		// The Job that holds a task's plan is the last of its objects to go.
		if metav1.HasAnnotation(job.ObjectMeta, api.AnnotationPlan) {
			return admission.Denied(fmt.Sprintf("task %s has storage in the namespace %s, which Stowage could then not release; "+
				"first let each task there end or cancel it, and give up kept workspaces with `stowage task release`", job.Labels[api.LabelTaskID], request.Name))
		}
	}
	return admission.Allowed("")
}
