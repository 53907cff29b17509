package storage

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// volumeSnapshot is a VolumeSnapshot of a claim. With no class, it gets the default one.
func volumeSnapshot(name, claim, class string) string {
	if class != "" {
		class = "volumeSnapshotClassName: " + class
	}
	return fmt.Sprintf("apiVersion: snapshot.storage.k8s.io/v1\nkind: VolumeSnapshot\nmetadata: {name: %s}\nspec: {source: {persistentVolumeClaimName: %s}, %s}", name, claim, class)
}

func fromVolumeSnapshot(name string) string {
	return "dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: " + name + "}"
}

// annotated gives a claim's manifest the dataset ID of a volume, as a backup of that volume's claim has it.
func annotated(claim string, volume *v1alpha1.Volume) string {
	return strings.Replace(claim, "metadata: {", fmt.Sprintf("metadata: {annotations: {%s: %s}, ", api.AnnotationDatasetID, volume.DatasetID()), 1)
}

// snapshotClass makes a VolumeSnapshotClass for the test. fields holds all but its driver.
func (n *tenant) snapshotClass(fields string) string {
	n.t.Helper()
	name := harness.Name("zfs")
	n.Apply(n.t, fmt.Sprintf("apiVersion: snapshot.storage.k8s.io/v1\nkind: VolumeSnapshotClass\nmetadata: {name: %s}\ndriver: %s\n%s", name, api.Driver, fields))
	return name
}

// bindHandle makes a VolumeSnapshot for a snapshot that exists, as an administrator would.
func (n *tenant) bindHandle(name, handle string, policy snapshotv1.DeletionPolicy) {
	n.t.Helper()
	n.Apply(n.t, fmt.Sprintf(`apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotContent
metadata: {name: %[1]s-%[2]s}
spec: {driver: %[3]s, deletionPolicy: %[4]s, source: {snapshotHandle: %[5]q}, volumeSnapshotRef: {namespace: %[1]s, name: %[2]s}}
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshot
metadata: {name: %[2]s}
spec: {source: {volumeSnapshotContentName: %[1]s-%[2]s}}`, n.Namespace, name, api.Driver, policy, handle))
}

func (n *tenant) awaitVolumeSnapshot(name string, check func(*assert.CollectT, *snapshotv1.VolumeSnapshotStatus)) (standard *snapshotv1.VolumeSnapshot) {
	n.t.Helper()
	n.eventually(func(c *assert.CollectT) {
		var err error
		standard, err = n.records.Standard().VolumeSnapshots(n.Namespace).Get(n.t.Context(), name, metav1.GetOptions{})
		require.NoError(c, err)
		require.NotNil(c, standard.Status)
		check(c, standard.Status)
	})
	return standard
}

func (n *tenant) awaitSnapshotError(name, text string) {
	n.t.Helper()
	n.awaitVolumeSnapshot(name, func(c *assert.CollectT, status *snapshotv1.VolumeSnapshotStatus) {
		require.NotNil(c, status.Error)
		assert.Contains(c, *status.Error.Message, text)
		assert.Equal(c, new(false), status.ReadyToUse)
	})
}

// taken is a VolumeSnapshot that is ready, with what lies beneath it.
type taken struct {
	*snapshotv1.VolumeSnapshotStatus
	content, handle string
	record          *v1alpha1.Snapshot
}

func (n *tenant) awaitTaken(name string) taken {
	n.t.Helper()
	status := n.awaitVolumeSnapshot(name, func(c *assert.CollectT, status *snapshotv1.VolumeSnapshotStatus) {
		assert.Nil(c, status.Error)
		assert.Equal(c, new(true), status.ReadyToUse)
	}).Status
	content, err := n.records.Standard().VolumeSnapshotContents().Get(n.ctx(), *status.BoundVolumeSnapshotContentName, metav1.GetOptions{})
	require.NoError(n.t, err)
	handle, err := api.ParseVolumeHandle(*content.Status.SnapshotHandle)
	require.NoError(n.t, err)
	return taken{VolumeSnapshotStatus: status, content: content.Name, handle: *content.Status.SnapshotHandle, record: n.awaitSnapshot(handle.Name)}
}

// remove deletes objects, and waits until they have gone.
func (n *tenant) remove(objects ...string) {
	n.t.Helper()
	n.succeeded(n.kubectl("", append([]string{"delete", "--timeout", harness.Patience.String()}, objects...)...))
}

