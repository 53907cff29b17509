package plan_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volumeset/plan"
)

func (c *cluster) raise(size string) { c.Set.Spec.Storage.Volumes[0].Size = resource.MustParse(size) }

func TestTheFinalizerComesBeforeAnythingIsMade(t *testing.T) {
	c := newCluster(t)
	assert.Equal(t, []string{"add the finalizer to db"}, c.steps())
	assert.Equal(t, []string{"add the finalizer to db", "create StatefulSet db", "scale StatefulSet db to 2"}, c.settle())
	assert.Empty(t, c.plan().Waiting)
}

func TestNoReplicaIsAddedUntilTheStatefulSetHasTheRaisedSize(t *testing.T) {
	c := runningCluster(t)
	c.raise("2Gi")
	c.Set.Spec.Replicas = 3
	assert.Equal(t, []string{
		"retire StatefulSet db", "expand claim data-db-0 to 2Gi", "expand claim data-db-1 to 2Gi", "create StatefulSet db",
		"scale StatefulSet db to 3",
	}, c.settle())
}

func TestASuccessorThatLandsAfterItsSetHasGoneAddsToNoRetainedClaims(t *testing.T) {
	c := runningCluster(t)
	c.raise("2Gi")
	c.Set.Spec.Replicas = 5
	c.apply(c.plan().Steps[0])
	late := c.plan().Steps[0]
	assert.Equal(t, payload.SetCreateStatefulSet, late.Action)

	c.delete(v1alpha1.SetRetain)
	c.settle()
	c.apply(late)
	c.tend()
	assert.Len(t, c.Claims, 2)
}

func TestASizeThatTheAPIServerRoundsRetiresNothing(t *testing.T) {
	c := newCluster(t)
	c.raise("1000.0001")
	c.settle()
	c.StatefulSet.Spec.VolumeClaimTemplates[0].Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1000.001")}
	assert.Empty(t, c.steps())
}

func TestTheAutoscalersChoiceIsRecordedBeforeItIsErased(t *testing.T) {
	for name, erase := range map[string]func(*cluster){
		"by a suspension":  func(c *cluster) { c.Set.Spec.Suspend = true },
		"by a raised size": func(c *cluster) { c.raise("2Gi") },
	} {
		t.Run(name, func(t *testing.T) {
			c := runningCluster(t)
			c.Set.Spec.Autoscaling = v1alpha1.SetAutoscaling{Enabled: true, MaxReplicas: 9}
			c.settle()
			c.scale(5)
			assert.Empty(t, c.steps())

			erase(c)
			assert.Equal(t, "record the running size of db", c.settle()[0])
			c.Set.Spec.Suspend = false
			c.settle()
			assert.Len(t, c.Pods, 5)
		})
	}
}

func TestAForeignAutoscalerIsLeftAlone(t *testing.T) {
	c := runningCluster(t)
	c.Autoscaler = plan.Autoscaler(c.Set, 7)
	c.Autoscaler.OwnerReferences = nil
	assert.Empty(t, c.steps())

	c.Set.Spec.Autoscaling = v1alpha1.SetAutoscaling{Enabled: true, MaxReplicas: 3}
	assert.Empty(t, c.steps())
	assert.Equal(t, v1alpha1.SetReasonConflict, c.condition(v1alpha1.SetReady).Reason)
}

func TestASetWithABrokenTemplateCanStillBeSuspended(t *testing.T) {
	c := runningCluster(t)
	c.Set.Spec.Template.Raw, c.Set.Spec.Suspend = []byte(`{"spec": 1}`), true
	assert.Equal(t, []string{"scale StatefulSet db to 0"}, c.settle())
	assert.Equal(t, v1alpha1.SetReasonInvalidTemplate, c.condition(v1alpha1.SetReady).Reason)
}

func TestASurplusClaimOutlivesItsPod(t *testing.T) {
	c := runningCluster(t)
	c.Set.Spec.Replicas, c.Set.Spec.Storage.PVCRetentionPolicy.WhenScaled = 1, v1alpha1.SetDelete
	assert.Equal(t, []string{"scale StatefulSet db to 1"}, c.steps())
	c.scale(1)
	pods := c.Pods

	c.Pods = pods[:1]
	assert.Empty(t, c.steps(), "Kubernetes may yet start the Pod again")
	c.tend()
	c.Pods = pods
	assert.Empty(t, c.steps(), "the Pod is still there")
	c.Pods = pods[:1]
	assert.Equal(t, []string{"delete claim data-db-1"}, c.steps())
}

