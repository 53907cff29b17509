package chaos

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/tests/lab/storagehost"
)

func zfsScenarios() []scenario {
	scenarios := []scenario{
		{name: "a volume", play: plainVolume},
		{name: "a volume that grows", play: growingVolume},
		{name: "a refused volume", play: refusedVolume},
		{name: "a snapshot", play: snapshotAndClone},
		{name: "a backup", play: backupAndRestore},
		{name: "a refused backup", play: refusedBackup},
		{name: "a schedule", play: scheduledSnapshot},
		{name: "a VolumeSnapshot", play: standardSnapshot},
		{name: "a rollback", play: rollback},
		{name: "a move", play: movedVolume},
		{name: "a canceled move", play: canceledMove},
		{name: "a drain", play: drainedOwner, alone: true},
		{name: "an import", play: importedVolume},
		{name: "a claim", play: provisionedClaim},
		{name: "an attachment", play: attachment},
		{name: "an adoption", play: adoption},
		{name: "a leaked dataset", play: leakedDataset},
	}
	// Its four emulated Pods take longer than all of the above.
	if *sample == 0 {
		scenarios = append(scenarios, scenario{name: "a task with checkpoints", play: taskOn("checkpoints", false)})
	}
	for i := range scenarios {
		scenarios[i].slow, scenarios[i].onHost = true, true
	}
	return scenarios
}

// create makes a volume, and returns it with the function that deletes it.
func (r *trial) create(spec v1alpha1.VolumeSpec) (volume *v1alpha1.Volume, remove func()) {
	r.t.Helper()
	request := r.volume(r.name(), spec)
	r.must(func(ctx context.Context) (err error) {
		volume, err = r.Client.CreateVolume(ctx, request)
		return err
	})
	r.alias(string(volume.UID))
	return volume, func() { r.must(func(ctx context.Context) error { return r.Client.DeleteVolume(ctx, request.Ref) }) }
}

// refused returns nil for the refusal that says text.
func refused(err error, text string) error {
	if err != nil && strings.Contains(err.Error(), text) {
		return nil
	}
	return fmt.Errorf("want a refusal that says %q, and got: %w", text, err)
}

func plainVolume(r *trial) {
	_, remove := r.create(v1alpha1.VolumeSpec{Encrypted: true, Claim: &v1alpha1.VolumeClaim{Name: r.name()}})
	r.call(api.WorkflowListVolumes, api.RecordQuery{Namespace: r.Namespace})
	r.call(api.WorkflowListSnapshots, api.RecordQuery{Namespace: r.Namespace})
	r.call(api.WorkflowListStorageNodes, nil)
	remove()
}

func growingVolume(r *trial) {
	volume, remove := r.create(v1alpha1.VolumeSpec{Claim: &v1alpha1.VolumeClaim{Name: r.name()}})
	expand := func(ctx context.Context, size string) error {
		_, err := r.Client.ExpandVolume(ctx, r.ref(volume.Name), resource.MustParse(size))
		return err
	}
	r.must(func(ctx context.Context) error { return expand(ctx, "16Mi") })
	r.must(func(ctx context.Context) error { return refused(expand(ctx, "1Pi"), "overcommit") })
	r.must(func(ctx context.Context) error {
		_, err := r.Client.SetVolumeCompression(ctx, r.ref(volume.Name), "zstd")
		return err
	})
	remove()
}

func refusedVolume(r *trial) {
	request := r.volume(r.name(), v1alpha1.VolumeSpec{Claim: &v1alpha1.VolumeClaim{Name: "operators"}})
	r.must(func(ctx context.Context) error {
		_, err := r.Client.CreateVolume(ctx, request)
		return refused(err, "operators already exists")
	})
	snapshot := api.SnapshotRequest{Ref: r.ref(r.name()), Spec: v1alpha1.SnapshotSpec{Volume: "imported"}}
	r.must(func(ctx context.Context) error {
		_, err := r.Client.CreateSnapshot(ctx, snapshot)
		return refused(err, "cannot be snapshotted")
	})
}

func snapshotAndClone(r *trial) {
	source, removeSource := r.create(v1alpha1.VolumeSpec{Encrypted: true})
	_, err := r.sh(r.t.Context(), "echo %s >%s/data", r.mark, source.Status.ExportPath)
	require.NoError(r.t, err)
	snapshot := api.SnapshotRequest{Ref: r.ref(r.name()), Spec: v1alpha1.SnapshotSpec{Volume: source.Name}}
	r.must(func(ctx context.Context) error {
		_, err := r.Client.CreateSnapshot(ctx, snapshot)
		return err
	})
	clone, removeClone := r.create(v1alpha1.VolumeSpec{Source: &v1alpha1.VolumeSource{Snapshot: snapshot.Ref.Name}})
	removeSource()
	r.must(func(ctx context.Context) error { return r.Client.DeleteSnapshot(ctx, snapshot.Ref) })
	data, err := r.sh(r.t.Context(), "cat %s/data", clone.Status.ExportPath)
	require.NoError(r.t, err)
	require.Equal(r.t, r.mark, data, "a clone outlives its source")
	// The source's key stays until a sweep finds that its dataset has gone with the clone.
	r.sweeps.Lock()
	defer r.sweeps.Unlock()
	removeClone()
	r.sweepUntilClean()
}

