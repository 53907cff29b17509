package helm_test

import (
	"testing"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/assert"

	"github.com/stowage-dev/stowage/api"
)

func TestTheSnapshotClassAndItsRightsComeOnlyWithVolumesAndTheCRDs(t *testing.T) {
	const (
		crds, name = "--api-versions=snapshot.storage.k8s.io/v1/VolumeSnapshotClass", "VolumeSnapshotClass/stowage"
		isDefault  = "snapshot.storage.kubernetes.io/is-default-class"
	)
	manifests := render(t, twoOwners, crds)
	class := decode[snapshotv1.VolumeSnapshotClass](t, manifests, name)
	assert.Equal(t, []string{api.Driver, "Delete", "true"}, []string{class.Driver, string(class.DeletionPolicy), class.Annotations[isDefault]})
	assert.Contains(t, writes(t, manifests, "stowage-cluster"), "update volumesnapshotcontents/status []")

	class = decode[snapshotv1.VolumeSnapshotClass](t,
		render(t, twoOwners+"volumeSnapshots: {enabled: true, deletionPolicy: Retain, default: false, labels: {backup: nightly}}"), name)
	assert.Equal(t, []string{"Retain", "false", "nightly"}, []string{string(class.DeletionPolicy), class.Annotations[isDefault], class.Labels["backup"]})
	assert.Contains(t, render(t, twoOwners+"volumeSnapshots: null", crds), name, "as under --reuse-values")

	for _, without := range []map[string]string{render(t, twoOwners), render(t, "", crds), render(t, twoOwners+"volumeSnapshots: {enabled: false}", crds)} {
		assert.NotContains(t, without, name)
		assert.Empty(t, named(without, "volumesnapshots"))
	}
}
