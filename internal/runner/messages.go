package runner

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// messages keeps the first few of any number of notes or errors, and counts
// the rest. It is safe for concurrent use.
type messages struct {
	mu      sync.Mutex
	kept    []string
	dropped int
}

func (m *messages) add(format string, args ...any) {
	m.mu.Lock()
	defer m.mu.Unlock()
	// Room is left for the count, and for a verb's own last words.
	if len(m.kept) < protocol.MaxNotes-3 {
		m.kept = append(m.kept, fmt.Sprintf(format, args...))
	} else {
		m.dropped++
	}
}

func (m *messages) addAll(lines []string) {
	for _, line := range lines {
		m.add("%s", line)
	}
}

func (m *messages) list() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	list := slices.Clone(m.kept)
	if m.dropped > 0 {
		list = append(list, fmt.Sprintf("and %d more", m.dropped))
	}
	return list
}

func (m *messages) err() error {
	if list := m.list(); len(list) > 0 {
		return errors.New(strings.Join(list, "; "))
	}
	return nil
}