func TestSuspensionDeletesNoClaimEvenIfAdmissionWasBypassed(t *testing.T) {
	c := runningCluster(t)
	c.Set.Spec.Replicas, c.Set.Spec.Suspend, c.Set.Spec.Storage.PVCRetentionPolicy.WhenScaled = 1, true, v1alpha1.SetDelete
	assert.Equal(t, []string{"scale StatefulSet db to 0"}, c.settle())
}

func TestAClaimThatIsNotProvablyTheSetsStopsItsGrowthAndSurvivesIt(t *testing.T) {
	for objection, alter := range map[string]func(*corev1.PersistentVolumeClaim){
		"its labels": func(claim *corev1.PersistentVolumeClaim) { delete(claim.Labels, api.LabelSetVolume) },
		"the class":  func(claim *corev1.PersistentVolumeClaim) { claim.Spec.StorageClassName = new("slow") },
		"controlled by a Backup": func(claim *corev1.PersistentVolumeClaim) {
			claim.OwnerReferences = []metav1.OwnerReference{{Kind: "Backup", Controller: new(true)}}
		},
	} {
		t.Run(objection, func(t *testing.T) {
			c := runningCluster(t)
			alter(c.plant("data-db-3"))
			c.Set.Spec.Replicas = 5
			assert.Equal(t, []string{"scale StatefulSet db to 3"}, c.settle())
			assert.Contains(t, c.condition(v1alpha1.SetReady).Message, objection)
			assert.True(t, c.plan().Unwatched)

			c.Set.Spec.Autoscaling = v1alpha1.SetAutoscaling{Enabled: true, MinReplicas: 4, MaxReplicas: 9}
			c.settle()
			assert.Equal(t, []int32{3, 3}, []int32{*c.Autoscaler.Spec.MinReplicas, c.Autoscaler.Spec.MaxReplicas})

			c.delete(v1alpha1.SetDelete)
			c.settle()
			require.Len(t, c.Claims, 1)
			assert.Equal(t, "data-db-3", c.Claims[0].Name)
		})
	}
}

func TestDeletionGoesInOrderAndSparesCopiesThatCarryTheLabels(t *testing.T) {
	c := runningCluster(t)
	for _, name := range []string{"data-db-01", "data-db-+1", "data-db-1-0", "data-db-1-copy", "data-db-", "data-db-4294967297", "logs-db-0", "0"} {
		c.plant(name)
	}
	c.Revisions = []appsv1.ControllerRevision{{ObjectMeta: metav1.ObjectMeta{Name: "db-abc", Labels: plan.Selector(c.Set)}}}
	c.delete(v1alpha1.SetDelete)
	assert.Equal(t, []string{
		"delete StatefulSet db", "delete Pod db-1", "delete Pod db-0", "delete ControllerRevision db-abc",
		"delete claim data-db-0", "delete claim data-db-1", "remove the finalizer from db",
	}, c.settle())
}

func TestAnOrphaningDeletionTakesNothing(t *testing.T) {
	c := runningCluster(t)
	c.delete(v1alpha1.SetDelete)
	c.Set.Finalizers = append(c.Set.Finalizers, metav1.FinalizerOrphanDependents)
	assert.Equal(t, []string{"remove the finalizer from db"}, c.settle())
}

func TestTheExpandedConditionNamesWhatHoldsAClaimUp(t *testing.T) {
	c := runningCluster(t)
	c.raise("2Gi")
	c.settle()
	claim := c.claim("data-db-1")
	claim.Status.Capacity = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	claim.Status.Conditions = []corev1.PersistentVolumeClaimCondition{{Type: corev1.PersistentVolumeClaimFileSystemResizePending, Status: corev1.ConditionTrue}}
	assert.Equal(t, "1 of 2 claims have their size; the filesystem of data-db-1 grows when a Pod mounts it", c.condition(v1alpha1.SetExpanded).Message)

	claim.Spec.Resources.Requests, claim.Status.Phase = claim.Status.Capacity, corev1.ClaimPending
	assert.Contains(t, c.condition(v1alpha1.SetExpanded).Message, "once it is bound")
	assert.Empty(t, c.steps())
}

func TestALargeSetIsPlannedInBatches(t *testing.T) {
	c := runningCluster(t)
	for ordinal := 2; ordinal < 200; ordinal++ {
		c.plant(fmt.Sprintf("data-db-%d", ordinal))
	}
	c.raise("2Gi")
	assert.Len(t, c.steps(), 32)
	c.settle()
	assert.EqualValues(t, 200, c.Set.Status.Volumes[0].Expanded)
}
