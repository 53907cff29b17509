// Package volumeset_test runs VolumeSets on the lab's own Stowage, each test in
// a namespace of its own.
package volumeset_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	appsclient "k8s.io/client-go/kubernetes/typed/apps/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more can run than there are cores. A flag still wins.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// A replica marks an empty volume with a random word, and prints the mark.
const manifest = `
apiVersion: stowage.dev/v1alpha1
kind: VolumeSet
metadata: {name: %s}
spec:
  replicas: 1
  template:
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: main
          image: %s
          command: [sh, -c, 'test -s /data/mark || cat /proc/sys/kernel/random/uuid >/data/mark; cat /data/mark; exec sleep 3600']
  storage:
    storageClass: standard
    volumes: [{name: data, size: 1Gi, mountPath: /data}]
`

const (
	deleteWithSet = `{spec: {storage: {pvcRetentionPolicy: {whenDeleted: Delete}}}}`
	raiseTo2Gi    = `{spec: {storage: {volumes: [{name: data, size: 2Gi, mountPath: /data}]}}}`

	// hold is a finalizer by which a test stops a deletion half-way.
	hold    = `{metadata: {finalizers: [test.stowage.dev/hold]}}`
	release = `{metadata: {$deleteFromPrimitiveList/finalizers: [test.stowage.dev/hold]}}`
)

type tenant struct {
	*harness.Stowage
	t         *testing.T
	ctx       context.Context
	namespace string

	sets      *records.VolumeSets
	workloads appsclient.StatefulSetInterface
	pods      coreclient.PodInterface
	claims    coreclient.PersistentVolumeClaimInterface
}

func newTenant(t *testing.T) *tenant {
	t.Helper()
	t.Parallel()
	s, namespace := harness.Shared(t), harness.Name("sets")
	custom, err := records.New(s.REST)
	require.NoError(t, err)
	n := &tenant{
		Stowage: s, t: t, ctx: context.WithoutCancel(t.Context()), namespace: namespace,
		sets: custom.VolumeSets(namespace), workloads: s.Kube.AppsV1().StatefulSets(namespace),
		pods: s.Kube.CoreV1().Pods(namespace), claims: s.Kube.CoreV1().PersistentVolumeClaims(namespace),
	}
	_, err = s.Kube.CoreV1().Namespaces().Create(n.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.CreateOptions{})
	require.NoError(t, err)
	t.Cleanup(n.remove)
	return n
}

// remove also shows that no set's finalizer holds up the deletion of a namespace.
func (n *tenant) remove() {
	core := n.Kube.CoreV1()
	require.NoError(n.t, core.Namespaces().Delete(n.ctx, n.namespace, metav1.DeleteOptions{}))
	n.eventually(func(c *assert.CollectT) {
		sets, err := n.sets.List(n.ctx, metav1.ListOptions{})
		require.NoError(c, err)
		require.Empty(c, sets.Items)
		require.Empty(c, n.claimUIDs(c))
		volumes, err := core.PersistentVolumes().List(n.ctx, metav1.ListOptions{})
		require.NoError(c, err)
		assert.False(c, slices.ContainsFunc(volumes.Items, func(volume corev1.PersistentVolume) bool {
			return volume.Spec.ClaimRef != nil && volume.Spec.ClaimRef.Namespace == n.namespace
		}))
	})
}

func (n *tenant) eventually(check func(c *assert.CollectT)) {
	n.t.Helper()
	harness.Eventually(n.t, check)
}

func (n *tenant) json(document string) []byte {
	n.t.Helper()
	encoded, err := yaml.YAMLToJSON([]byte(document))
	require.NoError(n.t, err)
	return encoded
}

// draft returns the usual set, with each YAML overlay read over it.
func (n *tenant) draft(name string, overlays ...string) *v1alpha1.VolumeSet {
	n.t.Helper()
	var set v1alpha1.VolumeSet
	for _, document := range append([]string{fmt.Sprintf(manifest, name, n.Lab.Image)}, overlays...) {
		require.NoError(n.t, yaml.UnmarshalStrict([]byte(document), &set))
	}
	return &set
}

func (n *tenant) create(name string, overlays ...string) {
	n.t.Helper()
	_, err := n.sets.Create(n.ctx, n.draft(name, overlays...), metav1.CreateOptions{})
	require.NoError(n.t, err)
}

func (n *tenant) tryPatch(name, patch string) error {
	_, err := n.sets.Patch(n.ctx, name, types.MergePatchType, n.json(patch), metav1.PatchOptions{})
	return err
}

func (n *tenant) patch(name, patch string) {
	n.t.Helper()
	require.NoError(n.t, n.tryPatch(name, patch))
}

