package harness

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Quota applies hard limits, given as YAML such as "pods: 0", and returns once
// Kubernetes enforces them. They last until lift is called, or the test ends.
func (s *Stowage) Quota(t testing.TB, name, hard string) (lift func()) {
	t.Helper()
	quotas := s.Kube.CoreV1().ResourceQuotas(s.Namespace)
	s.Apply(t, fmt.Sprintf("apiVersion: v1\nkind: ResourceQuota\nmetadata: {name: %s}\nspec: {hard: {%s}}", name, hard))
	Eventually(t, func(c *assert.CollectT) {
		quota, err := quotas.Get(t.Context(), name, metav1.GetOptions{})
		require.NoError(c, err)
		assert.NotEmpty(c, quota.Status.Used)
	})
	return func() { require.NoError(t, quotas.Delete(t.Context(), name, metav1.DeleteOptions{})) }
}
