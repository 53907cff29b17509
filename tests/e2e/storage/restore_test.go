package storage

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/internal/volume/plan"
)

// backUp saves an object, such as "pvc/data", as a backup tool would, and also leaves out the fields at paths.
func (n *tenant) backUp(object string, paths ...string) string {
	n.t.Helper()
	var saved unstructured.Unstructured
	require.NoError(n.t, saved.UnmarshalJSON([]byte(n.succeeded(n.kubectl("", "get", object, "--output=json")))))
	for _, path := range append(paths, "status", "metadata uid", "metadata resourceVersion", "metadata creationTimestamp", "metadata ownerReferences") {
		unstructured.RemoveNestedField(saved.Object, strings.Fields(path)...)
	}
	text, err := json.Marshal(&saved)
	require.NoError(n.t, err)
	return string(text)
}

// restoreStatus gives a record the status of an earlier one that had its name.
func (n *tenant) restoreStatus(earlier *v1alpha1.Volume) {
	n.t.Helper()
	_, err := records.UpdateStatus(n.ctx(), n.records.Volumes(n.Namespace), n.ref(earlier.Name), func(restored *v1alpha1.Volume) error {
		restored.Status = earlier.Status
		return nil
	})
	require.NoError(n.t, err)
}

// lose removes objects behind Stowage's back, as the loss of etcd would.
func (n *tenant) lose(objects ...string) {
	n.t.Helper()
	for _, object := range objects {
		n.succeeded(n.kubectl("", "patch", object, "--type=merge", "--patch", `{"metadata": {"finalizers": null}}`))
		n.succeeded(n.kubectl("", "delete", object, "--ignore-not-found"))
	}
}

func (n *tenant) awaitSnapshot(name string) (snapshot *v1alpha1.Snapshot) {
	n.t.Helper()
	n.eventually(func(c *assert.CollectT) {
		var err error
		snapshot, err = n.records.Snapshots(n.Namespace).Get(n.t.Context(), name, metav1.GetOptions{})
		require.NoError(c, err)
		assert.Equal(c, v1alpha1.ReasonAvailable, phase.Of(snapshot), "%+v", snapshot.Status.Conditions)
	})
	return snapshot
}

func TestARestoredSnapshotHoldsItsOwnDataOrSaysThatItIsGone(t *testing.T) {
	n := together(t)
	volume := n.made("volume", "create", "data", "--size", "8Mi", "--encrypted", "--no-claim")
	n.sh("echo monday > %s/day", volume.Status.ExportPath)
	monday := n.snapshot("create", "data", "monday")
	n.sh("echo today > %s/day", volume.Status.ExportPath)
	// The second is as a release that noted no dataset ID would have left it.
	backups := []string{n.backUp("snapshot/monday"), n.backUp("snapshot/monday", "metadata annotations "+api.AnnotationDatasetID)}

	for _, backup := range backups {
		n.lose("snapshot/monday")
		n.apply(backup)
		restored := n.awaitSnapshot("monday")
		assert.Equal(t, monday.Status.Dataset, restored.Status.Dataset)
		assert.Equal(t, monday.Status.Content, restored.Status.Content)
	}
	assert.Equal(t, "monday", n.sh("cat %s/day", n.made("snapshot", "restore", "monday", "copy", "--no-claim").Status.ExportPath))

	for _, backup := range backups {
		n.stowage("snapshot", "delete", "monday")
		n.apply(backup)
		n.eventually(func(c *assert.CollectT) {
			assert.Regexp(c, `monday +Failed .*no pool has the dataset of a snapshot`, n.CLI(t, "", "snapshot", "list").Stdout)
		})
	}
}

