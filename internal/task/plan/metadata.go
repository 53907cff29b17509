package plan

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/fault"
)

// Funnel's names, which templates written for it may carry.
const (
	funnelWorkerContainer = "funnel.calypr.org/worker-container"
	funnelPlanAnnotation  = "funnel.calypr.org/storage-plan"
	funnelPlanEnv         = "FUNNEL_KUBERNETES_STORAGE_PLAN"
)

const setByStowage = "is set by Stowage; remove it from the template"

// adopt checks the metadata of a rendered object and makes it the task's. An
// empty namespace stands for a cluster-scoped kind.
func (p *planner) adopt(at fault.Path, kind *metav1.TypeMeta, meta *metav1.ObjectMeta, want metav1.TypeMeta, namespace string) {
	if kind.APIVersion != "" && kind.APIVersion != want.APIVersion {
		p.faults.Add(at.Field("apiVersion"), "%q must be %s", kind.APIVersion, want.APIVersion)
	}
	if kind.Kind != "" && kind.Kind != want.Kind {
		p.faults.Add(at.Field("kind"), "%q must be %s", kind.Kind, want.Kind)
	}
	at = at.Field("metadata")
	switch {
	case meta.Namespace == "" || meta.Namespace == namespace:
	case namespace == "":
		p.faults.Add(at.Field("namespace"), "must be left out: a %s is cluster-scoped", want.Kind)
	default:
		p.faults.Add(at.Field("namespace"), "%q must be the Jobs' namespace, %q, or be left out", meta.Namespace, namespace)
	}
	if meta.GenerateName != "" {
		p.faults.Add(at.Field("generateName"), "must be left out: cleanup finds objects by their fixed names")
	}
	if len(meta.OwnerReferences) > 0 {
		p.faults.Add(at.Field("ownerReferences"), "must be left out: the task owns this object")
	}
	if slices.Contains(meta.Finalizers, api.Finalizer) {
		p.faults.Add(at.Field("finalizers"), "%s %s", api.Finalizer, setByStowage)
	}
	p.label(at, meta)
	*kind = want
	// What the API server fills in is dropped, so that a pasted object serves.
	*meta = metav1.ObjectMeta{
		Name: meta.Name, Namespace: namespace, Labels: meta.Labels, Annotations: meta.Annotations, Finalizers: meta.Finalizers,
	}
}

// label checks the labels and annotations of a template, and adds the task's labels.
func (p *planner) label(at fault.Path, meta *metav1.ObjectMeta) {
	reserved := func(key string) bool {
		return key == funnelPlanAnnotation || (strings.HasPrefix(key, "stowage.dev/") && key != api.AnnotationWorkerContainer)
	}
	for _, key := range slices.Sorted(maps.Keys(meta.Labels)) {
		field := at.Field("labels").Field(key)
		if reserved(key) {
			p.faults.Add(field, setByStowage)
		}
		p.checkName(field, key, validation.IsQualifiedName)
		p.checkName(field, meta.Labels[key], validation.IsValidLabelValue)
	}
	for _, key := range slices.Sorted(maps.Keys(meta.Annotations)) {
		if reserved(key) {
			p.faults.Add(at.Field("annotations").Field(key), setByStowage)
		}
	}
	metav1.SetMetaDataLabel(meta, api.LabelTaskID, string(p.ID))
	metav1.SetMetaDataLabel(meta, api.LabelInstallation, p.Installation)
}
