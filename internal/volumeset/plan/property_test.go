package plan_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
)

const foreignClaim = "data-db-6"

// Users, Kubernetes and the autoscaler move at random, and any part of a plan
// may be lost, as in a crash.
func TestWhateverIsLostNoStepHarmsDataAndTheSetComesToRest(t *testing.T) {
	for seed := range uint64(300) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random, c := rand.New(rand.NewPCG(seed, 0)), runningCluster(t)
			c.plant(foreignClaim).Labels = nil
			for range 80 {
				c.stir(random)
			}
			c.settle()
			c.requireRest()

			policy := []v1alpha1.SetRetention{v1alpha1.SetRetain, v1alpha1.SetDelete}[random.IntN(2)]
			kept := map[v1alpha1.SetRetention]int{v1alpha1.SetRetain: len(c.Claims), v1alpha1.SetDelete: 1}[policy]
			c.delete(policy)
			for len(c.Set.Finalizers) > 0 {
				c.stumble(random)
			}
			require.Nil(t, c.StatefulSet)
			require.Empty(t, c.Pods)
			require.Len(t, c.Claims, kept)
		})
	}
}

func (c *cluster) stir(random *rand.Rand) {
	switch random.IntN(8) {
	case 0:
		c.editSpec(random)
	case 1:
		c.tend()
	case 2:
		c.resize()
	case 3:
		if scaler := c.Autoscaler; scaler != nil && c.StatefulSet != nil && *c.StatefulSet.Spec.Replicas > 0 {
			c.scale(max(*scaler.Spec.MinReplicas, 1+random.Int32N(scaler.Spec.MaxReplicas)))
		}
	default:
		c.stumble(random)
	}
}

// editSpec makes any change that admission allows.
func (c *cluster) editSpec(random *rand.Rand) {
	spec := &c.Set.Spec
	spec.Replicas, spec.Suspend = random.Int32N(9), random.IntN(4) == 0
	spec.Autoscaling = v1alpha1.SetAutoscaling{Enabled: random.IntN(3) == 0, MinReplicas: 1 + random.Int32N(3), MaxReplicas: 3 + random.Int32N(6)}
	spec.Storage.PVCRetentionPolicy.WhenScaled = v1alpha1.SetRetain
	if !spec.Suspend && !spec.Autoscaling.Enabled && random.IntN(2) == 0 {
		spec.Storage.PVCRetentionPolicy.WhenScaled = v1alpha1.SetDelete
	}
	spec.Storage.Volumes[0].Size = *resource.NewQuantity(spec.Storage.Volumes[0].Size.Value()+random.Int64N(2)<<30, resource.BinarySI)
	spec.Template.Raw = fmt.Appendf(nil, `{"spec": {"containers": [{"name": "main", "image": "db:%d"}]}}`, random.IntN(2))
}

// stumble checks a whole plan, and carries out a part of it in any order.
func (c *cluster) stumble(random *rand.Rand) {
	plan := c.plan()
	for _, step := range plan.Steps {
		c.requireSafe(step)
	}
	for _, i := range random.Perm(len(plan.Steps)) {
		if random.IntN(3) > 0 {
			c.apply(plan.Steps[i])
		}
	}
	if random.IntN(2) == 0 {
		c.report(plan)
	}
}

func (c *cluster) requireSafe(step payload.SetStep) {
	t, spec := c.t, c.Set.Spec
	require.NotEqual(t, foreignClaim, step.Name)
	require.LessOrEqual(t, step.Replicas, int32(6), "%s would reach the foreign claim", step)
	switch step.Action {
	case payload.SetDeleteClaim:
		pod := strings.TrimPrefix(step.Name, "data-")
		require.False(t, slices.ContainsFunc(c.Pods, func(p corev1.Pod) bool { return p.Name == pod }), "%s is in use", step.Name)
		if c.Set.DeletionTimestamp == nil {
			require.Equal(t, v1alpha1.SetDelete, spec.Storage.PVCRetentionPolicy.WhenScaled)
			require.GreaterOrEqual(t, pod, fmt.Sprint("db-", max(cmp.Or(spec.Replicas, 3), *c.StatefulSet.Spec.Replicas)))
		}
	case payload.SetExpandClaim:
		require.Positive(t, step.Size.Cmp(*c.claim(step.Name).Spec.Resources.Requests.Storage()))
	case payload.SetCreateStatefulSet:
		if !spec.Suspend && !spec.Autoscaling.Enabled {
			require.GreaterOrEqual(t, step.Replicas, min(int32(len(c.Pods)), cmp.Or(spec.Replicas, 3)), "it would stop a Pod that is to stay")
		}
	case payload.SetScaleStatefulSet:
		current := *c.StatefulSet.Spec.Replicas
		require.False(t, spec.Autoscaling.Enabled && !spec.Suspend && current > 0, "the size is the autoscaler's")
		if step.Replicas > current {
			require.Zero(t, c.StatefulSet.Spec.VolumeClaimTemplates[0].Spec.Resources.Requests.Storage().Cmp(spec.Storage.Volumes[0].Size))
		}
	case payload.SetDeletePod:
		require.NotNil(t, c.Set.DeletionTimestamp)
	default:
	}
}

func (c *cluster) requireRest() {
	t, spec := c.t, c.Set.Spec
	require.Equal(t, v1alpha1.SetReasonAtSize, c.condition(v1alpha1.SetExpanded).Reason)
	require.Equal(t, spec.Autoscaling.Enabled && !spec.Suspend, c.Autoscaler != nil)
	switch {
	case spec.Suspend:
		require.Empty(t, c.Pods)
	case spec.Autoscaling.Enabled:
		require.NotEmpty(t, c.Pods)
	default:
		require.Len(t, c.Pods, int(min(cmp.Or(spec.Replicas, 3), 6)))
	}
	if spec.Storage.PVCRetentionPolicy.WhenScaled == v1alpha1.SetDelete {
		require.Len(t, c.Claims, len(c.Pods)+1)
	}
}
