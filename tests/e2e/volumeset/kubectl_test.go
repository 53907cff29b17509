package volumeset_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

func (n *tenant) kubectl(args ...string) harness.Outcome {
	n.t.Helper()
	return harness.Exec(n.t, n.Command(n.ctx, "kubectl", append([]string{"--namespace", n.namespace}, args...)...))
}

func TestKubectlScalesASetWithinItsRulesAndNeverToZero(t *testing.T) {
	n := newTenant(t)
	n.create("db", `{spec: {replicas: 0, suspend: true}}`)
	scale := func(args ...string) harness.Outcome {
		return n.kubectl(append([]string{"scale", "volumeset/db"}, args...)...)
	}
	replicas := func() string {
		return n.kubectl("get", "volumeset/db", "--subresource=scale", "--output=jsonpath={.spec.replicas}").Stdout
	}

	// The API server takes a moment to load the policy of a new lab.
	n.eventually(func(c *assert.CollectT) {
		assert.Contains(c, scale("--replicas=0", "--dry-run=server").Stderr, "set spec.suspend to true")
	})
	assert.Contains(t, scale("--replicas=0").Stderr, "set spec.suspend to true")
	assert.Contains(t, scale("--replicas=0", "--current-replicas=3").Stderr, "set spec.suspend to true")
	assert.Contains(t, scale("--replicas=1001").Stderr, "less than or equal to 1000")
	assert.Equal(t, "3", replicas())

	n.patch("db", `{spec: {replicas: 0}}`)
	assert.Contains(t, scale("--replicas=0").Stderr, "set spec.suspend to true", "a manifest's 0 runs three replicas")

	require.Empty(t, scale("--replicas=1").Stderr)
	n.await("db", v1alpha1.SetReady, v1alpha1.SetReasonSuspended)
	assert.Empty(t, n.podUIDs(t))
	n.patch("db", `{spec: {suspend: false}}`)
	marks := n.running("db", 1)

	require.Empty(t, scale("--replicas=2", "--current-replicas=1").Stderr)
	assert.Equal(t, marks[0], n.running("db", 2)[0])
}