func rollback(r *trial) {
	volume, remove := r.create(v1alpha1.VolumeSpec{})
	first, later := r.ref(r.name()), r.ref(r.name())
	for _, snapshot := range []v1alpha1.Ref{first, later} {
		_, err := r.sh(r.t.Context(), "echo %s >%s/data", snapshot.Name, volume.Status.ExportPath)
		require.NoError(r.t, err)
		r.must(func(ctx context.Context) error {
			_, err := r.Client.CreateSnapshot(ctx, api.SnapshotRequest{Ref: snapshot, Spec: v1alpha1.SnapshotSpec{Volume: volume.Name}})
			return err
		})
	}
	r.must(func(ctx context.Context) error {
		_, err := r.Client.RollBackVolume(ctx, api.RollbackRequest{Volume: r.ref(volume.Name), Snapshot: first.Name, DeleteSnapshots: []string{later.Name}})
		return err
	})
	data, err := r.sh(r.t.Context(), "cat %s/data", volume.Status.ExportPath)
	require.NoError(r.t, err)
	require.Equal(r.t, first.Name, data)
	r.must(func(ctx context.Context) error { return r.Client.DeleteSnapshot(ctx, first) })
	remove()
}

func adoption(r *trial) {
	id, snapshotID := uuid.NewUUID(), uuid.NewUUID()
	r.alias(string(id))
	_, err := r.sh(r.t.Context(), `zfs create -o refquota=8M -o dev.stowage:uid=%[1]s -o dev.stowage:record=gone/%[3]s tank/csi/%[1]s
zfs snapshot -o dev.stowage:uid=%[2]s -o dev.stowage:record=gone/%[3]s tank/csi/%[1]s@%[2]s`, id, snapshotID, r.mark)
	require.NoError(r.t, err)
	r.call(api.WorkflowListRetained, "")
	adopt := func(ctx context.Context, name, claim string) error {
		_, err := r.Client.CreateVolume(ctx, api.VolumeRequest{Ref: r.ref(name), Adopt: id, Spec: v1alpha1.VolumeSpec{Claim: &v1alpha1.VolumeClaim{Name: claim}}})
		return err
	}
	volume, snapshot := r.name(), api.SnapshotRequest{Ref: r.ref(r.name()), Adopt: snapshotID}
	r.must(func(ctx context.Context) error {
		return refused(adopt(ctx, volume, "operators"), "operators already exists")
	})
	r.must(func(ctx context.Context) error { return adopt(ctx, volume, volume) })
	r.must(func(ctx context.Context) error {
		_, err := r.Client.CreateSnapshot(ctx, snapshot)
		return err
	})
	r.must(func(ctx context.Context) error { return r.Client.DeleteSnapshot(ctx, snapshot.Ref) })
	r.must(func(ctx context.Context) error { return r.Client.DeleteVolume(ctx, r.ref(volume)) })
}

func importedVolume(r *trial) {
	request := r.importOf(r.name())
	dataset := request.Spec.ImportPath
	_, err := r.sh(r.t.Context(), "zfs create %[1]s; echo theirs >/srv/%[1]s/data", dataset)
	require.NoError(r.t, err)
	taken := request
	taken.Spec.Claim = &v1alpha1.VolumeClaim{Name: "operators"}
	r.must(func(ctx context.Context) error {
		_, err := r.Client.ImportVolume(ctx, taken)
		return refused(err, "operators already exists")
	})
	r.must(func(ctx context.Context) error {
		_, err := r.Client.ImportVolume(ctx, request)
		return err
	})
	r.must(func(ctx context.Context) error { return r.Client.DeleteVolume(ctx, request.Ref) })
	r.until(func(ctx context.Context) error {
		if _, err := r.sh(ctx, "grep -q theirs /srv/%s/data", dataset); err != nil {
			return err
		}
		return r.host.Destroy(ctx, dataset)
	})
}

