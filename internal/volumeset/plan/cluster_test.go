package plan_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volumeset/plan"
)

const manifest = `
apiVersion: stowage.dev/v1alpha1
kind: VolumeSet
metadata: {name: db, namespace: shop, uid: set-uid}
spec:
  replicas: 2
  template: {spec: {containers: [{name: main, image: db}]}}
  storage:
    storageClass: fast
    volumes: [{name: data, size: 1Gi, mountPath: /data}]
`

// cluster is a model of Kubernetes in which the test decides when each party moves.
type cluster struct {
	plan.World
	t *testing.T
}

func newCluster(t *testing.T) *cluster {
	t.Helper()
	set, err := plan.Read([]byte(manifest))
	require.NoError(t, err)
	return &cluster{t: t, World: plan.World{Set: &set, Expandable: map[string]bool{"fast": true}}}
}

// runningCluster returns a set of two replicas, at rest.
func runningCluster(t *testing.T) *cluster {
	t.Helper()
	c := newCluster(t)
	c.settle()
	return c
}

func (c *cluster) plan() payload.SetPlan { return plan.Plan(c.World) }

func (c *cluster) steps() []string {
	var steps []string
	for _, step := range c.plan().Steps {
		steps = append(steps, step.String())
	}
	return steps
}

func (c *cluster) condition(kind string) metav1.Condition {
	return *meta.FindStatusCondition(c.plan().Status.Conditions, kind)
}

// settle lets everyone move until nobody has anything to do, and returns the steps taken.
func (c *cluster) settle() (taken []string) {
	c.t.Helper()
	for range 50 {
		c.tend()
		c.resize()
		plan := c.plan()
		if len(plan.Steps) == 0 {
			c.report(plan)
			return taken
		}
		for _, step := range plan.Steps {
			c.apply(step)
			taken = append(taken, step.String())
		}
	}
	require.FailNow(c.t, "the set never comes to rest", "%q", taken)
	return nil
}

func (c *cluster) report(plan payload.SetPlan) {
	if plan.Status != nil {
		c.Set.Status = *plan.Status
	}
}

func (c *cluster) apply(step payload.SetStep) {
	c.t.Helper()
	switch step.Action {
	case payload.SetAddFinalizer:
		c.Set.Finalizers = append(c.Set.Finalizers, api.SetFinalizer)
	case payload.SetRemoveFinalizer:
		c.Set.Finalizers = nil
	case payload.SetRecordReplicas:
		c.Set.Status.RunningReplicas = step.Replicas
	case payload.SetCreateStatefulSet:
		c.StatefulSet = c.render(step.Replicas)
	case payload.SetUpdateStatefulSet:
		c.StatefulSet.Annotations = c.render(0).Annotations
	case payload.SetScaleStatefulSet:
		c.scale(step.Replicas)
	case payload.SetRetireStatefulSet, payload.SetDeleteStatefulSet:
		c.StatefulSet = nil
	case payload.SetCreateAutoscaler, payload.SetUpdateAutoscaler:
		c.Autoscaler = plan.Autoscaler(c.Set, step.Replicas)
	case payload.SetDeleteAutoscaler:
		c.Autoscaler = nil
	case payload.SetDeletePod:
		c.Pods = slices.DeleteFunc(c.Pods, func(pod corev1.Pod) bool { return pod.Name == step.Name })
	case payload.SetDeleteRevision:
		c.Revisions = slices.DeleteFunc(c.Revisions, func(revision appsv1.ControllerRevision) bool { return revision.Name == step.Name })
	case payload.SetExpandClaim:
		c.claim(step.Name).Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: *step.Size}
	case payload.SetDeleteClaim:
		c.Claims = slices.DeleteFunc(c.Claims, func(claim corev1.PersistentVolumeClaim) bool { return claim.Name == step.Name })
	}
}

func (c *cluster) render(replicas int32) *appsv1.StatefulSet {
	c.t.Helper()
	workload, err := plan.StatefulSet(c.Set, replicas)
	require.NoError(c.t, err)
	workload.Generation = 1
	return workload
}

func (c *cluster) scale(replicas int32) {
	c.StatefulSet.Spec.Replicas = &replicas
	c.StatefulSet.Generation++
}

// tend plays the StatefulSet controller.
func (c *cluster) tend() {
	workload := c.StatefulSet
	if workload == nil {
		return
	}
	workload.Status = appsv1.StatefulSetStatus{ObservedGeneration: workload.Generation, UpdatedReplicas: *workload.Spec.Replicas}
	c.Pods = nil
	for ordinal := range *workload.Spec.Replicas {
		name := fmt.Sprintf("db-%d", ordinal)
		c.Pods = append(c.Pods, corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: workload.Spec.Template.Labels},
			Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
		})
		for _, template := range workload.Spec.VolumeClaimTemplates {
			claim := template.DeepCopy()
			claim.Name += "-" + name
			claim.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, Capacity: claim.Spec.Resources.Requests}
			if c.claim(claim.Name) == nil {
				c.Claims = append(c.Claims, *claim)
			}
		}
	}
}

// resize plays the storage driver.
func (c *cluster) resize() {
	for i := range c.Claims {
		c.Claims[i].Status.Capacity = c.Claims[i].Spec.Resources.Requests
	}
}

func (c *cluster) claim(name string) *corev1.PersistentVolumeClaim {
	if i := slices.IndexFunc(c.Claims, func(claim corev1.PersistentVolumeClaim) bool { return claim.Name == name }); i >= 0 {
		return &c.Claims[i]
	}
	return nil
}

// plant adds a copy of the first claim under another name.
func (c *cluster) plant(name string) *corev1.PersistentVolumeClaim {
	claim := c.Claims[0].DeepCopy()
	claim.Name = name
	c.Claims = append(c.Claims, *claim)
	return c.claim(name)
}

func (c *cluster) delete(policy v1alpha1.SetRetention) {
	c.Set.Spec.Storage.PVCRetentionPolicy.WhenDeleted = policy
	c.Set.DeletionTimestamp = &metav1.Time{}
}
