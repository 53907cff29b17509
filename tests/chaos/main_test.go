// Package chaos tries to break Stowage's first promise: that no crash or
// cancellation leaks storage, and that nothing of anyone else's is deleted. It
// needs the lab to itself. The manual is docs/chaos.md.
package chaos

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// The defaults are the short run of make test.
var (
	seed      = flag.Uint64("seed", 1, "decides the sample of the matrix, and the storm's work and faults")
	withZFS   = flag.Bool("zfs", true, "include what needs the storage host")
	sample    = flag.Int("sample", 1, "how many of the matrix's cases to run, of each kind; 0 is all")
	only      = flag.String("only", "", "run only the cases of the matrix whose names match this pattern")
	taskCount = flag.Int("tasks", 30, "the storm's tasks")
	opCount   = flag.Int("operations", 14, "the storm's volume operations")
	crashHost = flag.Bool("crash-host", false, "let the storm kill the storage host's pools and cut its power, which takes minutes")
	withKueue = flag.Bool("kueue", false, "include the scenario that needs Kueue, which takes minutes to build")
	patience  = flag.Duration("patience", harness.Patience, "how long anything may take before it counts as stuck")
)

func TestNothingLeaksAndNothingIsLost(t *testing.T) {
	t.Logf("seed %d", *seed)
	w := newWorld(t)
	part := func(name string, test func(*testing.T, *world)) {
		t.Run(name, func(t *testing.T) {
			w.overlookWhatIsThere(t)
			test(t, w)
		})
	}
	part("the checker sees each kind of harm", testChecker)
	part("every step survives each fault", testMatrix)
	part("a blocked undo shows and then finishes", testBlockedUndo)
	part("a refusal or a cancellation ends each operation", testEndings)
	part("a storm leaves nothing", testStorm)
}

// tally counts events for a summary.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (c *tally) add(event string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts == nil {
		c.counts = map[string]int{}
	}
	c.counts[event]++
}

func (c *tally) of(event string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.counts[event]
}

func (c *tally) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var text strings.Builder
	for _, event := range slices.Sorted(maps.Keys(c.counts)) {
		fmt.Fprintf(&text, "\n%6d  %s", c.counts[event], event)
	}
	return text.String()
}
