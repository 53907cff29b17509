package apply

import (
	"context"
	"slices"

	storagev1 "k8s.io/api/storage/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/internal/volume/plan"
)

// CachedVolume returns a volume's world as the caches have it. That is enough to tell whether to wake its driver.
func (c *Cluster) CachedVolume(ref v1alpha1.Ref) plan.VolumeWorld {
	return c.around(ref, c.caches.volumes.Get(ref.Namespace, ref.Name))
}

// CachedSnapshot is CachedVolume for a snapshot.
func (c *Cluster) CachedSnapshot(ref v1alpha1.Ref) plan.SnapshotWorld {
	return plan.SnapshotWorld{Snapshot: c.caches.snapshots.Get(ref.Namespace, ref.Name), Contents: c.caches.contents.Indexed(ref.String())}
}

// around adds to a volume, which may be nil, the cached objects that refer to its name or its dataset.
func (c *Cluster) around(ref v1alpha1.Ref, volume *v1alpha1.Volume) plan.VolumeWorld {
	w := plan.VolumeWorld{
		Volume:            volume,
		PersistentVolumes: servedBy(c, ref, volume, c.caches.pvs, volumeOfPV), Attachments: servedBy(c, ref, volume, c.caches.attachments, volumeAttached),
	}
	for _, pv := range w.PersistentVolumes {
		w.Attachments = append(w.Attachments, c.caches.attachments.Indexed(v1alpha1.RefTo(pv).String())...)
	}
	w.Attachments = slices.DeleteFunc(w.Attachments, func(attachment *storagev1.VolumeAttachment) bool {
		return attachment.Status.Attached && !records.Deleting(attachment)
	})
	if volume != nil {
		w.StaleGrants = slices.DeleteFunc(slices.Clone(volume.Status.Attachments), func(granted v1alpha1.Attachment) bool {
			return matches(granted, c.caches.attachments.Get("", granted.Name))
		})
	}
	if asking := c.caches.claims.Indexed(ref.String()); len(asking) > 0 {
		w.Claim = asking[0]
	} else if claim := w.ClaimRef(); claim.Name != "" {
		w.Claim = c.caches.claims.Get(claim.Namespace, claim.Name)
	}
	return w
}

// servedBy returns the cached objects that are the work of the driver named ref, whose record is volume or nil.
func servedBy[T k8s.Object](c *Cluster, ref v1alpha1.Ref, volume *v1alpha1.Volume, cache k8s.Cache[T], handle func(T) v1alpha1.Ref) []T {
	adopted := volume != nil && volume.Adopted()
	objects := slices.DeleteFunc(cache.Indexed(ref.String()), func(object T) bool {
		return c.holder(handle(object)).String() != ref.String() || adopted && handle(object).UID == volume.DatasetID()
	})
	if adopted {
		objects = append(objects, cache.Indexed(string(volume.DatasetID()))...)
	}
	return objects
}

// ObserveVolume reads a volume's world from the API server. The caches only say
// which objects to read: one that they lack wakes the driver when it arrives.
func (c *Cluster) ObserveVolume(ctx context.Context, ref v1alpha1.Ref) (w plan.VolumeWorld, err error) {
	// A driver with no namespace serves the attachments of a PV that names no volume.
	if ref.Namespace != "" {
		if w.Volume, err = k8s.Optional(records.Get(ctx, c.Records.Volumes(ref.Namespace), ref)); err != nil {
			return w, err
		}
	}
	w = c.around(ref, w.Volume)
	if w.PersistentVolumes, err = reread(ctx, c.persistentVolumes(), w.PersistentVolumes); err != nil {
		return w, err
	}
	if w.Attachments, err = reread(ctx, c.attachments(), w.Attachments); err != nil {
		return w, err
	}
	if w.StaleGrants, err = c.stillStale(ctx, w.StaleGrants); err != nil {
		return w, err
	}
	if claim := w.ClaimRef(); claim.Name != "" {
		if w.Claim, err = k8s.Optional(records.Get(ctx, c.claims(claim.Namespace), claim)); err != nil {
			return w, err
		}
	}
	if w.Volume != nil {
		w.Maker, err = c.makerOf(ctx, w.Volume, api.VolumeWorkflowID(ref, "create"))
	}
	return w, err
}

// ObserveSnapshot reads a snapshot's world from the API server.
func (c *Cluster) ObserveSnapshot(ctx context.Context, ref v1alpha1.Ref) (w plan.SnapshotWorld, err error) {
	if w.Snapshot, err = k8s.Optional(records.Get(ctx, c.Records.Snapshots(ref.Namespace), ref)); w.Snapshot != nil {
		w.Maker, err = c.makerOf(ctx, w.Snapshot, api.SnapshotWorkflowID(ref, "create"))
	}
	if err == nil {
		w.Contents, err = c.contentsOf(ctx, ref, w.Snapshot)
	}
	return w, err
}

// makerOf asks how the workflow that made a record stands, if the plan depends on that.
func (c *Cluster) makerOf(ctx context.Context, record phase.Record, requestID string) (plan.Run, error) {
	if !plan.DependsOnMaker(record) {
		return plan.RunUnknown, nil
	}
	task := plan.TaskOf(record)
	if task == "" {
		return c.Describe(ctx, requestID, record.GetAnnotations()[api.AnnotationMaker])
	}
	open, err := c.anyOpen(ctx, string(task), task.ReleaseID())
	if open {
		return plan.RunOpen, nil
	}
	return plan.RunEnded, err
}

func (c *Cluster) anyOpen(ctx context.Context, workflowIDs ...string) (bool, error) {
	for _, id := range workflowIDs {
		if run, err := c.Describe(ctx, id, ""); err != nil || run == plan.RunOpen {
			return err == nil, err
		}
	}
	return false, nil
}

func reread[T k8s.Object](ctx context.Context, store records.Store[T], cached []T) (current []T, _ error) {
	for _, old := range cached {
		if object, err := records.Get(ctx, store, v1alpha1.RefTo(old)); err == nil {
			current = append(current, object)
		} else if records.IgnoreNotFound(err) != nil {
			return nil, err
		}
	}
	return current, nil
}