// edit sends a strategic merge patch through the Patch method of a client.
func edit[T any](n *tenant, send func(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (T, error),
	name, patch string, subresources ...string,
) {
	n.t.Helper()
	_, err := send(n.ctx, name, types.StrategicMergePatchType, n.json(patch), metav1.PatchOptions{}, subresources...)
	require.NoError(n.t, err)
}

// pin holds an object back from deletion until unpin is called, or the test ends.
func pin[T any](n *tenant, send func(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (T, error), name string) (unpin func()) {
	n.t.Helper()
	edit(n, send, name, hold)
	unpin = func() {
		_, err := send(n.ctx, name, types.StrategicMergePatchType, n.json(release), metav1.PatchOptions{})
		assert.True(n.t, err == nil || apierrors.IsNotFound(err), err)
	}
	n.t.Cleanup(unpin)
	return unpin
}

// await waits until a condition of the current spec has the reason, and mentions each phrase.
func (n *tenant) await(name, kind, reason string, phrases ...string) (set *v1alpha1.VolumeSet) {
	n.t.Helper()
	n.eventually(func(c *assert.CollectT) {
		var err error
		set, err = n.sets.Get(n.ctx, name, metav1.GetOptions{})
		require.NoError(c, err)
		condition := meta.FindStatusCondition(set.Status.Conditions, kind)
		require.NotNil(c, condition)
		require.Equal(c, set.Generation, condition.ObservedGeneration)
		require.Equal(c, reason, condition.Reason, condition.Message)
		for _, phrase := range phrases {
			assert.Contains(c, condition.Message, phrase)
		}
	})
	return set
}

// running waits until a set runs that many replicas, and returns the mark on each one's volume.
func (n *tenant) running(name string, replicas int) []string {
	n.t.Helper()
	marks := make([]string, replicas)
	n.await(name, v1alpha1.SetReady, v1alpha1.SetReasonRunning)
	n.eventually(func(c *assert.CollectT) {
		set, err := n.sets.Get(n.ctx, name, metav1.GetOptions{})
		require.NoError(c, err)
		require.EqualValues(c, replicas, set.Status.ReadyReplicas)
		require.EqualValues(c, replicas, set.Status.Replicas)
		for i := range marks {
			log, err := n.pods.GetLogs(fmt.Sprintf("%s-%d", name, i), &corev1.PodLogOptions{}).DoRaw(n.ctx)
			require.NoError(c, err)
			marks[i] = strings.TrimSpace(string(log))
			require.Len(c, marks[i], 36)
		}
	})
	return marks
}

func (n *tenant) delete(name string, propagation metav1.DeletionPropagation) {
	n.t.Helper()
	require.NoError(n.t, n.sets.Delete(n.ctx, name, metav1.DeleteOptions{PropagationPolicy: &propagation}))
}

func (n *tenant) awaitGone(name string) {
	n.t.Helper()
	n.eventually(func(c *assert.CollectT) {
		set, err := n.sets.Get(n.ctx, name, metav1.GetOptions{})
		assert.True(c, apierrors.IsNotFound(err), "%v %+v", err, set.Status)
	})
}

func (n *tenant) workload(t require.TestingT, name string) *appsv1.StatefulSet {
	workload, err := n.workloads.Get(n.ctx, name, metav1.GetOptions{})
	require.NoError(t, err)
	return workload
}

func (n *tenant) claim(t require.TestingT, name string) *corev1.PersistentVolumeClaim {
	claim, err := n.claims.Get(n.ctx, name, metav1.GetOptions{})
	require.NoError(t, err)
	return claim
}

func (n *tenant) claimUIDs(t require.TestingT) map[string]types.UID {
	list, err := n.claims.List(n.ctx, metav1.ListOptions{})
	require.NoError(t, err)
	return uids(list.Items)
}

func (n *tenant) podUIDs(t require.TestingT) map[string]types.UID {
	list, err := n.pods.List(n.ctx, metav1.ListOptions{})
	require.NoError(t, err)
	return uids(list.Items)
}

// uids sets apart the name of an object that is being deleted, so that it equals no earlier sighting.
func uids[T any, P interface {
	*T
	metav1.Object
}](items []T) map[string]types.UID {
	byName := map[string]types.UID{}
	for i := range items {
		object := P(&items[i])
		name := object.GetName()
		if object.GetDeletionTimestamp() != nil {
			name += " (terminating)"
		}
		byName[name] = object.GetUID()
	}
	return byName
}

func (n *tenant) workflowID(name string) string {
	return api.SetRef{Namespace: n.namespace, Name: name}.WorkflowID()
}
