package plan_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/volume/plan"
)

func TestAVolumeThatHasGrownIsBelowItsThresholdOrAtItsLimit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 1000 {
		grow := &v1alpha1.AutoGrow{ThresholdPercent: 50 + random.Int32N(46), Limit: *quantity(1 << (20 + random.IntN(31)))}
		used := 1 + random.Int64N(1<<(20+random.IntN(31)))
		size := plan.GrownSize(&v1alpha1.Volume{Spec: v1alpha1.VolumeSpec{AutoGrow: grow}, Status: v1alpha1.VolumeStatus{FullBytes: used}})
		assert.LessOrEqual(t, size, grow.Limit.Value())
		assert.True(t, size == grow.Limit.Value() || used*100 < size*grow.Threshold(), "%d bytes with %+v get %d", used, grow, size)
	}
	assert.Zero(t, plan.GrownSize(&v1alpha1.Volume{Spec: v1alpha1.VolumeSpec{AutoGrow: &v1alpha1.AutoGrow{Limit: *quantity(1 << 30)}}}))
}
