package storage

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestASetGrowsItsDatasetUnderARunningPodAndTakesItAlongWhenDeleted(t *testing.T) {
	n := together(t)
	set := func(size string) string {
		return `apiVersion: stowage.dev/v1alpha1
kind: VolumeSet
metadata: {name: db}
spec:
  replicas: 1
  template:
    spec:
      terminationGracePeriodSeconds: 1
      containers: [{name: main, image: "` + n.Lab.Image + `", command: [sleep, "86400"]}]
  storage:
    storageClass: stowage-nfs
    volumes: [{name: data, size: ` + size + `, mountPath: /data}]
    pvcRetentionPolicy: {whenDeleted: Delete}`
	}
	n.apply(set("8Mi"))
	volume := n.provisioned("data-db-0")
	n.awaitRunning("db-0")
	n.in("db-0", "echo kept > /data/note")

	n.apply(set("16Mi"))
	n.awaitClaim("data-db-0", hasCapacity("16Mi"))
	assert.Equal(t, strconv.Itoa(16<<20), n.property(volume.Status.Dataset, "refquota"))
	assert.Equal(t, "kept", n.in("db-0", "cat /data/note"))

	n.stowage("set", "delete", "db", "--namespace", n.Namespace)
	n.awaitGone(volume)
}
