package volumeset_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api/v1alpha1"
)

func TestDeletionTakesTheStatefulSetThenThePodsThenOnlyItsOwnClaims(t *testing.T) {
	n := newTenant(t)
	// The neighbour's claim, data-db-1-0, begins as each of the first set's does.
	n.create("db-1")
	n.running("db-1", 1)
	neighbours := n.claimUIDs(t)
	n.create("db", `{spec: {replicas: 2}}`)
	n.running("db", 2)
	n.patch("db", `{spec: {replicas: 1}}`)
	n.running("db", 1)
	claims := n.claimUIDs(t)
	unpin := pin(n, n.pods.Patch, "db-0")

	n.patch("db", deleteWithSet)
	assert.Empty(t, n.claim(t, "data-db-0").OwnerReferences, "Kubernetes' own retention plays no part")
	n.delete("db", metav1.DeletePropagationBackground)
	n.await("db", v1alpha1.SetReady, v1alpha1.SetReasonDeleting, "Pod db-0", "test.stowage.dev/hold")
	_, err := n.workloads.Get(n.ctx, "db", metav1.GetOptions{})
	assert.True(t, apierrors.IsNotFound(err), err)
	assert.Equal(t, claims, n.claimUIDs(t))

	unpin()
	n.awaitGone("db")
	assert.Equal(t, neighbours, n.claimUIDs(t))
}

func TestARecreatedSetFindsTheDataThatALastMinuteRetainKept(t *testing.T) {
	n := newTenant(t)
	n.create("db", deleteWithSet)
	marks := n.running("db", 1)

	n.patch("db", `{spec: {storage: {pvcRetentionPolicy: {whenDeleted: Retain}}}}`)
	n.delete("db", metav1.DeletePropagationBackground)
	n.awaitGone("db")
	assert.Empty(t, n.podUIDs(t))

	n.create("db", deleteWithSet)
	assert.Equal(t, marks, n.running("db", 1))

	n.delete("db", metav1.DeletePropagationForeground)
	n.awaitGone("db")
	assert.Empty(t, n.podUIDs(t))
	assert.Empty(t, n.claimUIDs(t))
}

func TestAnOrphanedStatefulSetKeepsItsDataAndIsNeverAdoptedOrDeleted(t *testing.T) {
	n := newTenant(t)
	n.create("db", deleteWithSet)
	n.running("db", 1)
	pods, claims := n.podUIDs(t), n.claimUIDs(t)

	n.delete("db", metav1.DeletePropagationOrphan)
	n.awaitGone("db")
	orphan := n.workload(t, "db")

	n.create("db", deleteWithSet, `{spec: {replicas: 2}}`)
	n.await("db", v1alpha1.SetReady, v1alpha1.SetReasonConflict, "StatefulSet db")
	n.delete("db", metav1.DeletePropagationBackground)
	n.awaitGone("db")

	assert.Equal(t, orphan.UID, n.workload(t, "db").UID)
	assert.Equal(t, orphan.Spec, n.workload(t, "db").Spec)
	assert.Empty(t, n.workload(t, "db").OwnerReferences)
	assert.Equal(t, pods, n.podUIDs(t))
	assert.Equal(t, claims, n.claimUIDs(t))
}

func TestAnotherSetsClaimOfTheSameNameIsNeverMountedOrDeleted(t *testing.T) {
	n := newTenant(t)
	// Both sets name their claim data-a-db-0.
	n.create("a-db")
	n.running("a-db", 1)
	pods, claims := n.podUIDs(t), n.claimUIDs(t)

	n.create("db", deleteWithSet, `{spec: {storage: {volumes: [{name: data-a, size: 1Gi, mountPath: /data}]}}}`)
	n.await("db", v1alpha1.SetReady, v1alpha1.SetReasonConflict, "data-a-db-0")
	require.Zero(t, *n.workload(t, "db").Spec.Replicas)
	n.delete("db", metav1.DeletePropagationBackground)
	n.awaitGone("db")

	assert.Equal(t, pods, n.podUIDs(t))
	assert.Equal(t, claims, n.claimUIDs(t))
}
