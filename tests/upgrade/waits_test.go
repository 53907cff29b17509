package upgrade

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// idlePod holds fields of a Pod's spec. On the emulated host, a network of its own would cost a Pod seconds.
const idlePod = `hostNetwork: true, automountServiceAccountToken: false, terminationGracePeriodSeconds: 1`

// mostOfAnnex fits into the pool annex once, and not twice.
const mostOfAnnex = "1200Mi"

// claim is a PersistentVolumeClaim. more holds further fields of its spec.
func claim(name, class, size, more string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: %s}
spec: {storageClassName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: %s}}, %s}`, name, class, size, more)
}

// awaitBound waits for a claim to bind, and returns it.
func (s site) awaitBound(t *testing.T, name string) (claim *corev1.PersistentVolumeClaim) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		var err error
		claim, err = s.Kube.CoreV1().PersistentVolumeClaims(s.Namespace).Get(t.Context(), name, metav1.GetOptions{})
		require.NoError(c, err)
		assert.Equal(c, corev1.ClaimBound, claim.Status.Phase, "the claim %s", name)
	})
	return claim
}

// provisioned waits for a claim to bind, and names the volume that was made for it.
func (s site) provisioned(t *testing.T, name string) string {
	t.Helper()
	return api.ProvisionedVolume(v1alpha1.RefTo(s.awaitBound(t, name))).Name
}

func (s site) awaitStall(t *testing.T, volume, text string) {
	t.Helper()
	s.awaitField(t, "volumes/"+volume, ".status.conditions", text)
}

func (s site) awaitEvent(t *testing.T, object, text string) {
	t.Helper()
	s.awaitOutput(t, text, "kubectl", "get", "events", "--namespace", s.Namespace, "--field-selector=involvedObject.name="+object)
}

// startUser starts a Pod that uses the volume "doomed".
func (s site) startUser(t *testing.T) {
	t.Helper()
	s.stowage(t, "volume", "create", "doomed", "--size", "64Mi", "--protocol", "nvme")
	s.create(t, `apiVersion: v1
kind: Pod
metadata: {name: user}
spec: {`+idlePod+`,
  containers: [{name: main, image: "${IMAGE}", command: [sleep, "86400"], volumeMounts: [{name: data, mountPath: /data}]}],
  volumes: [{name: data, persistentVolumeClaim: {claimName: doomed}}]}`)
}

func (s site) deleteWhileInUse(t *testing.T) {
	t.Helper()
	s.awaitField(t, "pod/user", ".status.phase", string(corev1.PodRunning))
	s.inPod(t, "user", "echo before >/data/note; sync /data/note")
	s.kubectl(t, "", "delete", "volumes/doomed", "--wait=false")
	s.awaitStall(t, "doomed", "goes once no Pod uses it")
}

func (s site) deletionFinishes(t *testing.T) {
	volumes := s.records.Volumes(s.Namespace)
	doomed, err := volumes.Get(patient(t), "doomed", metav1.GetOptions{})
	require.NoError(t, err, "the deletion must wait for the Pod")
	// The sync reaches the target, which a read from the cache would not.
	assert.Equal(t, "before\nafter", s.inPod(t, "user", "echo after >>/data/note; sync /data/note; cat /data/note"))

	s.kubectl(t, "", "delete", "pod/user", "--wait=false")
	eventually(t, func(c *assert.CollectT) {
		current, err := volumes.Get(t.Context(), "doomed", metav1.GetOptions{})
		assert.True(c, apierrors.IsNotFound(err), "%v %+v", err, current)
	})
	assert.NotContains(t, s.sh(t, "zfs list -H -o name"), doomed.Status.Dataset)
}

// claimWithoutRoom leaves a claim waiting in its workflow, with a record and no pool.
func (s site) claimWithoutRoom(t *testing.T) {
	t.Helper()
	s.stowage(t, "volume", "create", "hog", "--size", mostOfAnnex, "--protocol", "nvme", "--pool", "annex", "--no-claim")
	s.Apply(t, fmt.Sprintf("apiVersion: storage.k8s.io/v1\nkind: StorageClass\nmetadata: {name: %s}\nprovisioner: %s\nparameters: {protocol: nvme, pool: annex}",
		s.Namespace, api.Driver))
	s.create(t, claim("crowded", s.Namespace, mostOfAnnex, ""))
	s.awaitEvent(t, "crowded", "would exceed its overcommit ratio")
}

func (s site) claimGetsItsRoom(t *testing.T) {
	s.stowage(t, "volume", "delete", "hog")
	assert.Contains(t, s.volume(t, s.provisioned(t, "crowded")).Status.Dataset, "annex/")
}

// claimWithoutSource leaves a claim waiting that has no record yet.
func (s site) claimWithoutSource(t *testing.T) {
	t.Helper()
	s.create(t, claim("early", "stowage-nfs", "8Mi", "dataSourceRef: {apiGroup: stowage.dev, kind: Snapshot, name: tuesday}"))
	s.awaitEvent(t, "early", `"tuesday" not found`)
}

func (s site) claimGetsItsSource(t *testing.T) {
	s.stowage(t, "snapshot", "create", "files", "tuesday")
	assert.Equal(t, "tuesday", s.read(t, s.provisioned(t, "early")))
}

// createAgainstQuota leaves a creation waiting at its last step, with a dataset and no claim. The namespace must have no room for one.
func (s site) createAgainstQuota(t *testing.T) {
	t.Helper()
	create := s.Command(t.Context(), "stowage", "volume", "create", "late", "--size", "8Mi")
	require.NoError(t, create.Start())
	t.Cleanup(func() { _ = create.Wait() }) // It fails when the upgrade terminates its workflow.
	s.awaitStall(t, "late", "exceeded quota")
	s.write(t, "late", "begun")
}

func (s site) creationFinishes(t *testing.T) {
	s.awaitBound(t, "late")
	assert.Equal(t, "begun", s.read(t, "late"), "it must keep the dataset that the release made")
}
