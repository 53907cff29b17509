package apply

import (
	"cmp"
	"context"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/plan"
)

const kindVolumeSnapshot = "VolumeSnapshot"

// behindVolumeSnapshot returns the Snapshot for which a VolumeSnapshot stands. A tenant may be able to
// write the VolumeSnapshot's status, so it is the content that must name the VolumeSnapshot.
func (c *Cluster) behindVolumeSnapshot(ctx context.Context, ref v1alpha1.Ref) (*v1alpha1.Snapshot, error) {
	standard, err := records.Get(ctx, c.Records.Standard().VolumeSnapshots(ref.Namespace), ref)
	if err != nil {
		return nil, err
	}
	status := ptr.Deref(standard.Status, snapshotv1.VolumeSnapshotStatus{})
	name := ptr.Deref(status.BoundVolumeSnapshotContentName, "")
	if name == "" {
		return nil, notReady(ref, ptr.Deref(ptr.Deref(status.Error, snapshotv1.VolumeSnapshotError{}).Message, ""))
	}
	content, err := c.contents().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	handle, err := plan.BehindContent(content)
	switch bound, state := content.Spec.VolumeSnapshotRef, plan.StateOf(content); {
	case bound.Namespace != ref.Namespace || bound.UID != standard.UID:
		return nil, api.Permanentf("the VolumeSnapshot %s names the content %s, which is not bound to it", ref, name)
	case content.Spec.Driver != api.Driver:
		return nil, api.Permanentf("the VolumeSnapshot %s was taken by the driver %s, not %s", ref, content.Spec.Driver, api.Driver)
	case err != nil:
		return nil, err
	case !state.Ready:
		return nil, notReady(ref, state.Problem)
	}
	snapshot, err := c.Records.Snapshots(handle.Namespace).Get(ctx, handle.Name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	// The content's status may be behind.
	if state := plan.WantedState(content, snapshot); !state.Ready {
		return nil, notReady(ref, state.Problem)
	}
	return snapshot, nil
}

func notReady(ref v1alpha1.Ref, problem string) error {
	return api.Waitf(api.CauseClaim, "the VolumeSnapshot %s is not ready: %s", ref, cmp.Or(problem, "it is still being taken"))
}

// preferVolumeSnapshot takes the dataset ID off a claim that starts from a VolumeSnapshot of that very dataset. A backup
// tool restores a claim so, with its annotations, and means the data as it was in the snapshot.
func (c *Cluster) preferVolumeSnapshot(ctx context.Context, claim *corev1.PersistentVolumeClaim) (*corev1.PersistentVolumeClaim, error) {
	from := claim.Spec.DataSourceRef
	if plan.NotedID(claim) == "" || from == nil || from.Kind != kindVolumeSnapshot || ptr.Deref(from.APIGroup, "") != snapshotv1.GroupName {
		return claim, nil
	}
	switch snapshot, err := c.behindVolumeSnapshot(ctx, v1alpha1.Ref{Namespace: claim.Namespace, Name: from.Name}); {
	case ended(k8s.Classify(err)):
		return claim, nil
	case err != nil, snapshot.Status.Content.VolumeUID != plan.NotedID(claim):
		return claim, err
	}
	return records.Patch(ctx, c.claims(claim.Namespace), v1alpha1.RefTo(claim), func(*corev1.PersistentVolumeClaim) k8s.Fields {
		return k8s.Fields{"metadata": k8s.Fields{"annotations": k8s.Fields{api.AnnotationDatasetID: nil}}}
	})
}
