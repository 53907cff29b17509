package apply

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	appsinformers "k8s.io/client-go/informers/apps/v1"
	autoscalinginformers "k8s.io/client-go/informers/autoscaling/v2"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	setplan "github.com/stowage-dev/stowage/internal/volumeset/plan"
)

// resync is how often every set is woken without news. It is the backstop for
// a workflow that was terminated.
const resync = 10 * time.Minute

// Watch says which sets have news, in every namespace, until ctx ends. It stays
// silent about what a plan would not look at. wake must not block.
func (c *Cluster) Watch(ctx context.Context, wake func(api.SetRef)) error {
	all := c.records.VolumeSets(metav1.NamespaceAll)
	sets := cache.NewSharedIndexInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return all.List(ctx, options)
		},
		WatchFuncWithContext: all.Watch,
	}, &v1alpha1.VolumeSet{}, resync, nil)

	itself := func(set metav1.Object) { wake(api.SetRef{Namespace: set.GetNamespace(), Name: set.GetName()}) }
	// Retained claims outlive their set. A set that this cache has yet to see wakes when it does.
	itsSet := func(object metav1.Object) {
		ref := api.SetRef{Namespace: object.GetNamespace(), Name: object.GetLabels()[api.LabelSet]}
		if _, exists, _ := sets.GetStore().GetByKey(ref.Namespace + "/" + ref.Name); exists {
			wake(ref)
		}
	}
	labelled := func(options *metav1.ListOptions) { options.LabelSelector = api.LabelSet }
	const everywhere = metav1.NamespaceAll
	return errors.Join(
		follow(ctx, sets, itself, setNews),
		follow(ctx, appsinformers.NewFilteredStatefulSetInformer(c.kube, everywhere, 0, nil, labelled), itsSet, workloadNews),
		follow(ctx, autoscalinginformers.NewFilteredHorizontalPodAutoscalerInformer(c.kube, everywhere, 0, nil, labelled), itsSet, autoscalerNews),
		follow(ctx, coreinformers.NewFilteredPodInformer(c.kube, everywhere, 0, nil, labelled), itsSet, setplan.Unready),
		follow(ctx, coreinformers.NewFilteredPersistentVolumeClaimInformer(c.kube, everywhere, 0, nil, labelled), itsSet, claimNews),
	)
}

// sighting is all that a cache keeps of an object.
type sighting struct {
	metav1.ObjectMeta
	news string
}

// follow calls changed when an object comes or goes, when its news differs, and at a resync.
func follow[T metav1.Object](ctx context.Context, informer cache.SharedIndexInformer, changed func(metav1.Object), news func(T) string) error {
	err := informer.SetTransform(func(item any) (any, error) {
		object, whole := item.(T)
		if !whole {
			return item, nil
		}
		return &sighting{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: object.GetNamespace(), Name: object.GetName(), ResourceVersion: object.GetResourceVersion(), Labels: object.GetLabels(),
			},
			news: fmt.Sprintln(object.GetUID(), object.GetDeletionTimestamp(), object.GetFinalizers(), len(object.GetOwnerReferences()), news(object)),
		}, nil
	})
	if err != nil {
		return err
	}
	seen := func(item any) *sighting {
		if tombstone, ok := item.(cache.DeletedFinalStateUnknown); ok {
			item = tombstone.Obj
		}
		if object, ok := item.(*sighting); ok {
			return object
		}
		return &sighting{}
	}
	_, err = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(item any) { changed(seen(item)) },
		DeleteFunc: func(item any) { changed(seen(item)) },
		UpdateFunc: func(before, after any) {
			if old, current := seen(before), seen(after); old.news != current.news || old.ResourceVersion == current.ResourceVersion {
				changed(current)
			}
		},
	})
	if err == nil {
		go informer.RunWithContext(ctx)
	}
	return err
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
