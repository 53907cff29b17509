package apply

import (
	"context"
	"maps"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	snapshotclient "github.com/kubernetes-csi/external-snapshotter/client/v8/clientset/versioned/typed/volumesnapshot/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/plan"
)

// RecordContent creates the Snapshot that a VolumeSnapshotContent waits for.
func (c *Cluster) RecordContent(ctx context.Context, request payload.ContentRequest) error {
	content, err := records.Get(ctx, c.contents(), request.Content)
	if err != nil || !plan.Unrecorded(content) {
		return records.IgnoreNotFound(err)
	}
	handle, _ := plan.BehindContent(content) // Unrecorded has checked it.
	wanted := api.SnapshotRequest{
		Ref: v1alpha1.Ref{Namespace: handle.Namespace, Name: handle.Name}, Spec: request.Retained, Adopt: handle.UID, Maker: plan.ContentMaker(content),
	}
	if handle.UID == "" {
		if wanted.Spec.Volume, err = c.volumeOfContent(ctx, content); err != nil {
			return err
		}
	}
	_, err = c.RecordSnapshot(ctx, wanted)
	return err
}

// volumeOfContent returns the name of the Volume of which a content asks for a new snapshot.
func (c *Cluster) volumeOfContent(ctx context.Context, content *plan.Content) (string, error) {
	if err := c.checkSnapshotClass(ctx, ptr.Deref(content.Spec.VolumeSnapshotClassName, "")); err != nil {
		return "", err
	}
	// A content that was restored without its status looks new, and a snapshot taken now would pass for the old one.
	bound := content.Spec.VolumeSnapshotRef
	asking := v1alpha1.Ref{Namespace: bound.Namespace, Name: bound.Name}
	if err := c.findVolumeSnapshot(ctx, content); apierrors.IsNotFound(err) {
		return "", api.Permanentf("the VolumeSnapshot %s that asked for this content is gone, so no snapshot is taken", asking)
	} else if err != nil {
		return "", err
	}
	handle, err := api.ParseVolumeHandle(ptr.Deref(content.Spec.Source.VolumeHandle, ""))
	if err != nil {
		return "", err
	}
	volume, err := c.Records.VolumeByHandle(ctx, handle)
	if err != nil {
		return "", err
	}
	if volume.Namespace != bound.Namespace {
		return "", api.Permanentf("the claim of the VolumeSnapshot %s is not bound to a ZFS volume of its namespace", asking)
	}
	return volume.Name, nil
}

func (c *Cluster) checkSnapshotClass(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	class, err := c.Records.Standard().VolumeSnapshotClasses().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return records.IgnoreNotFound(err)
	}
	// These are for the snapshot controller.
	maps.DeleteFunc(class.Parameters, func(key, _ string) bool { return strings.HasPrefix(key, "csi.storage.k8s.io/") })
	return checkParameters("VolumeSnapshotClass "+name, class.Parameters, nil)
}

// PublishContent shows on a content how its Snapshot stands. The snapshot controller copies that to the VolumeSnapshot.
func (c *Cluster) PublishContent(ctx context.Context, ref v1alpha1.Ref) error {
	_, err := records.UpdateStatus(ctx, c.contents(), ref, func(content *plan.Content) error {
		handle, _ := plan.BehindContent(content) // WantedState shows the error.
		snapshot, err := k8s.Optional(c.Records.Snapshots(handle.Namespace).Get(ctx, handle.Name, metav1.GetOptions{}))
		if err == nil {
			setState(content, plan.WantedState(content, snapshot))
		}
		return err
	})
	return records.IgnoreNotFound(err)
}

// stallContent leaves a content that is ready as it is, since its snapshot can still be restored.
func (c *Cluster) stallContent(ctx context.Context, stall payload.Stall) error {
	_, err := records.UpdateStatus(ctx, c.contents(), stall.Ref, func(content *plan.Content) error {
		if state := plan.StateOf(content); !state.Ready {
			state.Problem = stall.Message
			setState(content, state)
		}
		return nil
	})
	return err
}

func setState(content *plan.Content, state plan.ContentState) {
	if state == plan.StateOf(content) {
		return
	}
	content.Status = &snapshotv1.VolumeSnapshotContentStatus{ReadyToUse: &state.Ready}
	if state.Handle != "" {
		content.Status.SnapshotHandle, content.Status.RestoreSize, content.Status.CreationTime = &state.Handle, &state.Bytes, &state.Taken
	}
	if state.Problem != "" {
		content.Status.Error = &snapshotv1.VolumeSnapshotError{Time: new(metav1.Now()), Message: &state.Problem}
	}
}

// ReleaseContent lets a deleted content go, once its deletion policy has been applied.
func (c *Cluster) ReleaseContent(ctx context.Context, ref v1alpha1.Ref) error {
	_, err := records.Patch(ctx, c.contents(), ref, func(content *plan.Content) k8s.Fields {
		if !plan.Released(content) || !controllerutil.RemoveFinalizer(content, plan.ContentFinalizer) {
			return nil
		}
		return k8s.Fields{"metadata": k8s.Fields{"finalizers": content.Finalizers}}
	})
	return records.IgnoreNotFound(err)
}

// checkNoVolumeSnapshot refuses the deletion of a snapshot whose VolumeSnapshot would go on saying that it is ready.
func (c *Cluster) checkNoVolumeSnapshot(ctx context.Context, snapshot *v1alpha1.Snapshot) error {
	name, err := c.volumeSnapshotOf(ctx, snapshot)
	if name != "" {
		return api.Permanentf("%s is in use by the VolumeSnapshot %s; delete that first", v1alpha1.RefTo(snapshot), name)
	}
	return err
}

// awaitNoVolumeSnapshot is checkNoVolumeSnapshot for a deletion that Kubernetes has already accepted.
func (c *Cluster) awaitNoVolumeSnapshot(ctx context.Context, snapshot *v1alpha1.Snapshot) error {
	name, err := c.volumeSnapshotOf(ctx, snapshot)
	if name != "" {
		return api.Waitf(api.CauseOther, "the snapshot is in use by the VolumeSnapshot %s, and goes once that is deleted", name)
	}
	return err
}

// volumeSnapshotOf returns the name of a VolumeSnapshot that stands for a snapshot, or "".
func (c *Cluster) volumeSnapshotOf(ctx context.Context, snapshot *v1alpha1.Snapshot) (string, error) {
	contents, err := c.allContentsOf(ctx, snapshot)
	if err != nil {
		return "", err
	}
	for _, content := range contents {
		if !plan.HasVolumeSnapshot(content) {
			continue
		}
		// A content that was restored may name one that has gone.
		if err := c.findVolumeSnapshot(ctx, content); err == nil {
			return content.Spec.VolumeSnapshotRef.Name, nil
		} else if !apierrors.IsNotFound(err) {
			return "", err
		}
	}
	return "", nil
}

// findVolumeSnapshot reads the very VolumeSnapshot to which a content is bound.
func (c *Cluster) findVolumeSnapshot(ctx context.Context, content *plan.Content) error {
	bound := content.Spec.VolumeSnapshotRef
	_, err := records.Get(ctx, c.Records.Standard().VolumeSnapshots(bound.Namespace), v1alpha1.Ref{Namespace: bound.Namespace, Name: bound.Name, UID: bound.UID})
	return err
}

func (c *Cluster) contents() snapshotclient.VolumeSnapshotContentInterface {
	return c.Records.Standard().VolumeSnapshotContents()
}
