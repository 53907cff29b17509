package upgrade

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/volume/phase"
)

// volume waits until a volume is available, and returns it.
func (s site) volume(t *testing.T, name string) (volume *v1alpha1.Volume) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		var err error
		volume, err = s.records.Volumes(s.Namespace).Get(t.Context(), name, metav1.GetOptions{})
		require.NoError(c, err)
		assert.Equal(c, v1alpha1.ReasonAvailable, phase.Of(volume), "the volume %s: %+v", name, volume.Status)
	})
	return volume
}

// onData runs a script on the storage host, in which $data is a file on a volume, or its device.
func (s site) onData(t *testing.T, name, script string) string {
	t.Helper()
	volume := s.volume(t, name)
	data := "mountpoint -q " + volume.Status.ExportPath + "; data=" + volume.Status.ExportPath + "/data"
	if volume.Spec.Protocol == v1alpha1.NVMe {
		data = "data=/dev/zvol/" + volume.Status.Dataset + "; test -b $data"
	}
	return s.sh(t, data+"; "+script)
}

func (s site) write(t *testing.T, volume, line string) {
	t.Helper()
	s.onData(t, volume, "echo "+line+" | dd of=$data conv=fsync")
}

func (s site) read(t *testing.T, volume string) string {
	t.Helper()
	return s.onData(t, volume, "head -n 1 $data")
}

// fillVolumes makes a volume of each protocol and an encrypted one, and a snapshot that its volume has since left behind.
func (s site) fillVolumes(t *testing.T) {
	t.Helper()
	s.stowage(t, "volume", "create", "files", "--size", "8Mi")
	s.write(t, "files", "monday")
	s.stowage(t, "snapshot", "create", "files", "monday")
	s.write(t, "files", "tuesday")

	s.stowage(t, "volume", "create", "blocks", "--size", "8Mi", "--protocol", "nvme")
	s.write(t, "blocks", "raw")

	s.stowage(t, "volume", "create", "secret", "--size", "8Mi", "--encrypted", "--no-claim")
	s.write(t, "secret", "private")
}

func (s site) dataReadsBack(t *testing.T) {
	for volume, line := range map[string]string{"files": "tuesday", "blocks": "raw"} {
		assert.Equal(t, line, s.read(t, volume))
		s.awaitBound(t, volume)
	}
}

func (s site) notesAreAdded(t *testing.T) {
	const noted = `.metadata.annotations.stowage\.dev/dataset-id`
	files, blocks := s.volume(t, "files"), s.volume(t, "blocks")
	s.awaitField(t, "volume/files", noted, string(files.UID))
	s.awaitField(t, "pvc/files", noted, string(files.UID))
	s.awaitField(t, "snapshot/monday", noted, s.kubectl(t, "", "get", "snapshot/monday", "--output=jsonpath={.metadata.uid}"))
	assert.Contains(t, s.sh(t, "findmnt -no options "+files.Status.ExportPath), "nosuid,nodev")
	assert.Equal(t, "ext4\nfalse", s.sh(t, "zfs get -Ho value dev.stowage:format,com.sun:auto-snapshot "+blocks.Status.Dataset))
}

func (s site) snapshotRestores(t *testing.T) {
	s.stowage(t, "snapshot", "restore", "monday", "restored", "--no-claim")
	assert.Equal(t, "monday", s.read(t, "restored"))
}

func (s site) encryptedVolumeOpens(t *testing.T) {
	assert.Equal(t, "private", s.read(t, "secret"))
	s.stowage(t, "sweep")
	key := s.volume(t, "secret").Status.Key
	assert.Equal(t, "stowage-keys", key.Namespace)
	assert.Equal(t, key.Namespace, s.kubectl(t, "", "get", "secrets", "--all-namespaces", "--field-selector=metadata.name="+key.Name, "--output=jsonpath={..namespace}"))

	// ZFS still has the key, and forgets it only once the volume is unmounted.
	// After that, the data opens only with the key that the release stored.
	dataset := s.volume(t, "secret").Status.Dataset
	s.stowage(t, "snapshot", "create", "secret", "locked")
	s.stowage(t, "volume", "delete", "secret")
	s.sh(t, "zfs unload-key "+dataset)
	s.stowage(t, "snapshot", "restore", "locked", "unlocked", "--no-claim")
	assert.Equal(t, "private", s.read(t, "unlocked"))
}

// deleteNamespaceUnderRetain returns a claim's volume once the release holds the namespace for it.
func (s site) deleteNamespaceUnderRetain(t *testing.T) *v1alpha1.Volume {
	t.Helper()
	s.create(t, `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: held},
  spec: {storageClassName: stowage-nfs, accessModes: [ReadWriteMany], resources: {requests: {storage: 8Mi}}}}`)
	s.awaitBound(t, "held")
	volume := s.volume(t, "pvc-"+s.kubectl(t, "", "get", "pvc/held", "--output=jsonpath={.metadata.uid}"))
	s.write(t, volume.Name, "precious")
	s.kubectl(t, "", "patch", "pv", "stowage-"+string(volume.UID), "--patch", `{"spec": {"persistentVolumeReclaimPolicy": "Retain"}}`)
	s.kubectl(t, "", "delete", "namespace", s.Namespace, "--wait=false")
	s.awaitField(t, "volume/"+volume.Name, ".status.conditions[*].message", "is retained")
	return volume
}

func (s site) adoptsWhatWasHeld(t *testing.T, held *v1alpha1.Volume) {
	t.Helper()
	s.kubectl(t, "", "delete", "namespace", held.Namespace, "--ignore-not-found", "--timeout=5m")
	s.stowage(t, "volume", "adopt", held.Status.Dataset, "held")
	assert.Equal(t, "precious", s.read(t, "held"))
}
