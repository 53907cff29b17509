package starter

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/task/archive"
)

func TestATaskShowsNoOutputOfAnEarlierOneThatHadItsID(t *testing.T) {
	created := time.Unix(1_000_000, 0)
	block := func(start time.Duration) archive.LogBlock {
		return archive.LogBlock{LogName: protocol.LogName{Start: created.Add(start)}}
	}
	earlier, own := archive.Key{Closed: created.Add(-24 * time.Hour)}, archive.Key{Closed: created.Add(time.Hour)}
	// The second is its own, from a node whose clock is slow.
	all := func() []archive.LogBlock {
		return []archive.LogBlock{block(-25 * time.Hour), block(-time.Minute), block(time.Minute)}
	}

	assert.Equal(t, all()[1:], withoutEarlierTasks(all(), []archive.Key{earlier, own}, created))
	assert.Equal(t, all(), withoutEarlierTasks(all(), []archive.Key{own}, created))
}
