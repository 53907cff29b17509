package apply

import (
	"cmp"
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s"
	setplan "github.com/stowage-dev/stowage/internal/volumeset/plan"
)

// resync is how often every set is woken without news. It is the backstop for
// a workflow that was terminated.
const resync = 10 * time.Minute

// Watch says which sets have news, in every namespace, until ctx ends. It stays
// silent about what a plan would not look at. wake must not block.
func (c *Cluster) Watch(ctx context.Context, wake func(api.SetRef)) {
	const all = metav1.NamespaceAll
	sets := k8s.NewCache(c.Records.VolumeSets(all), k8s.CacheOptions[*v1alpha1.VolumeSet]{Resync: resync})
	follow(ctx, sets, func(set metav1.Object) { wake(api.SetRef{Namespace: set.GetNamespace(), Name: set.GetName()}) }, setNews)
	// Retained claims outlive their set. A set that this cache has yet to see wakes when it does.
	itsSet := func(object metav1.Object) {
		if ref := (api.SetRef{Namespace: object.GetNamespace(), Name: object.GetLabels()[api.LabelSet]}); sets.Get(ref.Namespace, ref.Name) != nil {
			wake(ref)
		}
	}
	follow(ctx, k8s.NewCache(c.Kubernetes.AppsV1().StatefulSets(all), k8s.CacheOptions[*appsv1.StatefulSet]{
		LabelSelector: api.LabelSet, Slim: func(workload *appsv1.StatefulSet) { workload.Spec = appsv1.StatefulSetSpec{} },
	}), itsSet, workloadNews)
	follow(ctx, k8s.NewCache(c.Kubernetes.CoreV1().Pods(all), k8s.CacheOptions[*corev1.Pod]{
		LabelSelector: api.LabelSet, Slim: func(pod *corev1.Pod) { pod.Spec = corev1.PodSpec{} },
	}), itsSet, setplan.Unready)
	follow(ctx, k8s.NewCache(c.Kubernetes.AutoscalingV2().HorizontalPodAutoscalers(all),
		k8s.CacheOptions[*autoscalingv2.HorizontalPodAutoscaler]{LabelSelector: api.LabelSet}), itsSet, autoscalerNews)
	follow(ctx, k8s.NewCache(c.Kubernetes.CoreV1().PersistentVolumeClaims(all),
		k8s.CacheOptions[*corev1.PersistentVolumeClaim]{LabelSelector: api.LabelSet}), itsSet, claimNews)
}

// follow calls changed when an object comes or goes, when its news differs, and at a resync.
func follow[T k8s.Object](ctx context.Context, cache k8s.Cache[T], changed func(metav1.Object), news func(T) string) {
	summary := func(object T) string {
		return fmt.Sprintln(object.GetUID(), object.GetDeletionTimestamp(), object.GetFinalizers(), len(object.GetOwnerReferences()), news(object))
	}
	cache.Run(ctx, func(old, current T) {
		var absent T
		if old == absent || current == absent || summary(old) != summary(current) || old.GetResourceVersion() == current.GetResourceVersion() {
			changed(cmp.Or(current, old))
		}
	})
}

// setNews leaves out the status, so that a report does not wake its own writer.
func setNews(set *v1alpha1.VolumeSet) string { return fmt.Sprint(set.Generation) }

func workloadNews(workload *appsv1.StatefulSet) string {
	return fmt.Sprint(workload.Generation, workload.Status.ObservedGeneration, workload.Status.UpdatedReplicas)
}

// autoscalerNews uses the spec, since not every Kubernetes counts an autoscaler's generations.
func autoscalerNews(autoscaler *autoscalingv2.HorizontalPodAutoscaler) string {
	return autoscaler.Spec.String()
}

func claimNews(claim *corev1.PersistentVolumeClaim) string {
	news := []any{claim.Labels, claim.Status.Phase, claim.Spec.Resources.Requests.Storage(), claim.Status.Capacity.Storage()}
	for _, condition := range claim.Status.Conditions {
		news = append(news, condition.Type, condition.Status, condition.Message)
	}
	return fmt.Sprintln(news...)
}