func (n *tenant) names(kinds string) string {
	return n.succeeded(n.kubectl("", "get", kinds, "--output=name"))
}

func TestAVolumeSnapshotOfEitherProtocolStartsAClaimAndIsDestroyedWhenDeleted(t *testing.T) {
	n := together(t)
	// The copies are asked for before their sources exist.
	n.apply(claim("files", "stowage-nfs", "8Mi"), claim("files-copy", "stowage-nfs", "8Mi", fromVolumeSnapshot("files")),
		claim("raw", "stowage-nvme", "8Mi", "volumeMode: Block"), claim("raw-copy", "stowage-nvme", "8Mi", "volumeMode: Block", fromVolumeSnapshot("raw")))
	files, raw := n.provisioned("files"), n.provisioned("raw")
	write := func(day string) {
		n.sh("echo %[1]s > %[2]s/day; echo %[1]s | dd of=/dev/zvol/%[3]s conv=fsync", day, files.Status.ExportPath, raw.Status.Dataset)
	}
	n.stowage("snapshot", "create", files.Name, "sunday")
	write("monday")
	n.apply(volumeSnapshot("files", "files", ""), volumeSnapshot("raw", "raw", "stowage"))
	snapshots := []taken{n.awaitTaken("files"), n.awaitTaken("raw")}
	write("friday")

	for i, source := range []*v1alpha1.Volume{files, raw} {
		assert.Equal(t, source.Status.Dataset+"@"+string(snapshots[i].record.UID), snapshots[i].record.Status.Dataset)
		assert.Equal(t, "8Mi", snapshots[i].RestoreSize.String())
		assert.WithinDuration(t, source.CreationTimestamp.Time, snapshots[i].CreationTime.Time, time.Hour)
	}
	assert.Contains(t, n.refused("snapshot", "delete", snapshots[0].record.Name), "is in use by the VolumeSnapshot files")
	_, err := n.Client.RollBackVolume(n.ctx(), api.RollbackRequest{Volume: n.ref(files.Name), Snapshot: "sunday", DeleteSnapshots: []string{snapshots[0].record.Name}})
	assert.ErrorContains(t, err, "is in use by the VolumeSnapshot files")
	n.stowage("snapshot", "delete", "sunday")
	filesCopy, rawCopy := n.provisioned("files-copy"), n.provisioned("raw-copy")

	n.succeeded(n.kubectl("", "delete", "--wait=false", "snapshots.stowage.dev", snapshots[0].record.Name))
	n.eventually(func(c *assert.CollectT) {
		assert.Contains(c, n.kubectl("", "get", "snapshots.stowage.dev", snapshots[0].record.Name).Stdout, "goes once that is deleted")
	})
	assert.Contains(t, n.refused("snapshot", "delete", snapshots[0].record.Name), "is in use by the VolumeSnapshot files")
	n.apply(claim("late-copy", "stowage-nfs", "8Mi", fromVolumeSnapshot("files")))
	assert.Equal(t, "monday", n.sh("cat %s/day", n.provisioned("late-copy").Status.ExportPath), "its deletion waits for the VolumeSnapshot")

	n.remove("volumesnapshot/files", "volumesnapshot/raw")
	assert.Empty(t, n.names("snapshots.stowage.dev"))
	assert.NotRegexp(t, snapshots[0].content+"|"+snapshots[1].content, n.names("volumesnapshotcontents"))
	assert.Equal(t, "monday\nmonday", n.sh("cat %s/day; head -c 6 /dev/zvol/%s", filesCopy.Status.ExportPath, rawCopy.Status.Dataset))
	n.remove("pvc/files-copy", "pvc/raw-copy", "pvc/late-copy")
	n.eventually(func(c *assert.CollectT) {
		assert.NotRegexp(c, snapshots[0].record.Status.Dataset+"|"+snapshots[1].record.Status.Dataset, n.datasets())
	})
}

