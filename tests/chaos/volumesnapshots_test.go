package chaos

import (
	"context"
	"fmt"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/volume/phase"
)

func volumeSnapshotOf(claim, name string) *snapshotv1.VolumeSnapshot {
	return &snapshotv1.VolumeSnapshot{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: snapshotv1.VolumeSnapshotSpec{
		Source: snapshotv1.VolumeSnapshotSource{PersistentVolumeClaimName: &claim}, VolumeSnapshotClassName: new("stowage"),
	}}
}

// claimFrom returns a claim that has the name of the VolumeSnapshot from which it starts.
func claimFrom(name string, protocol v1alpha1.Protocol) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeClaimSpec{
		StorageClassName: new("stowage-" + string(protocol)), AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:  corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("8Mi")}},
		DataSource: &corev1.TypedLocalObjectReference{APIGroup: new(snapshotv1.GroupName), Kind: "VolumeSnapshot", Name: name},
	}}
}

// standardSnapshot takes a VolumeSnapshot, starts a claim from it, and deletes all three.
func standardSnapshot(r *trial) {
	ctx, named := r.t.Context(), metav1.ObjectMeta{Name: r.name()}
	claims, snapshots := r.Kube.CoreV1().PersistentVolumeClaims(r.Namespace), r.records.Standard().VolumeSnapshots(r.Namespace)
	source, removeSource := r.create(v1alpha1.VolumeSpec{Claim: &v1alpha1.VolumeClaim{Name: r.name()}})
	_, err := r.sh(ctx, "echo %s >%s/data", r.mark, source.Status.ExportPath)
	require.NoError(r.t, err)

	standard, err := snapshots.Create(ctx, volumeSnapshotOf(source.Spec.Claim.Name, named.Name), metav1.CreateOptions{})
	require.NoError(r.t, err)
	r.alias(string(standard.UID))
	r.until(func(ctx context.Context) error {
		now, err := snapshots.Get(ctx, named.Name, metav1.GetOptions{})
		if err == nil && (now.Status == nil || !ptr.Deref(now.Status.ReadyToUse, false)) {
			return fmt.Errorf("the VolumeSnapshot is %+v", now.Status)
		}
		return err
	})
	_, err = r.sh(ctx, "echo later >%s/data", source.Status.ExportPath)
	require.NoError(r.t, err)

	claim, err := claims.Create(ctx, claimFrom(named.Name, v1alpha1.NFS), metav1.CreateOptions{})
	require.NoError(r.t, err)
	r.alias(string(claim.UID))
	var clone *v1alpha1.Volume
	r.until(func(ctx context.Context) (err error) {
		clone, err = r.records.Volumes(r.Namespace).Get(ctx, api.ProvisionedVolume(v1alpha1.RefTo(claim)).Name, metav1.GetOptions{})
		if err == nil && clone.Status.PersistentVolume == "" {
			return fmt.Errorf("the clone is %+v", clone.Status)
		}
		return err
	})
	r.alias(clone.Status.PersistentVolume)
	data, err := r.sh(ctx, "cat %s/data", clone.Status.ExportPath)
	require.NoError(r.t, err)
	require.Equal(r.t, r.mark, data, "a claim starts as its snapshot was")

	require.NoError(r.t, claims.Delete(ctx, named.Name, metav1.DeleteOptions{}))
	require.NoError(r.t, snapshots.Delete(ctx, named.Name, metav1.DeleteOptions{}))
	removeSource()
}

// takeVolumeSnapshot takes a VolumeSnapshot, overwrites the volume, and starts a claim from the snapshot.
func (l *life) takeVolumeSnapshot(ctx context.Context, volume string, protocol v1alpha1.Protocol) {
	name, sum := volume+"-standard", l.sums[volume]
	claims, snapshots := l.Kube.CoreV1().PersistentVolumeClaims(l.Namespace), l.records.Standard().VolumeSnapshots(l.Namespace)
	record := "snapshot-" + string(declare(ctx, l, snapshots, volumeSnapshotOf(volume, name)).UID)
	l.deleteLater(record, name, snapshots.Delete)
	if !l.awaitRecord(ctx, "VolumeSnapshot", func(ctx context.Context) (phase.Record, error) {
		return l.records.Snapshots(l.Namespace).Get(ctx, record, metav1.GetOptions{})
	}) {
		return
	}
	l.sums[record], l.sums[volume] = sum, l.fill(ctx, volume, 4)

	clone := api.ProvisionedVolume(v1alpha1.RefTo(declare(ctx, l, claims, claimFrom(name, protocol)))).Name
	l.deleteLater(clone, name, claims.Delete)
	if l.awaitRecord(ctx, "claim from a VolumeSnapshot", func(ctx context.Context) (phase.Record, error) { return l.get(ctx, clone) }) {
		l.sums[clone] = sum
	}
}