func provisionedClaim(r *trial) {
	ctx, named := r.t.Context(), metav1.ObjectMeta{Name: r.name()}
	claims, classes := r.Kube.CoreV1().PersistentVolumeClaims(r.Namespace), r.Kube.StorageV1().VolumeAttributesClasses()
	_, err := classes.Create(ctx, &storagev1.VolumeAttributesClass{
		ObjectMeta: named, DriverName: api.Driver, Parameters: map[string]string{"compression": "zstd"},
	}, metav1.CreateOptions{})
	require.NoError(r.t, err)
	defer func() { require.NoError(r.t, classes.Delete(ctx, named.Name, metav1.DeleteOptions{})) }()
	claim, err := claims.Create(ctx, &corev1.PersistentVolumeClaim{ObjectMeta: named, Spec: corev1.PersistentVolumeClaimSpec{
		StorageClassName: new("stowage-nfs"), AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("8Mi")}},
	}}, metav1.CreateOptions{})
	require.NoError(r.t, err)
	r.alias(string(claim.UID))
	until := func(holds func() bool) {
		r.until(func(ctx context.Context) (err error) {
			if claim, err = claims.Get(ctx, named.Name, metav1.GetOptions{}); err == nil && !holds() {
				return fmt.Errorf("the claim is %+v", claim.Status)
			}
			return err
		})
	}
	until(func() bool { return claim.Status.Phase == corev1.ClaimBound })
	r.alias(claim.Spec.VolumeName)
	_, err = claims.Patch(ctx, named.Name, types.MergePatchType, fmt.Appendf(nil, `{"spec": {"volumeAttributesClassName": %q}}`, named.Name), metav1.PatchOptions{})
	require.NoError(r.t, err)
	until(func() bool { return claim.Status.CurrentVolumeAttributesClassName != nil })
	// The node's plugin says that it is full, as it does once kubelet has measured a Pod's volume.
	volume, volumes := api.ProvisionedVolume(v1alpha1.RefTo(claim)), r.records.Volumes(r.Namespace)
	_, err = volumes.Patch(ctx, volume.Name, types.MergePatchType, []byte(`{"spec": {"autoGrow": {"limit": "12Mi"}}}`), metav1.PatchOptions{})
	require.NoError(r.t, err)
	_, err = volumes.Patch(ctx, volume.Name, types.MergePatchType, []byte(`{"status": {"fullBytes": 8000000}}`), metav1.PatchOptions{}, "status")
	require.NoError(r.t, err)
	until(func() bool { return claim.Status.Capacity.Storage().String() == "12Mi" })
	require.NoError(r.t, claims.Delete(ctx, named.Name, metav1.DeleteOptions{}))
}

// attach asks as Kubernetes would for a Pod, which would take far longer to start.
func (r *trial) attach(volume *v1alpha1.Volume) (detach func()) {
	ctx, name, attachments := r.t.Context(), r.name(), r.Kube.StorageV1().VolumeAttachments()
	_, err := attachments.Create(ctx, &storagev1.VolumeAttachment{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: storagev1.VolumeAttachmentSpec{
		Attacher: api.Driver, NodeName: storagehost.Node, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &volume.Status.PersistentVolume},
	}}, metav1.CreateOptions{})
	require.NoError(r.t, err)
	until := func(want func(*storagev1.VolumeAttachment, error) bool) {
		r.until(func(ctx context.Context) error {
			if now, err := attachments.Get(ctx, name, metav1.GetOptions{}); !want(now, err) {
				return fmt.Errorf("the attachment is %+v: %w", now.Status, err)
			}
			return nil
		})
	}
	until(func(now *storagev1.VolumeAttachment, _ error) bool { return now.Status.Attached })
	return func() {
		require.NoError(r.t, attachments.Delete(ctx, name, metav1.DeleteOptions{}))
		until(func(_ *storagev1.VolumeAttachment, err error) bool {
			return err != nil && records.IgnoreNotFound(err) == nil
		})
	}
}

func attachment(r *trial) {
	volume, remove := r.create(v1alpha1.VolumeSpec{Protocol: v1alpha1.NVMe, Claim: &v1alpha1.VolumeClaim{Name: r.name()}})
	detach := r.attach(volume)
	// The node's plugin adds an address, as it does on a network just for storage.
	const address = "192.0.2.1"
	_, err := records.UpdateStatus(r.t.Context(), r.records.Volumes(volume.Namespace), v1alpha1.RefTo(volume), func(volume *v1alpha1.Volume) error {
		granted := &volume.Status.Attachments[0]
		granted.Addresses = append(granted.Addresses, address)
		return nil
	})
	require.NoError(r.t, err)
	r.until(func(ctx context.Context) error {
		if now, err := r.records.Volumes(volume.Namespace).Get(ctx, volume.Name, metav1.GetOptions{}); !slices.Contains(now.Status.AdmittedAddresses, address) {
			return fmt.Errorf("the volume admits %v: %w", now.Status.AdmittedAddresses, err)
		}
		return nil
	})
	detach()
	remove()
}

func leakedDataset(r *trial) {
	r.sweeps.Lock()
	defer r.sweeps.Unlock()
	_, err := r.sh(r.t.Context(), "%s", r.unrecorded(string(uuid.NewUUID()), r.name(), r.ID))
	require.NoError(r.t, err)
	r.sweepUntilClean()
}
