package volumeset_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api/v1alpha1"
)

func TestByDefaultThreeReplicasKeepTheirDataThroughScalingAndSuspension(t *testing.T) {
	n := newTenant(t)
	n.create("db", `{spec: {replicas: 0}}`)
	marks := n.running("db", 3)
	claims := n.claimUIDs(t)

	n.patch("db", `{spec: {replicas: 1}}`)
	n.running("db", 1)
	assert.Len(t, n.podUIDs(t), 1)

	n.patch("db", `{spec: {suspend: true}}`)
	set := n.await("db", v1alpha1.SetReady, v1alpha1.SetReasonSuspended)
	assert.Empty(t, n.podUIDs(t))
	assert.Equal(t, v1alpha1.SetRetentionPolicy{WhenDeleted: "Retain", WhenScaled: "Retain"}, set.Spec.Storage.PVCRetentionPolicy)

	n.patch("db", `{spec: {suspend: false, replicas: 0}}`)
	assert.Equal(t, marks, n.running("db", 3))
	assert.Equal(t, claims, n.claimUIDs(t))
	n.eventually(func(c *assert.CollectT) {
		described, err := n.Temporal.WorkflowService().DescribeWorkflowExecution(n.ctx, &workflowservice.DescribeWorkflowExecutionRequest{
			Namespace: n.TemporalNamespace, Execution: &common.WorkflowExecution{WorkflowId: n.workflowID("db")},
		})
		require.NoError(c, err)
		assert.Equal(c, enums.WORKFLOW_EXECUTION_STATUS_COMPLETED, described.GetWorkflowExecutionInfo().GetStatus())
	})
}

func TestWhenScaledDeleteGivesAReturningReplicaAnEmptyVolume(t *testing.T) {
	n := newTenant(t)
	n.create("db", `{spec: {replicas: 2, storage: {pvcRetentionPolicy: {whenScaled: Delete}}}}`)
	before, claims := n.running("db", 2), n.claimUIDs(t)

	n.patch("db", `{spec: {replicas: 1}}`)
	delete(claims, "data-db-1")
	n.eventually(func(c *assert.CollectT) { assert.Equal(c, claims, n.claimUIDs(c)) })

	n.patch("db", `{spec: {replicas: 2}}`)
	after := n.running("db", 2)
	assert.Equal(t, before[0], after[0])
	assert.NotEqual(t, before[1], after[1])
}

func TestTheAutoscalersChoiceSurvivesAResizeAndASuspension(t *testing.T) {
	n := newTenant(t)
	autoscalers := n.Kube.AutoscalingV2().HorizontalPodAutoscalers(n.namespace)
	n.create("db", `{spec: {autoscaling: {enabled: true, maxReplicas: 4}}}`)
	n.running("db", 1)

	// The lab has no metrics, so a bound is what moves the real autoscaler.
	n.patch("db", `{spec: {autoscaling: {minReplicas: 2}}}`)
	marks := n.running("db", 2)
	n.patch("db", `{spec: {autoscaling: {minReplicas: 1}}}`)
	n.patch("db", raiseTo2Gi)
	assert.Equal(t, marks, n.running("db", 2))

	n.patch("db", `{spec: {suspend: true}}`)
	n.await("db", v1alpha1.SetReady, v1alpha1.SetReasonSuspended)
	assert.Empty(t, n.podUIDs(t))

	n.patch("db", `{spec: {suspend: false}}`)
	assert.Equal(t, marks, n.running("db", 2))
	autoscaler, err := autoscalers.Get(n.ctx, "db", metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, []int32{1, 4}, []int32{*autoscaler.Spec.MinReplicas, autoscaler.Spec.MaxReplicas})

	n.patch("db", `{spec: {autoscaling: {enabled: false}}}`)
	n.running("db", 1)
	left, err := autoscalers.List(n.ctx, metav1.ListOptions{})
	require.NoError(t, err)
	assert.Empty(t, left.Items)
}

func TestABadTemplateIsExplainedAndCostsNoRunningPod(t *testing.T) {
	n := newTenant(t)
	n.create("db")
	marks, pods, workload := n.running("db", 1), n.podUIDs(t), n.workload(t, "db")

	n.patch("db", `{spec: {template: {spec: {hostname: [a]}}}}`)
	n.await("db", v1alpha1.SetReady, v1alpha1.SetReasonInvalidTemplate, "spec.template.spec.hostname")

	// Only the API server knows this to be wrong, and the size calls for a new StatefulSet.
	n.patch("db", `{spec: {template: {spec: {hostname: null, restartPolicy: Never}}}}`)
	n.patch("db", raiseTo2Gi)
	n.await("db", v1alpha1.SetReady, v1alpha1.SetReasonRefused, "retire StatefulSet", "restartPolicy")
	assert.Equal(t, workload.UID, n.workload(t, "db").UID)
	assert.Equal(t, pods, n.podUIDs(t))

	n.patch("db", `{spec: {template: {spec: {restartPolicy: null}}}}`)
	n.running("db", 1)
	n.patch("db", `{spec: {template: {metadata: {labels: {release: second}}}}}`)
	assert.Equal(t, marks, n.running("db", 1))
	pod, err := n.pods.Get(n.ctx, "db-0", metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, "second", pod.Labels["release"])
}
