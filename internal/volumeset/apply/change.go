package apply

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/payload"
	setplan "github.com/stowage-dev/stowage/internal/volumeset/plan"
)

// Change carries out one step, unless the world has moved on since its plan.
func (c *Cluster) Change(ctx context.Context, request payload.SetChange) error {
	set, err := c.at(ctx, request.Set)
	if set != nil {
		err = change{Cluster: c, set: set, SetStep: request.Step}.apply(ctx)
	}
	if overtaken(err) {
		return nil
	}
	return k8s.Failed(request.Step.String(), err)
}

// Report writes a set's status, unless it would say nothing new or is out of date.
func (c *Cluster) Report(ctx context.Context, report payload.SetReport) error {
	// A conflict may come of a change to the labels alone, which brings no further report.
	return k8s.Failed("write the set's status", retry.RetryOnConflict(retry.DefaultRetry, func() error { return c.report(ctx, report) }))
}

func (c *Cluster) report(ctx context.Context, report payload.SetReport) error {
	set, err := c.at(ctx, report.Set)
	if set == nil {
		return err
	}
	status := report.Status
	// Merged into the stored ones, which keeps the times of their transitions.
	status.Conditions = slices.DeleteFunc(slices.Clone(set.Status.Conditions), func(stored metav1.Condition) bool {
		return meta.FindStatusCondition(report.Status.Conditions, stored.Type) == nil
	})
	for _, condition := range report.Status.Conditions {
		condition.ObservedGeneration = set.Generation
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	if equality.Semantic.DeepEqual(status, set.Status) {
		return nil
	}
	set.Status = status
	return written(k8s.Optional(c.Records.VolumeSets(set.Namespace).UpdateStatus(ctx, set, metav1.UpdateOptions{})))
}

// at returns the set if it is still at the version, and nil if not.
func (c *Cluster) at(ctx context.Context, version payload.SetVersion) (*v1alpha1.VolumeSet, error) {
	set, err := k8s.Optional(c.Records.VolumeSets(version.Namespace).Get(ctx, version.Name, metav1.GetOptions{}))
	if set == nil || setplan.VersionOf(set) != version {
		return nil, err
	}
	return set, nil
}

type change struct {
	*Cluster
	payload.SetStep
	set *v1alpha1.VolumeSet
}

func (c change) apply(ctx context.Context) error {
	namespace := c.set.Namespace
	workloads := c.Kubernetes.AppsV1().StatefulSets(namespace)
	autoscalers := c.Kubernetes.AutoscalingV2().HorizontalPodAutoscalers(namespace)
	claims := c.Kubernetes.CoreV1().PersistentVolumeClaims(namespace)
	remove := c.deletion(metav1.DeletePropagationBackground)

	switch c.Action {
	case payload.SetAddFinalizer:
		controllerutil.AddFinalizer(c.set, api.SetFinalizer)
		return c.writeFinalizers(ctx)
	case payload.SetRemoveFinalizer:
		controllerutil.RemoveFinalizer(c.set, api.SetFinalizer)
		return c.writeFinalizers(ctx)
	case payload.SetRecordReplicas:
		c.set.Status.RunningReplicas = c.Replicas
		return written(c.Records.VolumeSets(namespace).UpdateStatus(ctx, c.set, metav1.UpdateOptions{}))

	case payload.SetCreateStatefulSet:
		return c.createWorkload(ctx, metav1.CreateOptions{})
	case payload.SetUpdateStatefulSet:
		return c.updateWorkload(ctx)
	case payload.SetScaleStatefulSet:
		return patchSpec(ctx, workloads, c.SetStep, k8s.Fields{"replicas": c.Replicas})
	case payload.SetRetireStatefulSet:
		return c.retireWorkload(ctx)
	case payload.SetDeleteStatefulSet:
		return workloads.Delete(ctx, c.Name, remove)

	case payload.SetCreateAutoscaler:
		return written(autoscalers.Create(ctx, setplan.Autoscaler(c.set, c.Replicas), metav1.CreateOptions{}))
	case payload.SetUpdateAutoscaler:
		return patchSpec(ctx, autoscalers, c.SetStep, setplan.Autoscaler(c.set, c.Replicas).Spec)
	case payload.SetDeleteAutoscaler:
		return autoscalers.Delete(ctx, c.Name, remove)

	case payload.SetDeletePod:
		return c.Kubernetes.CoreV1().Pods(namespace).Delete(ctx, c.Name, remove)
	case payload.SetDeleteRevision:
		return c.Kubernetes.AppsV1().ControllerRevisions(namespace).Delete(ctx, c.Name, remove)
	case payload.SetExpandClaim:
		requests := corev1.ResourceList{corev1.ResourceStorage: *c.Size}
		return patchSpec(ctx, claims, c.SetStep, k8s.Fields{"resources": k8s.Fields{"requests": requests}})
	case payload.SetDeleteClaim:
		return claims.Delete(ctx, c.Name, remove)
	}
	return apierrors.NewBadRequest("this worker does not know the step; finish the upgrade of the cluster pool")
}

// writeFinalizers patches, where an update would rewrite the spec in Go's spelling
// and so make a new generation.
func (c change) writeFinalizers(ctx context.Context) error {
	return written(k8s.Merge(ctx, c.Records.VolumeSets(c.set.Namespace), c.set.Name,
		k8s.Fields{"metadata": k8s.Fields{"resourceVersion": c.set.ResourceVersion, "finalizers": c.set.Finalizers}}))
}

func (c change) createWorkload(ctx context.Context, options metav1.CreateOptions) error {
	workload, err := setplan.StatefulSet(c.set, c.Replicas)
	if err != nil {
		return err
	}
	return written(c.Kubernetes.AppsV1().StatefulSets(c.set.Namespace).Create(ctx, workload, options))
}

// updateWorkload replaces the Pod template, and leaves the replicas to whoever decides them.
func (c change) updateWorkload(ctx context.Context) error {
	want, err := setplan.StatefulSet(c.set, 0)
	if err != nil {
		return err
	}
	workloads := c.Kubernetes.AppsV1().StatefulSets(c.set.Namespace)
	workload, err := workloads.Get(ctx, c.Name, metav1.GetOptions{})
	if err != nil || workload.UID != c.UID {
		return err
	}
	workload.Spec.Template = want.Spec.Template
	metav1.SetMetaDataAnnotation(&workload.ObjectMeta, api.AnnotationSetTemplate, want.Annotations[api.AnnotationSetTemplate])
	return written(workloads.Update(ctx, workload, metav1.UpdateOptions{}))
}

// retireWorkload first rehearses the successor's creation. The name is checked
// last, so "already exists" means that validation and admission would pass.
func (c change) retireWorkload(ctx context.Context) error {
	rehearsal := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	if err := c.createWorkload(ctx, rehearsal); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return c.Kubernetes.AppsV1().StatefulSets(c.set.Namespace).Delete(ctx, c.Name, c.deletion(metav1.DeletePropagationOrphan))
}

func (c change) deletion(propagation metav1.DeletionPropagation) metav1.DeleteOptions {
	return metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: &c.UID, ResourceVersion: &c.ResourceVersion},
		PropagationPolicy: &propagation,
	}
}

// patchSpec changes the spec of a step's object, if that is still as it was observed.
func patchSpec[T, Spec any](ctx context.Context, objects k8s.Patcher[T], step payload.SetStep, spec Spec) error {
	return written(k8s.Merge(ctx, objects, step.Name, k8s.Fields{"metadata": k8s.Fields{"resourceVersion": step.ResourceVersion}, "spec": spec}))
}

func written[T any](_ T, err error) error { return err }
