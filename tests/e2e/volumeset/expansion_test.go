package volumeset_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/temporal"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// expandableClass returns the overlay for a copy of the default class that
// allows expansion. It has no resizer: the test plays that part, with resize.
func (n *tenant) expandableClass() string {
	classes := n.Kube.StorageV1().StorageClasses()
	class, err := classes.Get(n.ctx, "standard", metav1.GetOptions{})
	require.NoError(n.t, err)
	class.ObjectMeta, class.AllowVolumeExpansion = metav1.ObjectMeta{Name: n.namespace}, new(true)
	_, err = classes.Create(n.ctx, class, metav1.CreateOptions{})
	require.NoError(n.t, err)
	n.t.Cleanup(func() { assert.NoError(n.t, classes.Delete(n.ctx, class.Name, metav1.DeleteOptions{})) })
	return fmt.Sprintf(`{spec: {storage: {storageClass: %s}}}`, class.Name)
}

// resize grants what a claim asks for.
func (n *tenant) resize(name string) {
	claim := n.claim(n.t, name)
	capacity := fmt.Sprintf(`capacity: {storage: %s}`, claim.Spec.Resources.Requests.Storage())
	edit(n, n.Kube.CoreV1().PersistentVolumes().Patch, claim.Spec.VolumeName, `{spec: {`+capacity+`}}`)
	edit(n, n.claims.Patch, name, `{status: {conditions: null, `+capacity+`}}`, "status")
}

func (n *tenant) requested(t require.TestingT, claim string) string {
	return n.claim(t, claim).Spec.Resources.Requests.Storage().String()
}

// stallReplacement raises the size, and stops the set where its Pods have lost
// one StatefulSet and have yet to get the next.
func (n *tenant) stallReplacement(name string) (resume func()) {
	resume = pin(n, n.workloads.Patch, name)
	n.patch(name, raiseTo2Gi)
	n.await(name, v1alpha1.SetReady, v1alpha1.SetReasonProgressing, "being replaced")
	n.eventually(func(c *assert.CollectT) {
		assert.NotContains(c, n.workload(c, name).Finalizers, metav1.FinalizerOrphanDependents)
	})
	return resume
}

func TestRaisingASizeExpandsEveryClaimAndRestartsNoPod(t *testing.T) {
	n := newTenant(t)
	n.create("db", `{spec: {replicas: 2}}`, n.expandableClass())
	marks := n.running("db", 2)
	n.patch("db", `{spec: {replicas: 1}}`)
	n.running("db", 1)
	pods := n.podUIDs(t)

	n.patch("db", raiseTo2Gi)
	n.await("db", v1alpha1.SetExpanded, v1alpha1.SetReasonExpanding, "0 of 2 claims")
	n.eventually(func(c *assert.CollectT) {
		assert.Equal(c, "2Gi", n.requested(c, "data-db-0"))
		assert.Equal(c, "2Gi", n.requested(c, "data-db-1"), "the retained claim")
	})
	n.resize("data-db-0")
	n.await("db", v1alpha1.SetExpanded, v1alpha1.SetReasonExpanding, "1 of 2 claims", "data-db-1")
	edit(n, n.claims.Patch, "data-db-1", `{status: {conditions: [{type: ControllerResizeError, status: "True", message: the pool is full}]}}`, "status")
	n.await("db", v1alpha1.SetExpanded, v1alpha1.SetReasonExpansionFailed, "the pool is full")
	n.resize("data-db-1")
	n.await("db", v1alpha1.SetExpanded, v1alpha1.SetReasonAtSize)

	n.patch("db", `{spec: {replicas: 3}}`)
	assert.Equal(t, marks, n.running("db", 3)[:2])
	assert.Equal(t, "2Gi", n.claim(t, "data-db-2").Status.Capacity.Storage().String())
	assert.Equal(t, pods["db-0"], n.podUIDs(t)["db-0"])
}

func TestAClassThatCannotExpandSaysSoAndLaterReplicasStillGetTheSize(t *testing.T) {
	n := newTenant(t)
	n.create("db")
	n.running("db", 1)

	n.patch("db", `{spec: {replicas: 2, storage: {volumes: [{name: data, size: 2Gi, mountPath: /data}]}}}`)
	n.running("db", 2)
	n.await("db", v1alpha1.SetExpanded, v1alpha1.SetReasonClassCannotExpand, "1 of 2 claims", `"standard"`, "allowVolumeExpansion")
	assert.Equal(t, "1Gi", n.requested(t, "data-db-0"))
	assert.Equal(t, "2Gi", n.requested(t, "data-db-1"))
}

func TestAWorkflowTerminatedBetweenTwoStatefulSetsLosesNothing(t *testing.T) {
	n := newTenant(t)
	n.create("db")
	marks, pods := n.running("db", 1), n.podUIDs(t)

	resume := n.stallReplacement("db")
	require.NoError(t, n.Temporal.TerminateWorkflow(n.ctx, n.workflowID("db"), "", "test"))
	resume()

	assert.Equal(t, marks, n.running("db", 1))
	assert.Equal(t, pods, n.podUIDs(t))
}

func TestAWorkflowCanceledBetweenTwoStatefulSetsMakesTheSecondBeforeItEnds(t *testing.T) {
	n := newTenant(t)
	n.create("db")
	n.running("db", 1)
	pods := n.podUIDs(t)

	resume := n.stallReplacement("db")
	run := n.Temporal.GetWorkflow(n.ctx, n.workflowID("db"), "")
	require.NoError(t, n.Temporal.CancelWorkflow(n.ctx, run.GetID(), run.GetRunID()))
	n.eventually(func(c *assert.CollectT) {
		answer, err := n.Temporal.QueryWorkflow(n.ctx, run.GetID(), run.GetRunID(), api.QueryStatus)
		require.NoError(c, err)
		var status api.Status
		require.NoError(c, answer.Get(&status))
		assert.Contains(c, status.Waiting, "no StatefulSet yet")
	})
	resume()

	err := n.Temporal.GetWorkflow(n.ctx, run.GetID(), run.GetRunID()).Get(n.ctx, nil)
	assert.True(t, temporal.IsCanceledError(err), err)
	assert.Nil(t, n.workload(t, "db").DeletionTimestamp)
	assert.Equal(t, pods, n.podUIDs(t))
}

func TestDeletingASetBetweenTwoStatefulSetsLeavesNothing(t *testing.T) {
	n := newTenant(t)
	n.create("db", deleteWithSet)
	n.running("db", 1)

	resume := n.stallReplacement("db")
	n.delete("db", metav1.DeletePropagationBackground)
	resume()

	n.awaitGone("db")
	assert.Empty(t, n.podUIDs(t))
	assert.Empty(t, n.claimUIDs(t))
	revisions, err := n.Kube.AppsV1().ControllerRevisions(n.namespace).List(n.ctx, metav1.ListOptions{})
	require.NoError(t, err)
	assert.Empty(t, revisions.Items)
}