func TestSnapshotsOfTheStandardAPIServeAPodOnEitherProtocol(t *testing.T) {
	n := together(t)
	n.apply(claim("files", n.class(`parameters: {encrypted: "true"}`), "8Mi"), claim("disk", "stowage-nvme", "32Mi"))
	n.awaitBound("files")
	n.awaitBound("disk")
	n.start(n.pod("writer", "files", "disk"))
	n.in("writer", "echo monday | tee /files/day > /disk/day; sync")
	n.apply(volumeSnapshot("files", "files", ""), volumeSnapshot("disk", "disk", ""))
	n.awaitTaken("files")
	n.awaitTaken("disk")
	n.in("writer", "echo friday | tee /files/day > /disk/day; sync")

	n.apply(claim("old-files", n.class(waitForConsumer), "8Mi", fromVolumeSnapshot("files")), claim("old-disk", "stowage-nvme", "64Mi", fromVolumeSnapshot("disk")))
	n.awaitBound("old-disk")
	n.start(n.pod("reader", "old-files", "old-disk"))
	assert.Equal(t, "monday\nmonday", n.in("reader", "cat /old-files/day /old-disk/day"))
	assert.True(t, n.provisioned("old-files").Spec.Encrypted)
}

func TestSnapshotsFollowTheirDeletionPolicyAndARetainedOneOutlivesItsNamespace(t *testing.T) {
	n := together(t)
	n.apply(claim("data", "stowage-nfs", "8Mi"))
	volume := n.provisioned("data")
	n.sh("echo monday > %s/day", volume.Status.ExportPath)
	retain := n.snapshotClass("deletionPolicy: Retain")
	n.apply(volumeSnapshot("loose", "data", retain), volumeSnapshot("kept", "data", retain), volumeSnapshot("scrap", "data", ""))
	loose, kept, scrap := n.awaitTaken("loose"), n.awaitTaken("kept"), n.awaitTaken("scrap")

	n.remove("volumesnapshot/loose")
	n.remove("volumesnapshotcontent/" + loose.content)
	assert.Equal(t, loose.record.UID, n.awaitSnapshot(loose.record.Name).UID)

	n.deleteNamespace()
	assert.Equal(t, map[string]string{loose.record.Name: loose.record.Status.Dataset, kept.record.Name: kept.record.Status.Dataset}, n.retained())
	assert.NotContains(t, n.datasets(), scrap.record.Status.Dataset)
	n.eventually(func(c *assert.CollectT) {
		assert.Regexp(c, "^false .*has been deleted", n.kubectl("", "get", "volumesnapshotcontent", kept.content, "--output=jsonpath={.status.readyToUse} {.status.error.message}").Stdout)
	})
	n.remove("volumesnapshotcontent/" + kept.content)

	// A backup tool restores the claim with its annotations, and gives it the snapshot as its source.
	n.succeeded(n.kubectl("", "create", "namespace", n.Namespace))
	n.bindHandle("kept", kept.handle, snapshotv1.VolumeSnapshotContentDelete)
	n.bindHandle("loose", loose.handle, snapshotv1.VolumeSnapshotContentDelete)
	n.apply(annotated(claim("data", "stowage-nfs", "8Mi", fromVolumeSnapshot("kept")), volume))
	restored := n.provisioned("data")
	assert.Equal(t, "monday", n.sh("cat %s/day", restored.Status.ExportPath))
	assert.EqualValues(t, restored.UID, n.awaitBound("data").Annotations[api.AnnotationDatasetID])

	n.awaitTaken("loose")
	n.remove("volumesnapshot/kept", "volumesnapshot/loose", "pvc/data")
	n.eventually(func(c *assert.CollectT) { assert.NotRegexp(c, string(volume.UID), n.datasets()) })
}

