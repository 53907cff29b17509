package apply

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/internal/volume/plan"
)

// caches hold what bears on a plan. Volumes are indexed by their dataset IDs,
// and PVs, claims and attachments by the "namespace/name" and the dataset ID in their volume's handle.
type caches struct {
	volumes     k8s.Cache[*v1alpha1.Volume]
	snapshots   k8s.Cache[*v1alpha1.Snapshot]
	pvs         k8s.Cache[*corev1.PersistentVolume]
	claims      k8s.Cache[*corev1.PersistentVolumeClaim]
	attachments k8s.Cache[*storagev1.VolumeAttachment]
	// contents are indexed by the "namespace/name" of their snapshot.
	contents k8s.Cache[*plan.Content]
}

// Watch says which volumes and snapshots may have news, until ctx ends. It must
// be called before a plan is made. The callbacks must not block.
func (c *Cluster) Watch(ctx context.Context, volumeChanged, snapshotChanged func(v1alpha1.Ref)) {
	c.caches = caches{
		volumes: k8s.NewCache(c.Records.Volumes(""), k8s.CacheOptions[*v1alpha1.Volume]{
			Index: func(volume *v1alpha1.Volume) []string { return []string{string(volume.DatasetID())} },
		}),
		snapshots:   k8s.NewCache(c.Records.Snapshots(""), k8s.CacheOptions[*v1alpha1.Snapshot]{}),
		pvs:         k8s.NewCache(c.persistentVolumes(), indexedBy(volumeOfPV)),
		claims:      k8s.NewCache(c.claims(""), indexedBy(volumeAskedFor)),
		attachments: k8s.NewCache(c.attachments(), indexedBy(volumeAttached)),
		contents:    k8s.NewCache(c.contents(), indexedBy(snapshotOfContent)),
	}
	go c.watchContents(ctx, snapshotChanged)
	// Every write of a driver comes back here, so news leaves out what a stall says.
	follow(ctx, c.caches.volumes, func(handle v1alpha1.Ref) {
		volumeChanged(v1alpha1.Ref{Namespace: handle.Namespace, Name: handle.Name})
		// When an adopted volume goes, its PV falls back to the driver of the name in the PV's handle.
		for _, pv := range c.caches.pvs.Indexed(string(handle.UID)) {
			volumeChanged(c.holder(volumeOfPV(pv)))
		}
	}, (*v1alpha1.Volume).Handle, func(volume *v1alpha1.Volume) string {
		return fmt.Sprintln(recordNews(volume), volume.Status.GrantedBytes, volume.Addresses(), plan.GrownSize(volume), plan.RollbackDue(volume), volume.Status.Move)
	})
	follow(ctx, c.caches.snapshots, snapshotChanged, nameOf, func(snapshot *v1alpha1.Snapshot) string {
		return fmt.Sprintln(recordNews(snapshot), snapshot.Status.MovedBy)
	})
	follow(ctx, c.caches.pvs, volumeChanged, func(pv *corev1.PersistentVolume) v1alpha1.Ref { return c.holder(volumeOfPV(pv)) }, (*corev1.PersistentVolume).GetResourceVersion)
	follow(ctx, c.caches.claims, volumeChanged, func(claim *corev1.PersistentVolumeClaim) v1alpha1.Ref {
		if pv := c.caches.pvs.Get("", claim.Spec.VolumeName); pv != nil {
			return c.holder(volumeOfPV(pv))
		}
		return cmp.Or(volumeAskedFor(claim), c.holder(v1alpha1.Ref{UID: plan.NotedID(claim)}))
	}, (*corev1.PersistentVolumeClaim).GetResourceVersion)
	follow(ctx, c.caches.attachments, volumeChanged, func(attachment *storagev1.VolumeAttachment) v1alpha1.Ref {
		ref := volumeAttached(attachment)
		if pv := c.caches.pvs.Get(ref.Namespace, ref.Name); pv != nil && volumeOfPV(pv).Name != "" {
			return c.holder(volumeOfPV(pv))
		}
		return c.holder(ref)
	}, func(attachment *storagev1.VolumeAttachment) string {
		return fmt.Sprintln(attachment.UID, attachment.DeletionTimestamp, attachment.Status.Attached)
	})
}

// follow runs a cache, and reports as onChange does.
func follow[T k8s.Object](ctx context.Context, cache k8s.Cache[T], changed func(v1alpha1.Ref), record func(T) v1alpha1.Ref, news func(T) string) {
	onChange(cache, changed, record, news)
	cache.Start(ctx)
}

// onChange reports the record of each object that comes, goes or has other news than before.
func onChange[T k8s.Object](cache k8s.Cache[T], changed func(v1alpha1.Ref), record func(T) v1alpha1.Ref, news func(T) string) {
	cache.Notify(func(old, current T) {
		var absent T
		if old != absent && current != absent && news(old) == news(current) {
			return
		}
		for _, object := range []T{old, current} {
			if object != absent && record(object).Name != "" {
				changed(record(object))
			}
		}
	})
}

func recordNews[T phase.Record](record T) string {
	stalled := meta.IsStatusConditionTrue(*record.Conditions(), v1alpha1.ConditionStalled)
	return fmt.Sprintln(record.GetUID(), record.GetGeneration(), record.GetDeletionTimestamp(), plan.NotedID(record), phase.Of(record), stalled)
}

func indexedBy[T k8s.Object](volume func(T) v1alpha1.Ref) k8s.CacheOptions[T] {
	return k8s.CacheOptions[T]{Index: func(object T) []string { return []string{volume(object).String(), string(volume(object).UID)} }}
}

func nameOf[T phase.Record](record T) v1alpha1.Ref {
	return v1alpha1.Ref{Namespace: record.GetNamespace(), Name: record.GetName()}
}

func volumeOfPV(pv *corev1.PersistentVolume) v1alpha1.Ref {
	handle, _ := plan.BehindPV(pv)
	return handle
}

// holder names the driver that serves a handle: that of the record which has its dataset, or else that of its name.
func (c *Cluster) holder(handle v1alpha1.Ref) v1alpha1.Ref {
	if handle.UID != "" {
		if holders := c.caches.volumes.Indexed(string(handle.UID)); len(holders) > 0 {
			return nameOf(holders[0])
		}
	}
	return v1alpha1.Ref{Namespace: handle.Namespace, Name: handle.Name}
}

func volumeAskedFor(claim *corev1.PersistentVolumeClaim) v1alpha1.Ref {
	if !plan.Unprovisioned(claim) {
		return v1alpha1.Ref{}
	}
	return api.ProvisionedVolume(v1alpha1.RefTo(claim))
}

// volumeAttached returns the handle that an attachment was granted. Before that,
// the name of its PV stands in, so that a PV that names no volume is refused too.
func volumeAttached(attachment *storagev1.VolumeAttachment) v1alpha1.Ref {
	pv := attachment.Spec.Source.PersistentVolumeName
	if attachment.Spec.Attacher != api.Driver || pv == nil {
		return v1alpha1.Ref{}
	}
	if handle, err := api.ParseVolumeHandle(attachment.Annotations[api.AnnotationVolume]); err == nil {
		return handle
	}
	return v1alpha1.Ref{Name: *pv}
}
