package upgrade

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// runningSet is a volume set of one replica, on a ZFS class.
type runningSet struct {
	site
	// members is what identify said under the release.
	members string
}

func (s site) applySet(t *testing.T, size string) {
	t.Helper()
	s.run(t, `apiVersion: stowage.dev/v1alpha1
kind: VolumeSet
metadata: {name: db}
spec:
  replicas: 1
  template:
    spec: {`+idlePod+`, containers: [{name: main, image: "${IMAGE}", command: [sleep, "86400"]}]}
  storage:
    storageClass: stowage-nfs
    volumes: [{name: data, size: `+size+`, mountPath: /data}]
    pvcRetentionPolicy: {whenDeleted: Delete}`, "stowage", "set", "apply", "-", "--namespace", s.Namespace)
}

func (s site) awaitSet(t *testing.T) runningSet {
	t.Helper()
	s.awaitField(t, "volumesets/db", `.status.conditions[?(@.type=="Ready")]`, `"status":"True"`)
	s.inPod(t, "db-0", "echo before >/data/note")
	return runningSet{site: s, members: s.identify(t)}
}

// identify changes if the set's StatefulSet, Pod, container or claim is replaced.
func (s site) identify(t *testing.T) string {
	t.Helper()
	return s.kubectl(t, "", "get", "statefulset/db", "pod/db-0", "pvc/data-db-0",
		`--output=jsonpath={range .items[*]}{.kind} {.metadata.uid} {.metadata.deletionTimestamp} {.status.containerStatuses[*].containerID}{"\n"}{end}`)
}

func (s runningSet) keepsItsMembers(t *testing.T) {
	assert.Equal(t, s.members, s.identify(t))

	// Its status would say Ready even if nothing drove it any more, so it is given work to do.
	s.applySet(t, "16Mi")
	s.awaitField(t, "pvc/data-db-0", ".status.capacity.storage", "16Mi")
	s.awaitField(t, "volumesets/db", ".status.observedGeneration", s.kubectl(t, "", "get", "volumesets/db", "--output=jsonpath={.metadata.generation}"))
	s.awaitField(t, "volumesets/db", `.status.conditions[?(@.type=="Ready")]`, `"status":"True"`)

	// A StatefulSet's claim templates cannot change, so growing replaces it, around the same Pod and claim.
	_, podAndClaim, _ := strings.Cut(s.members, "\n")
	assert.Contains(t, s.identify(t), podAndClaim)
	assert.Equal(t, "before\nafter", s.inPod(t, "db-0", "echo after >>/data/note; cat /data/note"))
}