func TestSnapshotsOfAnotherNamespaceAreNeitherRestoredNorDeletedAndEachRefusalShows(t *testing.T) {
	n := together(t)
	other := newTenant(t)
	n.apply(claim("data", "stowage-nfs", "8Mi"))
	n.awaitBound("data")
	n.apply(volumeSnapshot("mine", "data", ""), volumeSnapshot("typo", "data", n.snapshotClass("deletionPolicy: Delete\nparameters: {quiesce: always}")))
	mine := n.awaitTaken("mine")

	refusals := map[string]struct{ handle, says string }{
		"foreign":   {mine.handle, "cannot serve a VolumeSnapshot of " + other.Namespace},
		"renamed":   {other.Namespace + "/renamed/" + string(mine.record.UID), "belongs to " + n.Namespace},
		"absent":    {other.Namespace + "/absent/" + string(mine.record.Status.Content.VolumeUID), "no pool has the dataset of a snapshot"},
		"malformed": {"tank@monday", "must be NAMESPACE/NAME/DATASET_ID"},
	}
	for name, refusal := range refusals {
		other.bindHandle(name, refusal.handle, snapshotv1.VolumeSnapshotContentDelete)
		other.apply(claim(name, "stowage-nfs", "8Mi", fromVolumeSnapshot(name)))
	}
	other.apply(volumeSnapshot("forged", "nothing", "stowage"))
	other.awaitSnapshotError("forged", "cannot get claim")
	other.succeeded(other.kubectl("", "patch", "volumesnapshot/forged", "--subresource=status", "--type=merge",
		"--patch", fmt.Sprintf(`{"status": {"readyToUse": true, "boundVolumeSnapshotContentName": %q}}`, mine.content)))
	other.apply(claim("forged", "stowage-nfs", "8Mi", fromVolumeSnapshot("forged")))

	n.awaitSnapshotError("typo", `unknown parameter "quiesce"`)
	other.awaitEvent("forged", "which is not bound to it")
	for name, refusal := range refusals {
		other.awaitSnapshotError(name, refusal.says)
		other.awaitEvent(name, refusal.says)
	}
	assert.Empty(t, other.names("volumes.stowage.dev,snapshots.stowage.dev"))

	other.deleteNamespace()
	assert.NotContains(t, n.names("volumesnapshotcontents"), other.Namespace)
	assert.Equal(t, mine.record.UID, n.awaitTaken("mine").record.UID)
	assert.Contains(t, n.datasets(), mine.record.Status.Dataset)
	n.remove("volumesnapshot/typo", "volumesnapshot/mine")
}

func TestSnapshotsCanBeDeletedWhoseContentNamesAVolumeSnapshotThatIsGone(t *testing.T) {
	n := together(t)
	n.create("data", "8Mi", v1alpha1.VolumeSpec{})
	monday := n.snapshot("create", "data", "monday")
	n.apply(fmt.Sprintf(`apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotContent
metadata: {name: %[1]s}
spec: {driver: %[2]s, deletionPolicy: Retain, source: {snapshotHandle: %[3]q}, volumeSnapshotRef: {namespace: %[1]s, name: gone, uid: %[4]s}}`,
		n.Namespace, api.Driver, api.VolumeHandle(v1alpha1.RefTo(monday)), monday.UID))
	n.cleanup(func(ctx context.Context) error {
		contents := n.records.Standard().VolumeSnapshotContents()
		err := contents.Delete(ctx, n.Namespace, metav1.DeleteOptions{})
		if err == nil {
			_, err = contents.Patch(ctx, n.Namespace, types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`), metav1.PatchOptions{})
		}
		return records.IgnoreNotFound(err)
	})
	n.eventually(func(c *assert.CollectT) {
		assert.Equal(c, "true", n.kubectl("", "get", "volumesnapshotcontent", n.Namespace, "--output=jsonpath={.status.readyToUse}").Stdout)
	})
	n.remove("snapshots.stowage.dev/monday")
	assert.NotContains(t, n.datasets(), monday.Status.Dataset)
}

func TestSnapshotsThatATaskOwnsServeNoVolumeSnapshot(t *testing.T) {
	n := together(t)
	n.create("data", "8Mi", v1alpha1.VolumeSpec{})
	checkpoint := n.snapshot("create", "data", "checkpoint")
	// The task is another installation's, so that no sweep collects its snapshot.
	task := payload.Owner{TaskID: "sorting", Installation: "elsewhere"}
	n.succeeded(n.kubectl("", "patch", "snapshots.stowage.dev/checkpoint", "--type=merge", "--patch", fmt.Sprintf(
		`{"metadata": {"labels": {%q: %q, %q: %q}, "annotations": {%q: %q}}}`,
		api.LabelTaskID, task.TaskID, api.LabelInstallation, task.Installation, api.AnnotationMaker, task.Maker())))

	n.bindHandle("bound", api.VolumeHandle(v1alpha1.RefTo(checkpoint)), snapshotv1.VolumeSnapshotContentRetain)
	n.awaitSnapshotError("bound", "is a checkpoint, which task sorting may delete")
	n.remove("volumesnapshot/bound")
}