func TestRestoredVolumesAndClaimsNeverComeBackEmpty(t *testing.T) {
	n := together(t)
	class := n.class(`parameters: {encrypted: "true"}`)
	n.apply(claim("whole", class, "8Mi"), claim("alone", class, "8Mi"))
	whole, alone := n.provisioned("whole"), n.provisioned("alone")
	made := n.made("volume", "create", "made", "--size", "32Mi", "--protocol", "nvme")
	n.awaitBound("made")
	n.sh("echo whole > %s/note; echo alone > %s/note", whole.Status.ExportPath, alone.Status.ExportPath)
	pvOf := func(volume *v1alpha1.Volume) string { return "pv/" + volume.Status.PersistentVolume }
	records := []string{n.backUp("volume/" + whole.Name), n.backUp("volume/made")}
	// The PV names a claim by a UID that is gone, so it will look released, and its policy is Delete.
	pv, wholeClaim := n.backUp(pvOf(whole)), n.backUp("pvc/whole")
	// A backup tool that does not restore a PV has its claim provisioned again.
	aloneClaim := n.backUp("pvc/alone", "spec volumeName",
		"metadata annotations pv.kubernetes.io/bind-completed", "metadata annotations pv.kubernetes.io/bound-by-controller")
	assert.Contains(t, n.kubectl(strings.Replace(records[0], `"name":"`+whole.Name, `"name":"copy`, 1), "create", "--validate=false", "--filename", "-").Stdout, "created")
	n.awaitVolume("copy", stalled("belongs to "+n.Namespace+"/"+whole.Name))

	n.lose("volume/"+whole.Name, "volume/"+alone.Name, "volume/made")
	n.succeeded(n.kubectl("", "delete", "pvc", "--all"))
	for _, volume := range []*v1alpha1.Volume{whole, alone, made} {
		n.succeeded(n.kubectl("", "delete", pvOf(volume), "--ignore-not-found"))
	}
	n.sh("zfs unmount -u %s", whole.Status.Dataset)
	n.stowage("sweep")

	n.apply(records...)
	n.awaitVolume(whole.Name, stalled("waits for its claim"))
	n.apply(pv)
	n.eventually(func(c *assert.CollectT) {
		assert.Equal(c, corev1.VolumeReleased, n.persistentVolume(whole).Status.Phase)
	})
	n.apply(wholeClaim, aloneClaim)

	for name, before := range map[string]*v1alpha1.Volume{"whole": whole, "alone": alone, "made": made} {
		assert.Equal(t, before.Status.PersistentVolume, n.awaitBound(name).Spec.VolumeName)
	}
	assert.Equal(t, "whole\nalone", n.sh("cat %s/note %s/note", n.volume(whole.Name).Status.ExportPath, n.provisioned("alone").Status.ExportPath))
	assert.True(t, n.volume("made").Status.Blank, "it has never been formatted")
	n.start(n.pod("user", "whole", "made"))
	assert.Equal(t, "whole", n.in("user", "cp /whole/note /made; cat /made/note"))
	assert.Equal(t, "off", n.property(made.Status.Dataset, "dev.stowage:blank"))

	// Its reclaim policy applies again.
	n.awaitVolume(whole.Name, func(c *assert.CollectT, volume *v1alpha1.Volume) { assert.True(c, plan.Created(volume)) })
	// To restore the PV once more is not to release it.
	n.apply(pv)
	n.eventually(func(c *assert.CollectT) {
		assert.Equal(c, n.awaitBound("whole").UID, n.persistentVolume(whole).Spec.ClaimRef.UID)
	})
	assert.Nil(t, n.volume(whole.Name).DeletionTimestamp)
	n.deletePods("user")
	n.deleteClaim("whole")
	n.awaitGone(whole)
}

func TestRestoredVolumesWithTheirStatusDoNotEndWithAPVThatLooksReleased(t *testing.T) {
	n := together(t)
	n.apply(claim("data", "stowage-nfs", "8Mi"))
	volume := n.awaitVolume(n.provisioned("data").Name, func(c *assert.CollectT, volume *v1alpha1.Volume) { assert.True(c, plan.Created(volume)) })
	n.sh("echo kept > %s/note", volume.Status.ExportPath)
	pvName := "pv/" + volume.Status.PersistentVolume
	record, pv, saved := n.backUp("volume/"+volume.Name), n.backUp(pvName), n.backUp("pvc/data")
	n.lose("volume/" + volume.Name)
	n.deleteClaim("data")
	n.succeeded(n.kubectl("", "delete", pvName, "--ignore-not-found"))

	n.apply(record)
	n.restoreStatus(volume)
	n.apply(pv)
	n.eventually(func(c *assert.CollectT) {
		assert.Equal(c, corev1.VolumeReleased, n.persistentVolume(volume).Status.Phase)
	})
	n.awaitVolume(volume.Name, stalled("waits for its claim"))
	n.apply(saved)

	n.awaitBound("data")
	n.awaitVolume(volume.Name, func(c *assert.CollectT, volume *v1alpha1.Volume) { assert.True(c, plan.Created(volume)) })
	assert.Equal(t, "kept", n.sh("cat %s/note", volume.Status.ExportPath))
	n.deleteClaim("data")
	n.awaitGone(volume)
}

func TestRestoredCopyOfALiveVolumeGainsNothingFromItsStatus(t *testing.T) {
	n := together(t)
	volume, trial := n.made("volume", "create", "data", "--size", "8Mi", "--no-claim"), newTenant(t)
	refused := func() { trial.awaitVolume("data", stalled("belongs to "+n.ref("data").String())) }
	trial.apply(n.backUp("volume/data", "metadata namespace"))
	refused()

	trial.restoreStatus(volume)
	refused()
	trial.succeeded(trial.kubectl("", "delete", "volume/data"))

	assert.Contains(t, n.datasets(), volume.Status.Dataset)
}
